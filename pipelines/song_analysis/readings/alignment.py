"""Checks that a typed reading fits its text, and divides a line's reading among its words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Self

from pipelines.song_analysis.readings.chinese import cantonese, pinyin
from pipelines.song_analysis.readings.editing import merge_words, set_reading
from pipelines.song_analysis.readings.japanese import kana
from pipelines.song_analysis.readings.japanese.romaji import PARTICLES
from pipelines.song_analysis.readings.korean import sounds
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana
from pipelines.song_analysis.result import Word
from resources.errors import Refused
from resources.translation import _

_MAX_BEAM_WIDTH = 48
_BEAM_BUDGET = 2000  # the search narrows on a very long line, to stay quick
_MAX_LENGTH_CHANGE = 30  # how much longer or shorter a word's reading may become
_MISMATCH_COST = 4.0
_MAX_KANA_PER_KANJI = 7
_CONFIRMED = {"reading_status": None, "dictionary_reading": None}
_MIN_KOREAN_LIKENESS = 0.5
# Kana that are sung, and so may be typed, as other kana.
_AS_SUNG = str.maketrans("はへをづぢゐゑぁぃぅぇぉ", "わえおずじいえあいうえお")


def fits(text: str, reading: str, language: str) -> bool:
    """True if `reading` can be a reading of `text`, however unusual.

    Kana must be repeated as written, and a Chinese character takes one syllable.
    """
    if all(map(has_hangul, filter(str.isalnum, text))):
        usual, given = (_normalize(sounds.romanize(each)) for each in (text, reading))
        return SequenceMatcher(None, usual, given).ratio() >= _MIN_KOREAN_LIKENESS
    if has_kana(reading):
        return _fits_kana(text, reading)
    if language not in ("ja", "ko") and all(map(has_han, text)):
        split = cantonese.syllables if language == "yue" else pinyin.syllables
        return len(split(reading) or ()) == len(text)
    return True


def _fits_kana(text: str, reading: str) -> bool:
    written, sung = _as_sung(text), _as_sung(reading)
    if not written or len(sung) > _MAX_KANA_PER_KANJI * len(written):
        return False
    if kana.is_hiragana(written):
        # Old spelling is sung differently, as けふ is きょう, but at about the same length.
        return written == sung or _is_old_spelling(written, sung)
    # Katakana gives a whole word another name, as in 愛しい人 sung as ダーリン.
    is_renamed = not re.search("[ぁ-ゖ]", reading)
    can_start = not sung.startswith(tuple("っんーゃゅょ"))
    before, *_, after = re.split("[^ぁ-ゖー]+", written)
    has_its_kana = re.fullmatch(f"{before}.+{after}", sung)
    return can_start and bool(is_renamed or has_its_kana)


def _is_old_spelling(written: str, sung: str) -> bool:
    return bool(re.search(".[ひふほむ]|ー", written)) and abs(len(written) - len(sung)) <= 1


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


def for_line(
    words: Sequence[Word], language: str, reading: str, *, is_stored: bool
) -> tuple[Word, ...]:
    """Give each word its part of the line's reading. Refuse a reading that does not fit."""
    text = "".join(word.surface for word in words)
    in_syllables = bool(has_han(text)) and language not in ("ja", "ko") and not has_kana(reading)
    if in_syllables and language == "yue":
        typed = _TypedReading(re.findall("[a-z]+[1-6]?", reading.lower()), frozenset(), " ")
    else:
        typed = _TypedReading.of(reading, in_syllables=in_syllables)
    words = list(_with_typed_boundaries(words, reading))
    # Sounds move between a Korean word and its endings, so they are compared together.
    spoken = sounds.as_pronounced(words)
    shares = _shares(spoken, typed)
    if shares is None or not (is_stored or _all_fit(spoken, shares, language)):
        raise Refused(
            _(
                "The reading '{reading}' does not fit the line '{line}'. "
                "Give the reading of the whole line, or name the one word to correct.",
                reading=reading,
                line=text,
            )
        )
    corrected: list[Word] = []
    for group, word, share in zip(sounds.spaced_words(words), spoken, shares, strict=True):
        if has_hangul(word.surface) and _normalize(share) == word.reading:
            corrected += (part.model_copy(update=_CONFIRMED) for part in group)
        elif len(group) == 1:
            corrected.append(_corrected(group[0], share))
        elif parts := _shares(group, _TypedReading.of(share, in_syllables=False)):
            corrected += map(_corrected, group, parts)
        else:
            corrected.append(_corrected(merge_words(group), share))
    return tuple(corrected)


def _shares(words: Sequence[Word], typed: _TypedReading) -> list[str] | None:
    """Return each word's part of the typed reading. Spaces and punctuation get none."""
    edges = _align([word for word in words if word.is_lexical], typed)
    if edges is None:
        return None
    parts = map(typed.text, edges, edges[1:])
    return [next(parts) if word.is_lexical else "" for word in words]


def _all_fit(words: Sequence[Word], shares: Sequence[str], language: str) -> bool:
    return all(
        fits(word.surface, share, language)
        for word, share in zip(words, shares, strict=True)
        if word.is_lexical and (word.reading or has_han(word.surface))
    )


def _with_typed_boundaries(words: Sequence[Word], reading: str) -> Iterator[Word]:
    """Join は or へ to the next word where the typed spaces do: ここで はきもの."""
    index = 0
    while index < len(words):
        pair = words[index : index + 2]
        start = "".join(word.reading or "" for word in pair)
        is_joined = len(pair) == 2 and pair[0].surface in ("は", "へ") and pair[1].reading
        if is_joined and any(token.startswith(start) for token in reading.split()[1:]):
            yield set_reading(merge_words(pair), start, "person")
            index += 2
        else:
            yield words[index]
            index += 1


def _corrected(word: Word, reading: str) -> Word:
    spelled = _normalize(word.surface)
    is_as_spelled = _normalize(reading) in ("", spelled, PARTICLES.get(spelled))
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
    changes = abs(end - start - len(current)) + (share[0] != was[:1]) + (share[-1] != was[-1:])
    cost += 0.1 * changes
    if has_kana(share) and not has_hangul(word.surface):
        cost += _MISMATCH_COST * (kana.furigana(word.surface, share) is None)
        cost += _MISMATCH_COST * (share[0] in "っんーぁぃぅぇぉゃゅょ")
    return cost


def _as_sung(text: str) -> str:
    return _normalize(text).translate(_AS_SUNG)


def _normalize(reading: str) -> str:
    return "".join(filter(str.isalnum, kana.hiragana(reading).casefold()))
