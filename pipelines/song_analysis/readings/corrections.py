"""Apply a person's reading to a word or to a whole line. No dictionary may overrule it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from pipelines.song_analysis.readings.chinese import pinyin
from pipelines.song_analysis.readings.editing import set_reading
from pipelines.song_analysis.readings.japanese import kana
from pipelines.song_analysis.readings.lookup import apply_readings
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana, primary_language
from pipelines.song_analysis.result import Word
from resources.errors import Refused
from resources.lyric_files.lyrics import WrittenReading

_MAX_BEAM_WIDTH = 48
_BEAM_BUDGET = 2000  # the search narrows on a very long line, to stay quick
_MAX_LENGTH_CHANGE = 30  # how much longer or shorter a word's reading may become
_MISMATCH_COST = 4.0


def with_reading(
    words: Sequence[Word], language: str, reading: str, word: str | None = None
) -> tuple[Word, ...]:
    """Set `reading` on each occurrence of `word`, or on the whole line if `word` is None."""
    if not any(map(str.isalnum, reading)):
        raise Refused("The reading is empty. Give it in kana, pinyin or Latin letters.")
    language = primary_language(language)
    text = "".join(piece.surface for piece in words)
    spans = [] if word is None else _occurrences(words, text, word)
    if language == "ja" and has_han(word or text) and not has_kana(reading):
        raise Refused(f"Give the reading of '{word or text}' in kana. The romaji follows from it.")
    if word is None:
        return _for_line(words, text, language, reading)
    given = [WrittenReading(start=start, end=end, reading=reading) for start, end in spans]
    return tuple(apply_readings(words, language, given, "person"))


def _occurrences(words: Sequence[Word], text: str, word: str) -> list[tuple[int, int]]:
    found = [match.span() for match in re.finditer(re.escape(word), text)] if word.strip() else []
    if not found:
        listed = ", ".join(piece.surface for piece in words if piece.is_lexical)
        raise Refused(f"'{word}' is not in the line '{text}'. Its words are: {listed}.")
    # 日 means the word 日 where the line has one, and not also the end of 明日.
    edges = {0, *accumulate(len(piece.surface) for piece in words)}
    return [span for span in found if edges.issuperset(span)] or found


@dataclass(frozen=True, slots=True)
class _TypedReading:
    """A typed reading, split into units to assign to words: pinyin syllables, or letters."""

    units: list[str]
    spaces: frozenset[int]
    separator: str

    @classmethod
    def of(cls, reading: str, *, in_syllables: bool) -> Self:
        tokens = re.findall(r"[^\W_]+(?:[-'’:][^\W_]+)*", kana.full_width(reading))
        if in_syllables:
            units = [unit for token in tokens for unit in _syllables(token)]
            return cls(units, frozenset(), " ")
        return cls(list("".join(tokens)), frozenset(accumulate(map(len, tokens))), "")

    def text(self, start: int, end: int) -> str:
        return self.separator.join(self.units[start:end])


def _syllables(token: str) -> list[str]:
    """Split pinyin into syllables. English stays whole, though "love" is also valid pinyin."""
    syllables = pinyin.syllables(token)
    is_pinyin = syllables and (any(map(pinyin.tone, syllables)) or "v" not in token.lower())
    return syllables if syllables and is_pinyin else [token]


def _for_line(words: Sequence[Word], text: str, language: str, reading: str) -> tuple[Word, ...]:
    in_syllables = bool(has_han(text)) and language not in ("ja", "ko") and not has_kana(reading)
    typed = _TypedReading.of(reading, in_syllables=in_syllables)
    lexical = [word for word in words if word.is_lexical]
    edges = _align(lexical, typed)
    if edges is None:
        raise Refused(
            f"The reading '{reading}' does not fit the line '{text}'. "
            "Give the reading of the whole line, or name the one word to correct."
        )
    shares = map(typed.text, edges, edges[1:])
    return tuple(_corrected(word, next(shares)) if word.is_lexical else word for word in words)


def _corrected(word: Word, reading: str) -> Word:
    is_as_spelled = _normalize(reading) in ("", _normalize(word.surface))
    return word if is_as_spelled else set_reading(word, reading, "person")


def _align(words: Sequence[Word], typed: _TypedReading) -> tuple[int, ...] | None:
    """Find where each word's part of the reading starts and ends, changing the least."""
    beam: dict[int, tuple[float, tuple[int, ...]]] = {0: (0.0, (0,))}
    width = min(_MAX_BEAM_WIDTH, 2 + _BEAM_BUDGET // max(len(words), 1))
    for word in words:
        current = _TypedReading.of(word.reading or word.surface, in_syllables=bool(typed.separator))
        lengths = _lengths(word, len(current.units), typed)
        extended: dict[int, tuple[float, tuple[int, ...]]] = {}
        for start, (so_far, edges) in beam.items():
            for end in (start + n for n in lengths if start + n <= len(typed.units)):
                cost = so_far + _cost(word, current.units, typed, start, end)
                if end not in extended or cost < extended[end][0]:
                    extended[end] = (cost, (*edges, end))
        beam = dict(sorted(extended.items(), key=lambda path: path[1][0])[:width])
    return beam[len(typed.units)][1] if len(typed.units) in beam else None


def _lengths(word: Word, current: int, typed: _TypedReading) -> range:
    """Return how many units a word may take. A word in Latin letters may take none."""
    if typed.separator and all(map(has_han, word.surface)):
        return range(len(word.surface), len(word.surface) + 1)
    least = max(1 if word.reading or has_han(word.surface) else 0, current - _MAX_LENGTH_CHANGE)
    return range(least, current + min(5 * len(word.surface) + 5, _MAX_LENGTH_CHANGE))


def _cost(word: Word, current: Sequence[str], typed: _TypedReading, start: int, end: int) -> float:
    share = _normalize(typed.text(start, end))
    was = _normalize("".join(current))
    if share == was:
        return 0.0
    if not share or share in map(_normalize, word.candidates):
        return 0.2
    cost = 1.0 + sum(space in typed.spaces for space in range(start + 1, end))
    cost += 0.1 * (
        abs(end - start - len(current)) + (share[0] != was[:1]) + (share[-1] != was[-1:])
    )
    if has_kana(share) and not has_hangul(word.surface):
        cost += _MISMATCH_COST * (kana.furigana(word.surface, share) is None)
        cost += _MISMATCH_COST * (share[0] in "っんーぁぃぅぇぉゃゅょ")
    return cost


def _normalize(reading: str) -> str:
    return "".join(filter(str.isalnum, kana.hiragana(reading).casefold()))
