"""`songs.txt`: the set list that a person corrects, written plainly and read as people type it."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pipelines.stream_clips.songs import Song
from resources.clock import clock_time
from resources.errors import Refused
from resources.lyric_files import MAX_BYTES, decode
from resources.lyric_files.characters import one_line, trimmed

_HEADER = """\
# One song a line, like this:  0:03:05 - 0:07:10  Title | artist: Name
# Correct times and titles, add or delete lines, then save the file and resume.
# The title and the artist may be left out. Lines that start with # are skipped.
"""
_EXAMPLE = "3:05 - 7:10 Title"
_LONGEST_LINE = 2_000

# One character for one, so that a place in the narrowed line is the same place in the line.
_NARROW = str.maketrans("０１２３４５６７８９：．，；＃｜％（）　", "0123456789:.,;#|%() ")
_TIME = re.compile(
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
_DASHES = "-‐‑‒–—―−－ー─~～〜"
_BETWEEN_TIMES = re.compile(
    rf"[\s\])】]*(?:(?P<dash>[{_DASHES}]+>?|=?>|[→⇒到至]|から|to|\.{{2,3}}|…+)|[|,;/、])?[\s\[(【]*"
)
_BARE_NUMBERS = re.compile(rf"(?<![\d:])\d+(?:[.,]\d+)*(?![\d:])(?=\s*[{_DASHES}\t]|\s+\d|\s*$)")
_QUOTED = re.compile(r'(?<![^\s|,;:])"(?:[^"]|"")*"(?![^\s|,;(])')
_CONFIDENCE = re.compile(r"\(\d+(?:\.\d+)? ?% sure\)", re.IGNORECASE)
_SHARE = re.compile(r"[01](?:[.,]\d+)?|\d+(?:[.,]\d+)? ?%")
_LIST_MARK = re.compile(r"\s*(?:\(?\d{1,3}(?:[)、]|[.:](?!\d))|0\d\s|[①-⑳•・]|[-*+]\s)\s*")
_ARTIST_LABEL = re.compile(r"(?:artist|歌手|原唱)\s*:\s*", re.IGNORECASE)
_BRACKETS = ("[]", "()", "【】", "《》", "「」", "『』", "“”")
_COLUMNS = {
    "start": r"(?:start|begin|from)(?:[ _]?time)?|[开開]始(?:时间|時間)?",
    "end": r"(?:end|stop|to)(?:[ _]?time)?|(?:[结結]束|終了)(?:时间|時間)?",
    "title": r"title|song|(?:song )?name|歌名|曲名|歌曲|标题|標題|タイトル",
    "artist": r"artist|singer|歌手|原唱|アーティスト",
}


class _Unreadable(Exception):
    """Why a line cannot be used, and how to mend it."""


class _Row(NamedTuple):
    start_ms: int
    end_ms: int
    title: str | None
    artist: str | None


def to_text(songs: Sequence[Song]) -> str:
    return _HEADER + "".join(f"{_line(song)}\n" for song in songs)


def read_set_list(path: Path, duration_ms: int, known: Sequence[Song]) -> list[Song]:
    """The songs in order of time, or `Refused`. `known` are those that the file was made from."""
    lines: dict[tuple[int, int], int] = {}
    songs = []
    columns: list[str | None] = []
    for number, line in _lines(path):
        try:
            if _is_comment(line):
                continue
            if named := _column_names(line):
                columns = named
                continue
            song = _song(_read_row(line, columns), known, duration_ms)
            if (first := lines.setdefault((song.start_ms, song.end_ms), number)) != number:
                raise _Unreadable(f"it has the same times as line {first}. Delete one of them.")
        except _Unreadable as cause:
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
    with suppress(_Unreadable):
        if _read_row(plain, []) == row:
            return plain
    return written(*(name and '"{}"'.format(name.replace('"', '""')) for name in row[2:]))


def _as_shown(song: Song) -> _Row:
    title, artist = (trimmed(one_line(name or "")) or None for name in (song.title, song.artist))
    return _Row(song.start_ms // 1000 * 1000, song.end_ms // 1000 * 1000, title, artist)


def _song(row: _Row, known: Sequence[Song], duration_ms: int) -> Song:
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
        raise _Unreadable(
            f"it ends at {clock_time(end_ms)}, which is not after its start at "
            f"{clock_time(start_ms)}. Put the start first, and give hours in both times or neither."
        )
    # A player rounds the length up, and people copy what it shows.
    if start_ms >= duration_ms or end_ms > duration_ms + 1000:
        raise _Unreadable(
            f"it ends at {clock_time(end_ms)}, but the recording ends at "
            f"{clock_time(duration_ms)}. Give times within it, as m:ss or h:mm:ss."
        )
    times = {"start_ms": start_ms, "end_ms": min(end_ms, duration_ms)}
    return Song.model_validate({**times, **names, "confidence": confidence})


def _likeness(row: _Row, other: _Row) -> tuple[bool, bool, int]:
    overlap = min(row.end_ms, other.end_ms) - max(row.start_ms, other.start_ms)
    return row[:2] == other[:2], overlap > 0 and row[2:] == other[2:], overlap


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    for number, line in enumerate(decode(data, str(path)).text.split("\n"), 1):
        if re.search(r"\w", line) and not re.fullmatch(r"sep=.", line):
            yield number, line


def _is_comment(line: str) -> bool:
    # A spreadsheet puts quotes around a comment that has a comma in it.
    start = re.sub(r'^"(?=# )', "", line.translate(_NARROW).lstrip())
    if re.match(r"#\d+(?![\d:])", start) and _TIME.search(start):
        raise _Unreadable(
            "# may start a comment or a number here. "
            "Take it away to keep the song, or put a space after it to skip the line."
        )
    # "#" also heads a table's column of numbers.
    return start.startswith("#") and not _column_names(line)


def _column_names(line: str) -> list[str | None]:
    """What each column holds, if this is the head of a table."""
    names = [
        next((name for name, words in _COLUMNS.items() if re.fullmatch(words, cell, re.I)), None)
        for cell in (part.strip(' "') for part in re.split(r"[\t,;|]", line))
    ]
    return names if {"start", "end"} <= set(names) else []


def _read_row(line: str, columns: Sequence[str | None]) -> _Row:
    if len(line) > _LONGEST_LINE:
        raise _Unreadable(f"it is over {_LONGEST_LINE:,} characters. Put one song on a line.")
    for delimiter in "\t,;|":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        # Bars also part the title from the artist in a typed line, where nothing else is a cell.
        if (delimiter != "|" or columns) and (row := _table_row(cells, columns)):
            return row
        # A typed line that went through a spreadsheet is one cell, perhaps in quotes.
        if delimiter != "|" and len(filled := [cell for cell in cells if cell.strip()]) == 1:
            line = filled[0] if len(cells) > 1 or line.strip().endswith('sure)"') else line
    return _typed_row(line)


def _table_row(cells: list[str], columns: Sequence[str | None]) -> _Row | None:
    """A row from a spreadsheet, where each time has a cell to itself."""
    cells = [trimmed(cell) for cell in cells]
    times = [_TIME.fullmatch(cell.translate(_NARROW)) for cell in cells]
    if columns:
        at = {name: index for index, name in enumerate(columns[: len(cells)]) if name}
        start, end = (times[at[name]] if name in at else None for name in ("start", "end"))
        if start and end and ("title" in columns or all(columns)):
            title, artist = (cells[at[name]] if name in at else "" for name in ("title", "artist"))
            return _Row(_ms(start), _ms(end), title or None, artist or None)
    found = [(index, time) for index, time in enumerate(times) if time]
    if len(found) < 2 or any(cells[found[0][0] + 1 : found[1][0]]):
        return None
    (first, start), (second, end) = found[:2]
    before, after = (
        [cell for cell in part if cell] for part in (cells[:first], cells[second + 1 :])
    )
    if before and (_LIST_MARK.fullmatch(before[0]) or before[0].isdecimal()):
        del before[0]
    names = before + after
    for _, time in found[2:]:
        if abs(_ms(end) - _ms(start) - _ms(time)) <= 1000 and time[0] in names:
            names.remove(time[0])  # A column of lengths.
    if len(names) > 1 and _SHARE.fullmatch(names[-1]):
        del names[-1]
    return _Row(_ms(start), _ms(end), *_title_and_artist(names))


def _typed_row(line: str) -> _Row:
    # `mask` is what is searched: narrowed, and with quoted names and the confidence blanked out.
    mask = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), line.translate(_NARROW))
    for confidence in list(_CONFIDENCE.finditer(mask))[-1:]:
        line, mask = (t[: confidence.start()] + " " + t[confidence.end() :] for t in (line, mask))
    start, end = _times(mask)
    left, right = start.start(), end.end()
    if opening := re.search(r"[\[(【]\s*$", mask[:left]):
        left = opening.start()
    if closing := re.match(r"\s*[\])】]", mask[right:]):
        right += closing.end()
    mark = _LIST_MARK.match(mask[:left])
    before = _cells(line, mask, mark.end() if mark else 0, left)
    after = _cells(line, mask, right, len(line))
    if before and not mark and before[0].isdecimal():
        if not after and len(before) == 1:
            raise _Unreadable(
                f'{before[0]} may be a title or a number. Write "{before[0]}" or {before[0]}.'
            )
        del before[0]
    if before and after and not re.match(r"[\s\])】]*[|\t]", mask[right:]):
        raise _Unreadable("there are words on both sides of the times. Keep the title on one side.")
    return _Row(_ms(start), _ms(end), *_title_and_artist(before + after, typed=True))


def _times(mask: str) -> tuple[re.Match[str], re.Match[str]]:
    """The start and the end. A time that is no part of a pair belongs to the title."""
    times = list(_TIME.finditer(mask))
    gaps = {
        (start, end): gap
        for start, end in pairwise(times)
        if (gap := _BETWEEN_TIMES.fullmatch(mask, start.end(), end.start()))
    }
    pairs = [pair for pair, gap in gaps.items() if gap["dash"]] or list(gaps)
    if len(pairs) == 1:
        return pairs[0]
    if pairs:
        raise _Unreadable(
            "it has more than two times. Put one song on a line, and a title with a time in quotes."
        )
    if bare := _BARE_NUMBERS.search(_TIME.sub("_", mask), len(_list_mark(mask))):
        raise _Unreadable(
            f"{bare[0]} could be minutes or seconds. Write times with colons, as in {_EXAMPLE}."
        )
    raise _Unreadable(
        f"it needs a start and an end, as in {_EXAMPLE}. If it is a note, put # before it."
    )


def _list_mark(mask: str) -> str:
    mark = _LIST_MARK.match(mask)
    return mark[0] if mark else ""


def _ms(time: re.Match[str]) -> int:
    if time["clock"]:
        parts = [float(part) for part in re.split("[:∶]", time["clock"])]
        if any(part >= 60 for part in parts[1:]):
            raise _Unreadable(f"{time[0]} is no time: minutes and seconds go up to 59.")
        hours, minutes, seconds = [0, *parts][-3:]
        seconds += float(f"0.{time['fraction'] or 0}")
    else:
        hours, minutes, seconds = (float(part or 0) for part in time.group("h", "m", "s"))
    return round(min((hours * 60 + minutes) * 60 + seconds, 1e9) * 1000)


def _cells(line: str, mask: str, start: int, end: int) -> list[str]:
    """The words between bars or tabs, without the punctuation that set them off from the times."""
    cells = (
        line[slice(*cell.span())] for cell in re.compile(r"[^|\t]+").finditer(mask, start, end)
    )
    loose = rf"^\s*(?:[{_DASHES}/]+(?:\s|$)|[:：,，;、]+)|(?:\s[{_DASHES}/@]+|[:：,，;]+)\s*$"
    return [bare for cell in cells if (bare := trimmed(re.sub(loose, "", cell)))]


def _title_and_artist(cells: list[str], *, typed: bool = False) -> tuple[str | None, str | None]:
    titles, artists = [], []
    for cell in cells:
        if label := _ARTIST_LABEL.match(cell.translate(_NARROW)):
            artists.append(cell[label.end() :])
        else:
            titles.append(cell)
    names = [*(titles or [""]), *artists]
    if len(names) > 2:
        raise _Unreadable(
            "it has more than a title and an artist. Delete the rest, or put the title in quotes."
        )
    title, artist, *_ = (_unwrapped(name) if typed else name for name in (*names, ""))
    return title or None, artist or None


def _unwrapped(name: str) -> str:
    if _QUOTED.fullmatch(name):
        return trimmed(name[1:-1].replace('""', '"'))
    if name[:1] + name[-1:] in _BRACKETS and name[-1] not in name[1:-1]:
        return name[1:-1].strip()
    return name
