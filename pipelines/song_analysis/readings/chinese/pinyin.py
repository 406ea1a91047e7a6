"""Pinyin spelling: tone marks, tone numbers, and where one syllable ends."""

import re
import unicodedata
from functools import lru_cache

_TONE_MARKS = "\u0304\u0301\u030c\u0300"
_WITHOUT_TONES = dict.fromkeys(map(ord, _TONE_MARKS))
_SYLLABLE = re.compile(
    "(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])?"
    "(?:[iu]?ang|[iuü]?an|i?ao|u?ai|[iu]?a|u?eng|en|ei|[iuü]?e|i?ong|ou|u?o|ing|in|iu|ui|un|[iuü])"
    "|er|r|h?ng|h?m|n|ê"
)
_MAX_SYLLABLE_LENGTH = 6
_MAX_RUN_LENGTH = 200


@lru_cache(maxsize=4096)
def marked(numbered: str) -> str:
    """Turn a tone number into a mark: lǜ for lu:4 or lv4. Other text is unchanged."""
    if not re.fullmatch("[a-zA-Zü:]+[0-5]", numbered):
        return numbered
    letters = numbered[:-1].lower().replace("u:", "ü").replace("v", "ü")
    carrier = re.search("[ae]|o(?=u)|[iouü](?![aeiouü])|^[mn](?=g?$)", letters)
    if carrier is None or numbered[-1] in "05":
        return letters
    mark = _TONE_MARKS[int(numbered[-1]) - 1]
    return unicodedata.normalize("NFC", letters[: carrier.end()] + mark + letters[carrier.end() :])


@lru_cache(maxsize=4096)
def toneless(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text)
    return unicodedata.normalize("NFC", decomposed.translate(_WITHOUT_TONES))


def tone(syllable: str) -> int:
    """Return the tone: 1 to 4, or 0 for the neutral tone."""
    letters = unicodedata.normalize("NFD", syllable)
    return next((number for number, mark in enumerate(_TONE_MARKS, 1) if mark in letters), 0)


def syllables(text: str) -> list[str] | None:
    """Split pinyin: ["yīn", "yuè"] for "Yīnyuè" or "yin1 yue4". None if it is not pinyin."""
    text = unicodedata.normalize("NFKC", text).lower().replace("u:", "ü").replace("v", "ü")
    found: list[str] = []
    for letters, number in re.findall(r"([^\W\d_]+)(\d*)", text.replace("ɑ", "a")):
        run = _split(letters) if len(letters) <= _MAX_RUN_LENGTH else None
        if run is None or number not in ("", *"012345"):
            return None
        # In "nar3" the tone belongs to the syllable before the r.
        last = -2 if run[-1] == "r" and len(run) > 1 else -1
        found += run
        if number:
            found[last] = marked(toneless(found[last]) + number)
    return found or None


def as_one_word(reading: str) -> str:
    """Join syllables, with an apostrophe before a vowel: kě'ài for "kě ài"."""
    first, *rest = reading.split() or [""]
    return first + "".join("'" + part if toneless(part)[:1] in "aeo" else part for part in rest)


@lru_cache(maxsize=4096)
def _split(letters: str) -> tuple[str, ...] | None:
    """Split into the fewest syllables, then the fewest vowel starts: fǎn gǎn, not fǎng ǎn."""
    if not letters:
        return ()
    ways = [
        (letters[:end], *rest)
        for end in range(1, min(_MAX_SYLLABLE_LENGTH, len(letters)) + 1)
        if _SYLLABLE.fullmatch(toneless(letters[:end]))
        and sum(map(bool, map(tone, letters[:end]))) <= 1
        and (rest := _split(letters[end:])) is not None
    ]
    return min(
        ways,
        key=lambda way: (len(way), sum(toneless(part)[0] in "aeiouü" for part in way)),
        default=None,
    )
