"""Writes and parses `songs.txt`, the set list that a person edits by hand or in a spreadsheet."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pipelines.stream_clips.songs import LeftOut, StreamSong, as_given, still_left_out
from resources.clock import clock_time
from resources.errors import Refused
from resources.lyric_files import decode_file
from resources.lyric_files.characters import one_line, trimmed
from resources.translation import _

_HEADER = """\
# One song a line, like this:  0:03:05 - 0:07:10  Title | artist: Name
# Correct times and titles, add or delete lines, then save the file and resume.
# The title and the artist may be left out. Lines that start with # are skipped.
"""

_MAX_LINE_LENGTH = 2_000
_QUOTED = re.compile(r'(?<![^\s|,;:])"(?:[^"]|"")*"(?![^\s|,;(])')
_CONFIDENCE = re.compile(r"\(\d+(?:\.\d+)? ?% sure\)", re.IGNORECASE)
_SHARE = re.compile(r"[01](?:[.,]\d+)?|\d+(?:[.,]\d+)? ?%")
_ARTIST_LABEL = re.compile(r"(?:artist|歌手|原唱)\s*:\s*", re.IGNORECASE)
_BRACKETS = ("[]", "()", "【】", "《》", "「」", "『』", "“”")
_COLUMNS = {
    "start": r"(?:start|begin|from)(?:[ _]?time)?|[开開]始(?:时间|時間)?",
    "end": r"(?:end|stop|to)(?:[ _]?time)?|(?:[结結]束|終了)(?:时间|時間)?",
    "title": r"title|song|(?:song )?name|歌名|曲名|歌曲|标题|標題|タイトル",
    "artist": r"artist|singer|歌手|原唱|アーティスト",
}

_EXAMPLE = "3:05 - 7:10 Title"
# Maps full-width characters one for one, so that offsets stay the same.
NARROW = str.maketrans("０１２３４５６７８９：．，；＃｜％（）　", "0123456789:.,;#|%() ")
TIME = re.compile(
    r"(?<![\d:])(?<!\d\.)(?:"
    # 1:02:03, 62:03.5 or 00:03:05,250
    r"(?P<clock>\d+(?:[:∶] ?\d\d?(?!\d)){1,2})(?:(?:\.|,(?=\d{1,3}(?![\w:,])))(?P<fraction>\d+))?"
    # 1h 2m 3s or 3分05秒, where any unit may be missing but not all
    r"|(?=\d)(?:(?P<h>\d+) ?(?:h|hrs?|小[时時]|時間|[时時]))?"
    r"(?:(?(h) ?)(?P<m>\d+) ?(?:m|mins?|分[钟鐘]?))?"
    # The seconds need no unit straight after the minutes: 3m05.
    r"(?:(?(m) ?)(?P<s>\d+(?:\.\d+)?)(?: ?(?:s|secs?|秒)|(?(m)(?<![ ]\d)(?<![ ]\d\d)|(?!))))?"
    r"(?<=\S)(?(h)|(?(m)|(?(s)|(?!))))(?![a-z])"
    r")(?!\d|[:.]\d)",
    re.ASCII | re.IGNORECASE,
)
DASHES = "-‐‑‒–—―−－ー─~～〜"
_BETWEEN_TIMES = re.compile(
    rf"[\s\])】]*(?:(?P<dash>[{DASHES}]+>?|=?>|[→⇒到至]|から|to|\.{{2,3}}|…+)|[|,;/、])?[\s\[(【]*"
)
_BARE_NUMBERS = re.compile(rf"(?<![\d:])\d+(?:[.,]\d+)*(?![\d:])(?=\s*[{DASHES}\t]|\s+\d|\s*$)")
LIST_MARK = re.compile(r"\s*(?:\(?\d{1,3}(?:[)、]|[.:](?!\d))|0\d\s|[①-⑳•・]|[-*+]\s)\s*")


class SetListRow(NamedTuple):
    start_ms: int
    end_ms: int
    title: str | None
    artist: str | None


class LineError(Exception):
    """A line cannot be parsed. The message says why, and how to fix it."""


def to_text(songs: Sequence[StreamSong], left_out: Sequence[LeftOut] = ()) -> str:
    """Write a line for each song, with its doubts and the music that was left out as comments."""
    lines = []
    for song in songs:
        lines += [_line(song), *(f"#   Check: {doubt}" for doubt in song.doubts)]
    for music in still_left_out(left_out, songs):
        lines += [
            f"\n# {music.words} To put it back, remove the # below.",
            f"# {clock_time(music.start_ms)} - {clock_time(music.end_ms)}",
        ]
    return _HEADER + "".join(f"{line}\n" for line in lines)


def read_set_list(path: Path, duration_ms: int, known: Sequence[StreamSong]) -> list[StreamSong]:
    """Return the songs in order, or raise `Refused`. The file was written from `known`."""
    lines: dict[tuple[int, int], int] = {}
    songs = []
    columns: list[str | None] = []
    shown = {_as_shown(song): song for song in reversed(known)}
    for number, line in _lines(path):
        try:
            if is_comment(line):
                continue
            if named := column_names(line):
                columns = named
                continue
            row = read_row(line, columns)
            song = _song(row, shown.get(row) or _nearest(row, shown), duration_ms)
            if (first := lines.setdefault((song.start_ms, song.end_ms), number)) != number:
                raise LineError(
                    _("it has the same times as line {n}. Delete one of them.", n=first)
                )
        except LineError as cause:
            raise Refused(
                _(
                    "{path}, line {n} ({text}): {cause}",
                    path=path,
                    n=number,
                    text=trimmed(line)[:80],
                    cause=cause,
                )
            ) from None
        songs.append(song)
    return sorted(songs, key=lambda song: (song.start_ms, song.end_ms))


def _line(song: StreamSong) -> str:
    """Format a song, quoting its names only if they would not be parsed back otherwise."""
    row = _as_shown(song)

    def written(title: str | None, artist: str | None) -> str:
        names = " ".join(filter(None, (title, artist and f"| artist: {artist}")))
        times = f"{clock_time(row.start_ms)} - {clock_time(row.end_ms)}"
        return "  ".join(filter(None, (times, names, f"({song.confidence:.0%} sure)")))

    plain = written(row.title, row.artist)
    with suppress(LineError):
        if read_row(plain, []) == row:
            return plain
    return written(*(name and '"{}"'.format(name.replace('"', '""')) for name in row[2:]))


def _as_shown(song: StreamSong) -> SetListRow:
    title, artist = (trimmed(one_line(name or "")) or None for name in (song.title, song.artist))
    return SetListRow(song.start_ms // 1000 * 1000, song.end_ms // 1000 * 1000, title, artist)


def _song(row: SetListRow, old: StreamSong | None, duration_ms: int) -> StreamSong:
    """Build a song from a row. Unchanged values come from the known song that it matches."""
    start_ms, end_ms, title, artist = row
    if old:
        shown = _as_shown(old)
        start_ms = old.start_ms if row.start_ms == shown.start_ms else start_ms
        end_ms = old.end_ms if row.end_ms == shown.end_ms else end_ms
        if row[2:] == shown[2:] and start_ms < old.end_ms and old.start_ms < end_ms:
            title, artist = old.title, old.artist
    if end_ms <= start_ms:
        raise LineError(
            _(
                "it ends at {end}, which is not after its start at {start}. "
                "Put the start first, and give hours in both times or neither.",
                end=clock_time(end_ms),
                start=clock_time(start_ms),
            )
        )
    # A player rounds the length up, and people copy what it shows.
    if start_ms >= duration_ms or end_ms > duration_ms + 1000:
        raise LineError(
            _(
                "it ends at {end}, but the recording ends at {length}. "
                "Give times within it, as m:ss or h:mm:ss.",
                end=clock_time(end_ms),
                length=clock_time(duration_ms),
            )
        )
    return as_given(start_ms, min(end_ms, duration_ms), title, artist, [old] if old else [])


def _nearest(row: SetListRow, shown: dict[SetListRow, StreamSong]) -> StreamSong | None:
    return shown[max(reversed(shown), key=partial(_similarity, row))] if shown else None


def _similarity(row: SetListRow, other: SetListRow) -> tuple[bool, bool, int]:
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


def is_comment(line: str) -> bool:
    # A spreadsheet puts quotes around a comment that has a comma in it.
    start = re.sub(r'^"(?=# )', "", line.translate(NARROW).lstrip())
    if re.match(r"#\d+(?![\d:])", start) and TIME.search(start):
        raise LineError(
            _(
                "# may start a comment or a number here. "
                "Remove it to keep the song, or put a space after it to skip the line."
            )
        )
    # "#" also heads a table's column of numbers.
    return start.startswith("#") and not column_names(line)


def column_names(line: str) -> list[str | None]:
    """Return what each column holds, or [] if the line is not a table header."""
    names = [
        next((name for name, words in _COLUMNS.items() if re.fullmatch(words, cell, re.I)), None)
        for cell in (part.strip(' "') for part in re.split(r"[\t,;|]", line))
    ]
    return names if {"start", "end"} <= set(names) else []


def read_row(line: str, columns: Sequence[str | None]) -> SetListRow:
    if len(line) > _MAX_LINE_LENGTH:
        raise LineError(
            _("it is over {n:,} characters. Put one song on a line.", n=_MAX_LINE_LENGTH)
        )
    for delimiter in "\t,;|":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        # In a typed line a bar separates title from artist, so bars need a header to mean cells.
        if (delimiter != "|" or columns) and (row := _table_row(cells, columns)):
            return row
        # A typed line that went through a spreadsheet is one cell, perhaps in quotes.
        if delimiter != "|" and len(filled := [cell for cell in cells if cell.strip()]) == 1:
            line = filled[0] if len(cells) > 1 or line.strip().endswith('sure)"') else line
    return _typed_row(line)


def _table_row(cells: list[str], columns: Sequence[str | None]) -> SetListRow | None:
    """Parse a row from a spreadsheet, where each time has its own cell."""
    cells = [trimmed(cell) for cell in cells]
    times = [TIME.fullmatch(cell.translate(NARROW)) for cell in cells]
    if columns:
        at = {name: index for index, name in enumerate(columns[: len(cells)]) if name}
        start, end = (times[at[name]] if name in at else None for name in ("start", "end"))
        if start and end and ("title" in columns or all(columns)):
            title, artist = (cells[at[name]] if name in at else "" for name in ("title", "artist"))
            return SetListRow(milliseconds(start), milliseconds(end), title or None, artist or None)
    found = [(index, time) for index, time in enumerate(times) if time]
    if len(found) < 2 or any(cells[found[0][0] + 1 : found[1][0]]):
        return None
    (first, start), (second, end) = found[:2]
    before = [cell for cell in cells[:first] if cell]
    after = [cell for cell in cells[second + 1 :] if cell]
    if before and (LIST_MARK.fullmatch(before[0]) or before[0].isdecimal()):
        del before[0]
    names = before + after
    for _cell, time in found[2:]:
        length_ms = milliseconds(end) - milliseconds(start)
        if abs(length_ms - milliseconds(time)) <= 1000 and time[0] in names:
            names.remove(time[0])  # A column of lengths.
    if len(names) > 1 and _SHARE.fullmatch(names[-1]):
        del names[-1]
    return SetListRow(milliseconds(start), milliseconds(end), *_title_and_artist(names))


def _typed_row(line: str) -> SetListRow:
    # `mask` is what is searched: narrowed, and with quoted names and the confidence blanked out.
    mask = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), line.translate(NARROW))
    for confidence in list(_CONFIDENCE.finditer(mask))[-1:]:
        line, mask = (t[: confidence.start()] + " " + t[confidence.end() :] for t in (line, mask))
    start, end = start_and_end(mask)
    left, right = start.start(), end.end()
    if opening := re.search(r"[\[(【]\s*$", mask[:left]):
        left = opening.start()
    if closing := re.match(r"\s*[\])】]", mask[right:]):
        right += closing.end()
    mark = LIST_MARK.match(mask[:left])
    before = _cells(line, mask, mark.end() if mark else 0, left)
    after = _cells(line, mask, right, len(line))
    if before and not mark and before[0].isdecimal():
        if not after and len(before) == 1:
            raise LineError(
                _('{text} may be a title or a number. Write "{text}" or {text}.', text=before[0])
            )
        del before[0]
    if before and after and not re.match(r"[\s\])】]*[|\t]", mask[right:]):
        raise LineError(
            _("there are words on both sides of the times. Keep the title on one side.")
        )
    names = before + after
    return SetListRow(milliseconds(start), milliseconds(end), *_title_and_artist(names, typed=True))


def _cells(line: str, mask: str, start: int, end: int) -> list[str]:
    """Return the text between bars or tabs, without the punctuation next to the times."""
    found = re.compile(r"[^|\t]+").finditer(mask, start, end)
    cells = (line[slice(*cell.span())] for cell in found)
    loose = rf"^\s*(?:[{DASHES}/]+(?:\s|$)|[:：,，;、]+)|(?:\s[{DASHES}/@]+|[:：,，;]+)\s*$"
    return [bare for cell in cells if (bare := trimmed(re.sub(loose, "", cell)))]


def _title_and_artist(cells: list[str], *, typed: bool = False) -> tuple[str | None, str | None]:
    titles, artists = [], []
    for cell in cells:
        if label := _ARTIST_LABEL.match(cell.translate(NARROW)):
            artists.append(cell[label.end() :])
        else:
            titles.append(cell)
    names = [*(titles or [""]), *artists]
    if len(names) > 2:
        raise LineError(
            _(
                "it has more than a title and an artist. "
                "Delete the rest, or put the title in quotes."
            )
        )
    title, artist, *_rest = (_unwrapped(name) if typed else name for name in (*names, ""))
    return title or None, artist or None


def _unwrapped(name: str) -> str:
    if _QUOTED.fullmatch(name):
        return trimmed(name[1:-1].replace('""', '"'))
    if name[:1] + name[-1:] in _BRACKETS and name[-1] not in name[1:-1]:
        return name[1:-1].strip()
    return name


def start_and_end(mask: str) -> tuple[re.Match[str], re.Match[str]]:
    """Find the start and end times. A time that is not part of the pair belongs to the title."""
    times = list(TIME.finditer(mask))
    gaps = {
        (start, end): gap
        for start, end in pairwise(times)
        if (gap := _BETWEEN_TIMES.fullmatch(mask, start.end(), end.start()))
    }
    pairs = [pair for pair, gap in gaps.items() if gap["dash"]] or list(gaps)
    if len(pairs) == 1:
        return pairs[0]
    if pairs:
        raise LineError(
            _(
                "it has more than two times. "
                "Put one song on a line, and a title with a time in quotes."
            )
        )
    mark = LIST_MARK.match(mask)
    if bare := _BARE_NUMBERS.search(TIME.sub("_", mask), mark.end() if mark else 0):
        raise LineError(
            _(
                "{text} could be minutes or seconds. Write times with colons, as in {example}.",
                text=bare[0],
                example=_EXAMPLE,
            )
        )
    raise LineError(
        _(
            "it needs a start and an end, as in {example}. If it is a note, put # before it.",
            example=_EXAMPLE,
        )
    )


def milliseconds(time: re.Match[str]) -> int:
    if time["clock"]:
        parts = [float(part) for part in re.split("[:∶]", time["clock"])]
        if any(part >= 60 for part in parts[1:]):
            raise LineError(
                _("{text} is not a valid time: minutes and seconds go up to 59.", text=time[0])
            )
        hours, minutes, seconds = [0, *parts][-3:]
        seconds += float(f"0.{time['fraction'] or 0}")
    else:
        hours, minutes, seconds = (float(part or 0) for part in time.group("h", "m", "s"))
    return round(min((hours * 60 + minutes) * 60 + seconds, 1e9) * 1000)
