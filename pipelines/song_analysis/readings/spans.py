"""Take any span of a line's words, keeping the readings that the whole line gave them."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from pipelines.song_analysis.readings import korean, plain
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.display import ruby
from pipelines.song_analysis.readings.editing import reread
from pipelines.song_analysis.readings.japanese import candidates, kana
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.scripts import has_han, has_kana, stretches
from pipelines.song_analysis.result import Word

_SPLITTERS = {"zh": chinese.split, "ko": korean.split, None: plain.split}


def split(text: str, language: str) -> list[Word]:
    """The dictionaries' words, each stretch by the language that reads it."""
    words: list[Word] = []
    for stretch, reader in stretches(text, language):
        if reader == "ja":
            words += japanese.split(stretch, follows_a_word=bool(words and words[-1].is_lexical))
        else:
            words += _SPLITTERS[reader](stretch)
    return words


def reader_of(word: Word, language: str) -> str:
    """The language that a word was read in, which in a mixed line is not always the song's."""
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
        """The words of `line[start:end]`. One that lies across either edge is cut."""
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
        """Whether the span lies in one word, whose reading has no seam at `cut`, like 今|日."""
        index = bisect_right(self.edges, start) - 1
        word, offset = self._words[index], self.edges[index]
        return (
            end <= self.edges[index + 1]
            and bool(has_kana(word.reading or ""))
            and _reading_before(word, cut - offset) is None
        )

    def _cut(self, word: Word, start: int, end: int) -> list[Word]:
        parts = split(word.surface[start:end], reader_of(word, self._language))
        if not (word.reading and has_han(word.surface)):
            return parts
        for index, part in enumerate(parts):
            stop = start + len(part.surface)
            before, through = _reading_before(word, start), _reading_before(word, stop)
            if before is not None and through and candidates.needs_reading(part.surface):
                reading = through.removeprefix(before).strip()
                known = tuple(dict.fromkeys((reading, *part.candidates)))
                part = part.model_copy(update={"candidates": known})
                parts[index] = reread(part, reading, word.reading_source or "dictionary")
            start = stop
        return parts


def _reading_before(word: Word, cut: int) -> str | None:
    """The reading of `word.surface[:cut]`, or None when the reading has no seam there."""
    is_japanese = bool(has_kana(word.reading or ""))
    said = []
    for text, above in ruby(word):
        if cut <= 0:
            break
        if above and cut < len(text):
            above = candidates.first_part(text, above, cut) if is_japanese else None
            if above is None:
                return None
        said.append(above or kana.hiragana(text[:cut]))
        cut -= len(text)
    return ("" if is_japanese else " ").join(said)
