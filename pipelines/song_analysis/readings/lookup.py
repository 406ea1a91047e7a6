"""Looks up a line's words in the dictionaries, and applies a file's or a person's readings."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from pipelines.song_analysis.readings import alignment, plain, scripts
from pipelines.song_analysis.readings.chinese import cantonese, cedict
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.readings.editing import merge_words, normalize_reading, set_reading
from pipelines.song_analysis.readings.japanese import candidates, jmdict, kana
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.korean import words as korean
from pipelines.song_analysis.readings.scripts import has_han, has_kana, primary_language
from pipelines.song_analysis.result import ReadingSource, Word
from resources.errors import Refused
from resources.lyric_files.lyrics import WrittenReading
from resources.translation import _

_SPLITTERS = {"zh": chinese.split, "yue": cantonese.split, "ko": korean.split, None: plain.split}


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
    return "zh" if was_read and language not in ("ja", "ko", "yue") else language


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
                part = set_reading(part, reading, word.reading_source or "dictionary")
                parts[index] = part.model_copy(update={"reading_status": word.reading_status})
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
    if primary_language(language) in ("zh", "yue"):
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
    elif language == "yue" and has_han(word.surface):
        meaning = cantonese.meaning(word)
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
    words: Sequence[Word],
    language: str,
    reading: str,
    word: str | None = None,
    *,
    is_stored: bool = False,
) -> tuple[Word, ...]:
    """Set `reading` on each occurrence of `word`, or on the whole line if `word` is None.

    No dictionary may overrule it, but one that does not fit the spelling is refused. A stored
    correction is not checked again, because it stands until a person changes it.
    """
    if not any(map(str.isalnum, reading)):
        raise Refused("The reading is empty. Give it in kana, pinyin or Latin letters.")
    language = primary_language(language)
    text = "".join(piece.surface for piece in words)
    spans = [] if word is None else _occurrences(words, text, word)
    if language == "ja" and has_han(word or text) and not has_kana(reading):
        raise Refused(
            _(
                "Give the reading of '{text}' in kana. The romaji follows from it.",
                text=word or text,
            )
        )
    if word is None:
        return alignment.for_line(words, language, reading, is_stored=is_stored)
    if not (is_stored or alignment.fits(word, reading, language)):
        raise Refused(
            _(
                "The reading '{reading}' does not fit '{word}'. "
                "Give the reading of exactly that text, with any ending as it is sung.",
                reading=reading,
                word=word,
            )
        )
    given = [WrittenReading(start=start, end=end, reading=reading) for start, end in spans]
    return tuple(apply_readings(words, language, given, "person"))


def _occurrences(words: Sequence[Word], text: str, word: str) -> list[tuple[int, int]]:
    found = [match.span() for match in re.finditer(re.escape(word), text)] if word.strip() else []
    if not found:
        listed = ", ".join(piece.surface for piece in words if piece.is_lexical)
        raise Refused(
            _(
                "'{word}' is not in the line '{line}'. Its words are: {words}.",
                word=word,
                line=text,
                words=listed,
            )
        )
    # 日 means the word 日 where the line has one, and not also the end of 明日.
    edges = {0, *accumulate(len(piece.surface) for piece in words)}
    return [span for span in found if edges.issuperset(span)] or found
