"""`songs.txt`: the set list that a person corrects, written plainly and read as people type it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pipelines.stream_clips.set_list.rows import Row, column_names, is_comment, read_row
from pipelines.stream_clips.set_list.times import Unreadable
from pipelines.stream_clips.songs import Song
from resources.clock import clock_time
from resources.errors import Refused
from resources.lyric_files import decode_file
from resources.lyric_files.characters import one_line, trimmed

_HEADER = """\
# One song a line, like this:  0:03:05 - 0:07:10  Title | artist: Name
# Correct times and titles, add or delete lines, then save the file and resume.
# The title and the artist may be left out. Lines that start with # are skipped.
"""


def to_text(songs: Sequence[Song]) -> str:
    return _HEADER + "".join(f"{_line(song)}\n" for song in songs)


def read_set_list(path: Path, duration_ms: int, known: Sequence[Song]) -> list[Song]:
    """The songs in order of time, or `Refused`. `known` are those that the file was made from."""
    lines: dict[tuple[int, int], int] = {}
    songs = []
    columns: list[str | None] = []
    for number, line in _lines(path):
        try:
            if is_comment(line):
                continue
            if named := column_names(line):
                columns = named
                continue
            song = _song(read_row(line, columns), known, duration_ms)
            if (first := lines.setdefault((song.start_ms, song.end_ms), number)) != number:
                raise Unreadable(f"it has the same times as line {first}. Delete one of them.")
        except Unreadable as cause:
            raise Refused(f"{path}, line {number} ({trimmed(line)[:80]}): {cause}") from None
        songs.append(song)
    return sorted(songs, key=lambda song: (song.start_ms, song.end_ms))


def _line(song: Song) -> str:
    """Names are put in quotes only if they would not be read back without."""
    row = _as_shown(song)

    def written(title: str | None, artist: str | None) -> str:
        names = " ".join(filter(None, (title, artist and f"| artist: {artist}")))
        times = f"{clock_time(row.start_ms)} - {clock_time(row.end_ms)}"
        return "  ".join(filter(None, (times, names, f"({song.confidence:.0%} sure)")))

    plain = written(row.title, row.artist)
    with suppress(Unreadable):
        if read_row(plain, []) == row:
            return plain
    return written(*(name and '"{}"'.format(name.replace('"', '""')) for name in row[2:]))


def _as_shown(song: Song) -> Row:
    title, artist = (trimmed(one_line(name or "")) or None for name in (song.title, song.artist))
    return Row(song.start_ms // 1000 * 1000, song.end_ms // 1000 * 1000, title, artist)


def _song(row: Row, known: Sequence[Song], duration_ms: int) -> Song:
    """The row as a song, with whatever it left unchanged taken from the song that it was."""
    was = max(known, key=lambda song: _likeness(row, _as_shown(song)), default=None)
    start_ms, end_ms, confidence = row.start_ms, row.end_ms, 1.0
    names = {"title": row.title, "artist": row.artist, "named_by": row.title and "person"}
    if was:
        shown = _as_shown(was)
        start_ms = was.start_ms if row.start_ms == shown.start_ms else start_ms
        end_ms = was.end_ms if row.end_ms == shown.end_ms else end_ms
        confidence = was.confidence if row[:2] == shown[:2] else confidence
        if row[2:] == shown[2:] and start_ms < was.end_ms and was.start_ms < end_ms:
            names = was.model_dump(include=set(names))
    if end_ms <= start_ms:
        raise Unreadable(
            f"it ends at {clock_time(end_ms)}, which is not after its start at "
            f"{clock_time(start_ms)}. Put the start first, and give hours in both times or neither."
        )
    # A player rounds the length up, and people copy what it shows.
    if start_ms >= duration_ms or end_ms > duration_ms + 1000:
        raise Unreadable(
            f"it ends at {clock_time(end_ms)}, but the recording ends at "
            f"{clock_time(duration_ms)}. Give times within it, as m:ss or h:mm:ss."
        )
    times = {"start_ms": start_ms, "end_ms": min(end_ms, duration_ms)}
    return Song.model_validate({**times, **names, "confidence": confidence})


def _likeness(row: Row, other: Row) -> tuple[bool, bool, int]:
    overlap = min(row.end_ms, other.end_ms) - max(row.start_ms, other.start_ms)
    return row[:2] == other[:2], overlap > 0 and row[2:] == other[2:], overlap


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        text = decode_file(path, str(path))
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    for number, line in enumerate(text.split("\n"), 1):
        if re.search(r"\w", line) and not re.fullmatch(r"sep=.", line):
            yield number, line
