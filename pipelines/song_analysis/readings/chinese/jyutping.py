"""ToJyutping's table of Cantonese readings, parsed one first character at a time.

Importing the package parses the whole table, which takes a second and 70 MB. The table is a trie:
an entry is characters and their readings, and braces enclose the entries that continue it. A
syllable is two ASCII characters, and `~` gives a character a further syllable.
"""

import re
from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate

from pipelines.song_analysis.readings.dictionaries import once, package_file

_ONSETS = ("", *"bpmfdtnlgk", "ng", "gw", "kw", *"whzcsj")
_CODAS = ("", "i", "u", "m", "n", "ng", "p", "t", "k")
_RHYMES = (
    *(vowel + coda for vowel in ("aa", "a", "e", "i", "o", "u") for coda in _CODAS),
    *("oe", "oen", "oeng", "oet", "oek", "eoi", "eon", "eot", "yu", "yun", "yut", "m", "ng"),
)
_TONES = 6
_ENTRY = re.compile(r"([^\x00-\xff]*)([!-z~]*)([{}]?)")
_SOUND = re.compile("[!-z]{2}(?:~[!-z]{2})*")

Reading = tuple[str, ...]  # one sound for each character


def of_text(text: str) -> list[str | None]:
    """Return the sound of each character, reading the longest listed word at each point."""
    sounds: list[str | None] = []
    while len(sounds) < len(text):
        start = len(sounds)
        words = _words_starting_with(text[start])
        longest = max((word for word in words if text.startswith(word, start)), key=len, default="")
        sounds += words[longest][0] if longest else [None]
    return sounds


def of_word(word: str) -> list[Reading]:
    """Return the listed readings of a word or a character, the usual one first."""
    return _words_starting_with(word[0]).get(word, [])


@lru_cache(maxsize=4096)
def _words_starting_with(character: str) -> dict[str, list[Reading]]:
    table, braces, depths = _table()
    words: dict[str, list[Reading]] = {}
    starts = (match.start() for match in re.finditer(f"(?<=[!-~]){re.escape(character)}", table))
    start = next((at for at in starts if depths[bisect_left(braces, at) - 1] == 1), None)
    if start is None:
        return words
    prefixes = [""]
    for entry in _ENTRY.finditer(table, start):
        word = prefixes[-1] + entry[1]
        if sounds := [_sound(code) for code in _SOUND.findall(entry[2])]:
            size = len(word)
            words[word] = [tuple(sounds[at : at + size]) for at in range(0, len(sounds), size)]
        if entry[3] == "{":
            prefixes.append(word)
        elif entry[3] == "}":
            prefixes.pop()
        if len(prefixes) < 2:
            break
    return words


def _sound(code: str) -> str:
    """Decode a character's syllables. A few characters have two, which are joined."""
    numbers = ((ord(pair[0]) - 33) * 90 + ord(pair[1]) - 33 for pair in code.split("~"))
    return "".join(
        _ONSETS[number // _TONES // len(_RHYMES)]
        + _RHYMES[number // _TONES % len(_RHYMES)]
        + str(number % _TONES + 1)
        for number in numbers
    )


@once
def _table() -> tuple[str, list[int], list[int]]:
    """Return the table, the positions of its braces, and the depth after each."""
    table = package_file("ToJyutping", "trie.txt").read_text(encoding="utf-8")
    braces = [match.start() for match in re.finditer("[{}]", table)]
    return table, braces, list(accumulate(1 if table[at] == "{" else -1 for at in braces))
