"""What all export formats share: a line's unescaped text, and when it is on screen."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.song_analysis.exports.options import RowName
from pipelines.song_analysis.readings.display import reading_remark
from pipelines.song_analysis.result import Line, Song
from resources.translation import N_

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ufeff]")
# A line without an end time must not stay up through a whole instrumental break.
LONGEST_OPEN_LINE_MS = 10_000


def rows(text: str) -> list[str]:
    """The rows of a text, without blank ones and without control characters."""
    cleaned = (_CONTROLS.sub(" ", row).strip() for row in text.splitlines())
    return [row for row in cleaned if row]


def one_row(text: str) -> str:
    return " ".join(rows(text))


def translation(line: Line) -> str:
    """The model's or a person's translation, else the file's, else nothing."""
    return (line.translation or "").strip() or (line.file_translation or "").strip()


def romanization(line: Line) -> str:
    return line.romanization or line.file_romanization or ""


def chosen_rows(line: Line, names: Sequence[RowName]) -> dict[RowName, str]:
    """Return those of the named rows that the line has. If it has none, return the original."""
    texts = {
        "original": line.text,
        "romanization": romanization(line),
        "translation": translation(line),
    }
    return {name: texts[name] for name in names if one_row(texts[name])} or {"original": line.text}


def word_key(word: str) -> str:
    """Return a word without its case, width and spaces, to compare it with a person's spelling."""
    return "".join(unicodedata.normalize("NFKC", word).casefold().split()).strip("~〜")


def remarks(line: Line) -> list[str]:
    """Return the line's failure, corrections and warnings, as notes for the reader."""
    found = []
    if line.translation is None and (why := line.message or line.reason):
        found.append(f"Not analysed: {why}")
    if line.corrected:
        found.append(f"Corrected: {', '.join(line.corrected)}")
    if not line.sung:
        found.append("Not sung in this recording")
    found += dict.fromkeys(filter(None, map(reading_remark, line.words)))
    return [*found, *line.warnings]


@dataclass(frozen=True)
class TimedLine:
    line: Line
    start_ms: int
    end_ms: int


def has_times(song: Song) -> bool:
    return any(line.start_ms is not None for line in song.lines)


def cues(song: Song) -> list[TimedLine]:
    """The timed lines in order of time. One that has no end lasts until the next one starts."""
    timed = [(line.start_ms, line) for line in song.lines if line.start_ms is not None]
    timed.sort(key=lambda pair: pair[0])
    starts = [start for start, _ in timed]

    def open_end(start: int) -> int:
        following = bisect_right(starts, start)
        return min([start + LONGEST_OPEN_LINE_MS, *starts[following : following + 1]])

    return [
        TimedLine(line, start, open_end(start) if line.end_ms is None else line.end_ms)
        for start, line in timed
    ]


def clock(ms: int) -> str:
    """A time as a music player shows it: 1:04."""
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes}:{seconds:02}"


def exact_clock(ms: int) -> str:
    """A time as `correct` takes it: 1:04.25."""
    return f"{clock(ms)}.{ms % 1000 // 10:02}"


def name_lines(numbers: Sequence[int]) -> str:
    shown = ", ".join(map(str, numbers[:8])) + (", …" if len(numbers) > 8 else "")
    return (N_("lines {numbers}") if numbers[1:] else N_("line {numbers}")).format(numbers=shown)
