"""One line of a set list, typed by hand or saved from a spreadsheet."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from pipelines.stream_clips.set_list.times import (
    DASHES,
    LIST_MARK,
    NARROW,
    TIME,
    Unreadable,
    milliseconds,
    start_and_end,
)
from resources.lyric_files.characters import trimmed

_LONGEST_LINE = 2_000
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


class Row(NamedTuple):
    start_ms: int
    end_ms: int
    title: str | None
    artist: str | None


def is_comment(line: str) -> bool:
    # A spreadsheet puts quotes around a comment that has a comma in it.
    start = re.sub(r'^"(?=# )', "", line.translate(NARROW).lstrip())
    if re.match(r"#\d+(?![\d:])", start) and TIME.search(start):
        raise Unreadable(
            "# may start a comment or a number here. "
            "Take it away to keep the song, or put a space after it to skip the line."
        )
    # "#" also heads a table's column of numbers.
    return start.startswith("#") and not column_names(line)


def column_names(line: str) -> list[str | None]:
    """What each column holds, if this is the head of a table."""
    names = [
        next((name for name, words in _COLUMNS.items() if re.fullmatch(words, cell, re.I)), None)
        for cell in (part.strip(' "') for part in re.split(r"[\t,;|]", line))
    ]
    return names if {"start", "end"} <= set(names) else []


def read_row(line: str, columns: Sequence[str | None]) -> Row:
    if len(line) > _LONGEST_LINE:
        raise Unreadable(f"it is over {_LONGEST_LINE:,} characters. Put one song on a line.")
    for delimiter in "\t,;|":
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        # Bars also part the title from the artist in a typed line, where nothing else is a cell.
        if (delimiter != "|" or columns) and (row := _table_row(cells, columns)):
            return row
        # A typed line that went through a spreadsheet is one cell, perhaps in quotes.
        if delimiter != "|" and len(filled := [cell for cell in cells if cell.strip()]) == 1:
            line = filled[0] if len(cells) > 1 or line.strip().endswith('sure)"') else line
    return _typed_row(line)


def _table_row(cells: list[str], columns: Sequence[str | None]) -> Row | None:
    """A row from a spreadsheet, where each time has a cell to itself."""
    cells = [trimmed(cell) for cell in cells]
    times = [TIME.fullmatch(cell.translate(NARROW)) for cell in cells]
    if columns:
        at = {name: index for index, name in enumerate(columns[: len(cells)]) if name}
        start, end = (times[at[name]] if name in at else None for name in ("start", "end"))
        if start and end and ("title" in columns or all(columns)):
            title, artist = (cells[at[name]] if name in at else "" for name in ("title", "artist"))
            return Row(milliseconds(start), milliseconds(end), title or None, artist or None)
    found = [(index, time) for index, time in enumerate(times) if time]
    if len(found) < 2 or any(cells[found[0][0] + 1 : found[1][0]]):
        return None
    (first, start), (second, end) = found[:2]
    before, after = (
        [cell for cell in part if cell] for part in (cells[:first], cells[second + 1 :])
    )
    if before and (LIST_MARK.fullmatch(before[0]) or before[0].isdecimal()):
        del before[0]
    names = before + after
    for _, time in found[2:]:
        if (
            abs(milliseconds(end) - milliseconds(start) - milliseconds(time)) <= 1000
            and time[0] in names
        ):
            names.remove(time[0])  # A column of lengths.
    if len(names) > 1 and _SHARE.fullmatch(names[-1]):
        del names[-1]
    return Row(milliseconds(start), milliseconds(end), *_title_and_artist(names))


def _typed_row(line: str) -> Row:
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
            raise Unreadable(
                f'{before[0]} may be a title or a number. Write "{before[0]}" or {before[0]}.'
            )
        del before[0]
    if before and after and not re.match(r"[\s\])】]*[|\t]", mask[right:]):
        raise Unreadable("there are words on both sides of the times. Keep the title on one side.")
    return Row(
        milliseconds(start), milliseconds(end), *_title_and_artist(before + after, typed=True)
    )


def _cells(line: str, mask: str, start: int, end: int) -> list[str]:
    """The words between bars or tabs, without the punctuation that set them off from the times."""
    cells = (
        line[slice(*cell.span())] for cell in re.compile(r"[^|\t]+").finditer(mask, start, end)
    )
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
        raise Unreadable(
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
