"""Korean words in Revised Romanization, as they are pronounced.

koroman knows the sound changes that the spelling shows. Others depend on where a stem ends, so
the word is respelled for it: always at a certain boundary, and as a candidate at a possible one.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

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


def _any_of(words: str) -> str:
    """Build a pattern that matches whole syllables only: 이 is not the start of 인."""
    return f"(?:{unicodedata.normalize('NFD', words).replace(' ', '|')})(?!{_FINAL})"


_STEM = _any_of("잎 이불 없 옷")
_CERTAIN_BOUNDARY = re.compile(f"({_FINAL})(?={_STEM}){_SILENT}(.)")
_ENDING = _any_of("이 을 은 에 엔 의 으 음 읍 어 아 었 았 였 오 입 임 있")
_POSSIBLE_BOUNDARY = re.compile(f"({_FINAL})(?!{_ENDING}){_SILENT}(.)")
# Before ㄱ, a verb's ㄺ is ㄹ. The nouns that end in ㄺ are few.
_VERB_IN_LG = re.compile(f"(?!{_any_of('닭 흙 칡 삵')})(..)\u11b0(?=\u1100)")


def split(text: str) -> list[Word]:
    """Return a run of hangul as one word, since no dictionary here tells stem from ending."""
    return [_word(text, tuple(_spellings(text)))]


def allowed(word: Word, proposed: str) -> str | None:
    """Return the proposed romanisation if it is one of the word's other candidates."""
    reading = "".join(filter(str.isalpha, proposed.lower()))
    return reading if reading in word.candidates[1:] else None


def joined(words: Sequence[Word]) -> Word:
    """Join a word and its endings, keeping the reading that was chosen for each."""
    spelling = "".join(_spellings(w.surface).get(w.reading or "", w.surface) for w in words)
    return _word("".join(word.surface for word in words), (romanize(spelling),))


@lru_cache(maxsize=4096)
def romanize(text: str) -> str:
    import koroman

    return str(koroman.romanize(unicodedata.normalize("NFC", _respelled(text))))


def _word(text: str, readings: tuple[str, ...]) -> Word:
    return Word(
        surface=text,
        base=text,
        reading=readings[0],
        romanization=readings[0],
        reading_source="dictionary",
        candidates=readings,
    )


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
