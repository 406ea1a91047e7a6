"""Take any span of a line's words, keeping the readings that the whole line gave them."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from pipelines.song_analysis.readings import korean, plain
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.readings.editing import merged, reread
from pipelines.song_analysis.readings.japanese import kana
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.scripts import has_han, has_kana, stretches
from pipelines.song_analysis.result import Word

_SPLITTERS = {"ja": japanese.split, "zh": chinese.split, "ko": korean.split, None: plain.split}


def split(text: str, language: str) -> list[Word]:
    """The dictionaries' words, each stretch by the language that reads it."""
    return [word for part, reader in stretches(text, language) for word in _SPLITTERS[reader](part)]


def reader_of(word: Word, language: str) -> str:
    """The language that a word was read in, which in a mixed line is not always the song's."""
    if has_kana(word.reading or word.surface):
        return "ja"
    return "zh" if word.reading and has_han(word.surface) and language != "ko" else language


class Spans:
    """A line's words, addressed by offsets into the line."""

    def __init__(self, words: Sequence[Word], language: str) -> None:
        self.words = words
        self.edges = [0, *accumulate(len(word.surface) for word in words)]
        self._language = language

    def between(self, start: int, end: int) -> list[Word]:
        """The words of `line[start:end]`. One that lies across either edge is cut."""
        found = []
        index = bisect_right(self.edges, start) - 1
        while start < end:
            word, offset = self.words[index], self.edges[index]
            stop = min(end, self.edges[index + 1])
            is_whole = stop - start == len(word.surface)
            found += [word] if is_whole else self._cut(word, start - offset, stop - offset)
            start, index = stop, index + 1
        return found

    def _cut(self, word: Word, start: int, end: int) -> list[Word]:
        language = reader_of(word, self._language)
        parts = split(word.surface[start:end], language)
        if language not in ("ja", "zh") or not word.reading or not has_han(word.surface):
            return parts
        for index, part in enumerate(parts):
            reading = _reading_within(word, start, start + len(part.surface))
            if reading and has_han(part.surface):
                parts[index] = reread(part, reading, word.reading_source or "dictionary")
            start += len(part.surface)
        return parts

    def as_one(self, start: int, end: int) -> Word:
        return merged(self.between(start, end))


def _reading_within(word: Word, start: int, end: int) -> str | None:
    """The reading of part of a word. None when the part cuts through one piece of ruby."""
    said, offset = [], 0
    for text, above in ruby(word):
        inside = text[max(start - offset, 0) : max(end - offset, 0)]
        if inside and above and inside != text:
            return None
        if inside:
            said.append(above or kana.hiragana(inside))
        offset += len(text)
    return ("" if has_kana(word.reading or "") else " ").join(said)
