"""Work out when each line of a song is on screen."""

from bisect import bisect_right
from dataclasses import dataclass

from pipelines.song_analysis.result import Line, Song

# A line without an end time must not stay up through a whole instrumental break.
LONGEST_OPEN_LINE_MS = 10_000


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
