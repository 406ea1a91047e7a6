"""Lay readings that overrule the dictionaries, a file's or a person's, over a line's words."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from pipelines.song_analysis.readings.editing import merged, reread, tidied
from pipelines.song_analysis.readings.japanese import candidates, kana
from pipelines.song_analysis.readings.scripts import has_kana
from pipelines.song_analysis.readings.spans import Spans
from pipelines.song_analysis.result import ReadingSource, Word
from resources.lyric_files.lyrics import WrittenReading


def lay_over(
    words: Sequence[Word], language: str, written: Sequence[WrittenReading], source: ReadingSource
) -> list[Word]:
    """The words that a written reading touches become one word, which carries that reading."""
    line = Spans(words, language)
    result: list[Word] = []
    done = 0
    for first, last, readings in _by_words_touched(line, written):
        parts, position = [], line.edges[first]
        for given in readings:
            covered = merged(line.between(given.start, given.end))
            parts += line.between(position, given.start)
            parts.append(reread(covered, tidied(covered.surface, given.reading, language), source))
            position = given.end
        parts += line.between(position, line.edges[last])
        result += (*words[done:first], *_reread(merged(words[first:last]), parts, source))
        done = last
    return [*result, *words[done:]]


def _by_words_touched(
    line: Spans, written: Sequence[WrittenReading]
) -> Iterator[tuple[int, int, list[WrittenReading]]]:
    """Ranges of words with their readings. One word can have several: 故(ふる)郷(さと)."""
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


def _reread(word: Word, parts: Sequence[Word], source: ReadingSource) -> Sequence[Word]:
    """The word as its parts read it. Parts read in different scripts stay apart."""
    if len({bool(has_kana(part.reading)) for part in parts if part.reading}) > 1:
        return parts
    reading = _agreeing(word, parts, source) or merged(parts).reading
    return [reread(word, reading, source)] if reading else parts


def _agreeing(word: Word, parts: Sequence[Word], source: ReadingSource) -> str | None:
    """The word's own reading that starts or ends as written: 故(ふる)郷 is ふるさと."""
    if len(parts) != 2 or not all(candidates.needs_reading(part.surface) for part in parts):
        return None
    head, tail = (part.reading if part.reading_source == source else None for part in parts)
    for candidate in filter(has_kana, (word.reading or "", *word.candidates)):
        if head and not tail and candidate[:-1].startswith(kana.hiragana(head)):
            return head + candidate.removeprefix(kana.hiragana(head))
        if tail and not head and candidate[1:].endswith(kana.hiragana(tail)):
            return candidate.removesuffix(kana.hiragana(tail)) + tail
    return None
