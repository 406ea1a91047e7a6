"""Looks up a line's words in the dictionaries, and applies a file's or a person's readings."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from pipelines.song_analysis.readings import korean, plain, scripts
from pipelines.song_analysis.readings.chinese import cedict, pinyin
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.readings.editing import merge_words, normalize_reading, set_reading
from pipelines.song_analysis.readings.japanese import candidates, jmdict, kana
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.scripts import has_han, has_kana, primary_language
from pipelines.song_analysis.result import ReadingSource, Word
from resources.errors import Refused
from resources.lyric_files.lyrics import WrittenReading

_SPLITTERS = {"zh": chinese.split, "ko": korean.split, None: plain.split}
_MAX_BEAM_WIDTH = 48
_BEAM_BUDGET = 2000  # the search narrows on a very long line, to stay quick
_MAX_LENGTH_CHANGE = 30  # how much longer or shorter a word's reading may become
_MISMATCH_COST = 4.0


def split(text: str, language: str) -> list[Word]:
    """Split a line into dictionary words, each run of text in its own language."""
    words: list[Word] = []
    for stretch, reader in scripts.language_runs(text, language):
        if reader == "ja":
            words += japanese.split(stretch, follows_a_word=bool(words and words[-1].is_lexical))
        else:
            words += _SPLITTERS[reader](stretch)
    return words


def reading_language(word: Word, language: str) -> str:
    """Return the language that a word was read in. In a mixed line it may not be the song's."""
    if has_kana(word.reading or word.surface):
        return "ja"
    was_read = word.candidates and has_han(word.surface)
    return "zh" if was_read and language not in ("ja", "ko") else language


class Spans:
    """A line's words, addressed by offsets into the line."""

    def __init__(self, words: Sequence[Word], language: str) -> None:
        self.edges = [0, *accumulate(len(word.surface) for word in words)]
        self._words = words
        self._language = language

    def between(self, start: int, end: int) -> list[Word]:
        """Return the words of `line[start:end]`, cutting one that crosses either end."""
        found = []
        index = bisect_right(self.edges, start) - 1
        while start < end:
            word, offset = self._words[index], self.edges[index]
            stop = min(end, self.edges[index + 1])
            is_whole = stop - start == len(word.surface)
            found += [word] if is_whole else self._cut(word, start - offset, stop - offset)
            start, index = stop, index + 1
        return found

    def is_read_as_one(self, start: int, cut: int, end: int) -> bool:
        """True if the span is in one word whose reading cannot be split at `cut`, like 今|日."""
        index = bisect_right(self.edges, start) - 1
        word, offset = self._words[index], self.edges[index]
        is_in_one_word = end <= self.edges[index + 1] and bool(has_kana(word.reading or ""))
        return is_in_one_word and _reading_before(word, cut - offset) is None

    def _cut(self, word: Word, start: int, end: int) -> list[Word]:
        parts = split(word.surface[start:end], reading_language(word, self._language))
        if not (word.reading and has_han(word.surface)):
            return parts
        for index, part in enumerate(parts):
            stop = start + len(part.surface)
            before, through = _reading_before(word, start), _reading_before(word, stop)
            if before is not None and through and candidates.needs_reading(part.surface):
                reading = through.removeprefix(before).strip()
                known = tuple(dict.fromkeys((reading, *part.candidates)))
                part = part.model_copy(update={"candidates": known})
                parts[index] = set_reading(part, reading, word.reading_source or "dictionary")
            start = stop
        return parts


def _reading_before(word: Word, cut: int) -> str | None:
    """Return the reading of `word.surface[:cut]`, or None if it cannot be split there."""
    is_japanese = bool(has_kana(word.reading or ""))
    pieces = []
    for text, above in ruby(word):
        if cut <= 0:
            break
        if above and cut < len(text):
            above = candidates.first_part(text, above, cut) if is_japanese else None
            if above is None:
                return None
        pieces.append(above or kana.hiragana(text[:cut]))
        cut -= len(text)
    return ("" if is_japanese else " ").join(pieces)


def look_up(text: str, language: str, written: Sequence[WrittenReading] = ()) -> tuple[Word, ...]:
    """Return the words of a line. Their surfaces, joined, are exactly `text`."""
    language = primary_language(language)
    return with_meanings(apply_readings(split(text, language), language, written, "file"), language)


def credits(language: str) -> tuple[str, ...]:
    """Return the credit and licence of each dictionary that `look_up` quotes for a language."""
    if primary_language(language) == "zh":
        return (cedict.CREDIT,)
    if primary_language(language) == "ja" and jmdict.is_installed():
        return (jmdict.CREDIT,)
    return ()


def with_meanings(words: Sequence[Word], language: str) -> tuple[Word, ...]:
    """Fill in missing meanings, in the song's own language only, so that `credits` is complete."""
    return tuple(word if word.meaning else _with_meaning(word, language) for word in words)


def _with_meaning(word: Word, language: str) -> Word:
    meaning = None
    if not (word.surface + (word.base or "")).isprintable():
        return word  # JSON can carry half a surrogate pair, which no dictionary can be asked for
    if language == "zh" and has_han(word.surface):
        meaning = chinese.meaning(word)
    elif language == "ja" and (has_han(word.surface) or has_kana(word.surface)):
        meaning = japanese.meaning(word)
    return word.model_copy(update={"meaning": meaning, "base_meaning": meaning})


def apply_readings(
    words: Sequence[Word], language: str, written: Sequence[WrittenReading], source: ReadingSource
) -> list[Word]:
    """Apply a file's or a person's readings. The words that one touches are merged."""
    line = Spans(words, language)
    result: list[Word] = []
    done = 0
    for first, last, readings in _by_words_touched(line, written):
        parts, position = [], line.edges[first]
        for given in readings:
            covered = merge_words(line.between(given.start, given.end))
            parts += line.between(position, given.start)
            reading = normalize_reading(covered.surface, given.reading, language)
            parts.append(set_reading(covered, reading, source))
            position = given.end
        parts += line.between(position, line.edges[last])
        result += words[done:first]
        result += _with_reading_of_parts(merge_words(words[first:last]), parts, source)
        done = last
    return [*result, *words[done:]]


def _by_words_touched(
    line: Spans, written: Sequence[WrittenReading]
) -> Iterator[tuple[int, int, list[WrittenReading]]]:
    """Yield ranges of words with their readings. One word can have several: 故(ふる)郷(さと)."""
    group: list[WrittenReading] = []
    first = last = 0
    for given in sorted(written, key=lambda given: given.start):
        is_inside = (group[-1].end if group else 0) <= given.start < given.end <= line.edges[-1]
        if not (is_inside and given.reading.strip()):
            continue
        if group and given.start >= line.edges[last]:
            yield first, last, group
            group = []
        if not group:
            first = bisect_right(line.edges, given.start) - 1
        last = bisect_left(line.edges, given.end)
        group.append(given)
    if group:
        yield first, last, group


def _with_reading_of_parts(
    word: Word, parts: Sequence[Word], source: ReadingSource
) -> Sequence[Word]:
    """Give the word the reading of its parts. Parts read in different scripts stay separate."""
    if len({bool(has_kana(part.reading)) for part in parts if part.reading}) > 1:
        return parts
    reading = _matching_candidate(word, parts, source) or merge_words(parts).reading
    return [set_reading(word, reading, source)] if reading else parts


def _matching_candidate(word: Word, parts: Sequence[Word], source: ReadingSource) -> str | None:
    """Find a reading of the word that starts or ends as written: 故(ふる)郷 is ふるさと."""
    if len(parts) != 2 or not all(candidates.needs_reading(part.surface) for part in parts):
        return None
    head, tail = (part.reading if part.reading_source == source else None for part in parts)
    for candidate in filter(has_kana, (word.reading or "", *word.candidates)):
        if head and not tail and candidate[:-1].startswith(kana.hiragana(head)):
            return head + candidate.removeprefix(kana.hiragana(head))
        if tail and not head and candidate[1:].endswith(kana.hiragana(tail)):
            return candidate.removesuffix(kana.hiragana(tail)) + tail
    return None


def with_reading(
    words: Sequence[Word], language: str, reading: str, word: str | None = None
) -> tuple[Word, ...]:
    """Set `reading` on each occurrence of `word`, or on the whole line if `word` is None.

    No dictionary may overrule it.
    """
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
    changes = abs(end - start - len(current)) + (share[0] != was[:1]) + (share[-1] != was[-1:])
    cost += 0.1 * changes
    if has_kana(share) and not scripts.has_hangul(word.surface):
        cost += _MISMATCH_COST * (kana.furigana(word.surface, share) is None)
        cost += _MISMATCH_COST * (share[0] in "っんーぁぃぅぇぉゃゅょ")
    return cost


def _normalize(reading: str) -> str:
    return "".join(filter(str.isalnum, kana.hiragana(reading).casefold()))
