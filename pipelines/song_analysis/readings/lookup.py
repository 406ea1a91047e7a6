"""A line's words from the dictionaries alone, with the file's own readings laid over them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from pipelines.song_analysis.readings.chinese import cedict
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.editing import merged, reread, tidied
from pipelines.song_analysis.readings.japanese import candidates, jmdict, kana
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.scripts import has_han, has_kana, primary
from pipelines.song_analysis.readings.spans import Spans, split
from pipelines.song_analysis.result import Word
from resources.lyric_files.lyrics import WrittenReading


def look_up(text: str, language: str, written: Sequence[WrittenReading] = ()) -> tuple[Word, ...]:
    """The words of a line. Their surfaces, joined, are exactly `text`."""
    language = primary(language)
    line = Spans(split(text, language), language)
    for reading in usable(written, text):
        line = Spans(_with_written(line, reading, language), language)
    return tuple(with_meaning(word, language) for word in line.words)


def credits(language: str) -> tuple[str, ...]:
    """The credit and licence of each dictionary whose meanings `look_up` gives for a language."""
    if primary(language) == "zh":
        return (cedict.CREDIT,)
    if primary(language) == "ja" and jmdict.is_installed():
        return (jmdict.CREDIT,)
    return ()


def usable(written: Sequence[WrittenReading], text: str) -> list[WrittenReading]:
    """The written readings that lie over words of the line, in order and without overlaps."""
    kept: list[WrittenReading] = []
    for reading in sorted(written, key=lambda reading: reading.start):
        is_inside = (kept[-1].end if kept else 0) <= reading.start < reading.end <= len(text)
        if is_inside and reading.reading.strip() and text[reading.start : reading.end].strip():
            kept.append(reading)
    return kept


def with_meaning(word: Word, language: str) -> Word:
    """Only the song's own language gets meanings, so that `credits` is always complete."""
    meaning = None
    if language == "zh" and has_han(word.surface):
        meaning = chinese.meaning(word)
    elif language == "ja" and (has_han(word.surface) or has_kana(word.surface)):
        meaning = japanese.meaning(word)
    return word if meaning == word.meaning else word.model_copy(update={"meaning": meaning})


def _with_written(line: Spans, written: WrittenReading, language: str) -> list[Word]:
    """The words that a written reading touches become one word, which carries that reading."""
    first = bisect_right(line.edges, written.start) - 1
    last = bisect_left(line.edges, written.end)
    touched = merged(line.words[first:last])
    covered = line.as_one(written.start, written.end)
    reading = tidied(covered.surface, written.reading, language)
    before = line.between(line.edges[first], written.start)
    after = line.between(written.end, line.edges[last])
    parts = [*before, reread(covered, reading, "file"), *after]
    if not (before or after) or has_kana(reading) or (language == "zh" and touched.reading):
        whole = _agreeing(touched, parts, reading) or merged(parts).reading or reading
        parts = [reread(touched, whole, "file")]
    return [*line.words[:first], *parts, *line.words[last:]]


def _agreeing(word: Word, parts: Sequence[Word], written: str) -> str | None:
    """The word's own reading that starts or ends as written: 今日 with 今(きょ) is きょう."""
    sound = kana.hiragana(written)
    if len(parts) != 2 or not all(candidates.needs_reading(part.surface) for part in parts):
        return None
    is_first = parts[0].reading == written
    for candidate in word.candidates:
        if is_first and candidate.startswith(sound) and candidate != sound:
            return written + candidate.removeprefix(sound)
        if not is_first and candidate.endswith(sound) and candidate != sound:
            return candidate.removesuffix(sound) + written
    return None
