"""Korean in Revised Romanization, as it is pronounced.

koroman knows the sound changes that the spelling shows. Others depend on where a stem ends, so
the word is respelled for it: always at a certain boundary, and as a candidate at a possible one.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from pipelines.song_analysis.readings.scripts import has_hangul
from pipelines.song_analysis.result import Word

# The patterns match NFD text, in which a syllable is its first sound, its vowel and its last.
_FINAL = "[\u11a8-\u11c2]"
_SILENT, _N = "\u110b", "\u1102"
_I_OR_Y = "\u1175\u1163\u1167\u1168\u116d\u1172"
# At the end of a stem ㅅ, ㅈ, ㅊ and ㅌ sound as ㄷ, ㅋ and ㄳ as ㄱ, and ㅍ and ㅄ as ㅂ.
_UNRELEASED = str.maketrans(
    "\u11ba\u11bd\u11be\u11c0\u11bf\u11aa\u11c1\u11b9", "\u11ae" * 4 + "\u11a8" * 2 + "\u11b8" * 2
)
_AS_FIRST = {"\u11ae": "\u1103", "\u11a8": "\u1100", "\u11b8": "\u1107"}
_MAX_WORD_LENGTH = 20
_BOUNDARY = re.compile(f"({_FINAL}){_SILENT}(.)")
_NASAL = {"k": "ng", "t": "n", "p": "m"}
# These gain an n after a consonant, even across a space: 할 일 is hal lil.
_GAINS_N = re.compile("일(?:$|[이을은도에로만들])|잎|옆|입[고다는어은었을]|여[섯덟름]|얘기|이야기")
# The usual vowel and the sung one: 네가 as 니가, 하고 as 하구, 나의 as 나에, 같아 as 같애.
SUNG_VOWELS = frozenset(
    {("e", "i"), ("o", "u"), ("ui", "e"), ("ui", "i"), ("aui", "ae"), ("eoui", "eoe")}
    | {("a", "ae"), ("ye", "e"), ("wo", "eo"), ("wa", "a"), ("yeo", "eo"), ("yo", "yeo")}
)


def _any_of(words: str) -> str:
    """Build a pattern that matches whole syllables only: 이 is not the start of 인."""
    return f"(?:{unicodedata.normalize('NFD', words).replace(' ', '|')})(?!{_FINAL})"


_STEM = _any_of("잎 이불 없 옷")
_CERTAIN_BOUNDARY = re.compile(f"({_FINAL})(?={_STEM}){_SILENT}(.)")
_ENDING = _any_of("이 을 은 에 엔 의 으 음 읍 어 아 었 았 였 오 입 임 있")
_POSSIBLE_BOUNDARY = re.compile(f"({_FINAL})(?!{_ENDING}){_SILENT}(.)")
# Before ㄱ, a verb's ㄺ is ㄹ. The nouns that end in ㄺ are few.
_VERB_IN_LG = re.compile(f"(?!{_any_of('닭 흙 칡 삵')})(..)\u11b0(?=\u1100)")


def word(text: str, stems: Sequence[int] = ()) -> Word:
    """Read hangul as one word. `stems` are the syllables at which a compound's parts start."""
    readings = list(_spellings(text))
    syllables = unicodedata.normalize("NFC", text)
    is_uncertain = False
    for start in stems:
        head = unicodedata.normalize("NFD", syllables[:start])
        letters = unicodedata.normalize("NFD", syllables)
        boundary = _BOUNDARY.match(letters, len(head) - 1)
        if boundary and not _CERTAIN_BOUNDARY.match(letters, len(head) - 1):
            readings.insert(0, romanize(head[:-1] + _linked(boundary) + letters[boundary.end() :]))
            # Whether an n is added depends on the word: 첫인상 has none, and 첫여름 has one.
            is_uncertain |= boundary[2] in _I_OR_Y
    return Word(
        surface=text,
        base=text,
        reading=readings[0],
        romanization=readings[0],
        reading_source="dictionary",
        candidates=tuple(dict.fromkeys(readings)),
        reading_status="uncertain" if is_uncertain else None,
    )


def as_pronounced(words: Sequence[Word]) -> list[Word]:
    """Join each Korean word to its endings, and apply the sound changes across spaces.

    꽃 + 이 is kkochi, not kkoti, and 못 잊어 is mon nijeo.
    """
    result: list[Word] = []
    for run in spaced_words(words):
        result.append(_joined(run) if _is_read_as_hangul(run[0]) else run[0])
    for index in range(len(result) - 2):
        left, space, right = result[index : index + 3]
        if space.surface == " " and _is_read_as_hangul(left) and _is_read_as_hangul(right):
            result[index], result[index + 2] = _across_a_space(left, right)
    return result


def spaced_words(words: Sequence[Word]) -> Iterator[list[Word]]:
    """Group the Korean words that no space divides. Any other word is a group of one."""
    for is_hangul, group in groupby(words, key=_is_read_as_hangul):
        run = list(group)
        yield from [run] if is_hangul else ([word] for word in run)


def _is_read_as_hangul(word: Word) -> bool:
    reading = word.reading or ""
    is_spelled = reading.isascii() or bool(has_hangul(reading))
    return bool(reading) and is_spelled and all(map(has_hangul, word.surface))


def _joined(words: Sequence[Word]) -> Word:
    """Join a word and its endings, keeping the reading that was chosen for each."""
    reading = spelling = ""
    for part in words:
        known = _spelling_of(part)
        if known is None:  # A reading that no spelling gives stays as it is.
            reading, spelling = reading + romanize(spelling) + (part.romanization or ""), ""
        else:
            spelling += known
    reading += romanize(spelling)
    is_set = any(part.reading_source in ("person", "file") for part in words)
    return Word(
        surface="".join(part.surface for part in words),
        reading=reading,
        romanization=reading,
        pos=words[-1].pos,
        reading_source="person" if is_set else "dictionary",
    )


def _spelling_of(word: Word) -> str | None:
    if has_hangul(word.reading or ""):
        return word.reading
    return _spellings(word.surface).get(word.reading or "")


def _across_a_space(left: Word, right: Word) -> tuple[Word, Word]:
    """Change the sounds that meet at a space. What a person or the file wrote is left alone."""
    before, after = left.reading or "", right.reading or ""
    syllables = unicodedata.normalize("NFC", right.surface)
    head = unicodedata.normalize("NFC", left.surface)
    # A particle ends a phrase, and only the nasal sounds carry over such a pause.
    is_bound = left.pos != "particle" and not head.endswith("를")
    gains_n = _GAINS_N.match(syllables) or (head == "못" and re.match("(?!iss|it)[iy]", after))
    if is_bound and gains_n and before.endswith(("k", "t", "p", "n", "m", "ng", "l")):
        after = "n" + after
    elif head == "못" and after.startswith("h"):
        before, after = before[:-1], "t" + after[1:]
    elif re.fullmatch("리[도를는가]?", syllables) and before[-1] not in "aeiou":
        before, after = re.sub("n$", "l", before), "n" + after[1:]
    if after.startswith(("n", "m")):
        before = before[:-1] + _NASAL.get(before[-1], before[-1])
    if is_bound and before.endswith("l") and after.startswith("n"):
        after = "l" + after[1:]
    return _changed(left, before), _changed(right, after)


def _changed(word: Word, reading: str) -> Word:
    if word.reading_source == "person":
        return word
    return word.model_copy(update={"reading": reading, "romanization": reading})


@lru_cache(maxsize=4096)
def romanize(text: str) -> str:
    import koroman

    return str(koroman.romanize(unicodedata.normalize("NFC", _respelled(text))))


def _spellings(text: str) -> dict[str, str]:
    """Map each reading, the usual one first, to a spelling that produces it."""
    spellings = {romanize(text): text}
    usual = _respelled(text) if len(text) <= _MAX_WORD_LENGTH else ""
    for boundary in _POSSIBLE_BOUNDARY.finditer(usual):
        for across in (_across(boundary), _linked(boundary)):
            spelling = usual[: boundary.start()] + across + usual[boundary.end() :]
            spellings.setdefault(romanize(spelling), spelling)
    return spellings


def _respelled(text: str) -> str:
    letters = unicodedata.normalize("NFD", text)
    return _VERB_IN_LG.sub("\\1\u11af", _CERTAIN_BOUNDARY.sub(_across, letters))


def _linked(boundary: re.Match[str]) -> str:
    """Move the final sound to the next syllable, with no added n: 첫인상 is 처딘상."""
    first = _AS_FIRST.get(boundary[1].translate(_UNRELEASED))
    return first + boundary[2] if first else boundary[0]


def _across(boundary: re.Match[str]) -> str:
    """Respell a stem boundary: the first stem ends as a word does, and an i or y gains an n."""
    onset = _N if boundary[2] in _I_OR_Y else _SILENT
    return boundary[1].translate(_UNRELEASED) + onset + boundary[2]
