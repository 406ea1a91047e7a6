"""Parse LRC, including its enhanced and word-timed dialects."""

import json
import re
from itertools import pairwise

from resources.lyric_files.characters import one_line, trimmed, unescaped
from resources.lyric_files.lyrics import LyricCue, LyricRow, ParsedFile, milliseconds
from resources.lyric_files.text_files import MAX_CUES, MAX_LINE_LENGTH, check_line_count

# Hours need a fraction after them, because [00:21:25] is mm:ss:xx.
_TIME = (
    r"(?:(\d{1,2}):(?=\d\d:\d\d[.,]))?(\d{1,4}) {0,2}[:：] {0,2}(\d{1,2})"
    r"(?: {0,2}[.:,] {0,2}(\d{1,6}))?"
)
_STAMP = re.compile(rf"\s*+[\[［] {{0,3}}(-)?{_TIME} {{0,3}}[\]］]")
_WORD_TIME = re.compile(rf"[\[<] {{0,3}}{_TIME} {{0,3}}[\]>]")
# NetEase's and QQ Music's word-timed files count milliseconds: [start,length]word(start,length).
_SPAN = re.compile(r"\[(\d{1,8}),(\d{1,8})\]")
_WORD_SPAN = re.compile(r"[(<]\d{1,8},\d{1,8}(?:,\d{1,8})?[)>]")
_BROKEN_STAMP = re.compile(r"[\[{]\s?\d\w{0,3}[:.;]\w|\d{1,3}:\d\d[.:]\d+\]")
_TAG = re.compile(r"\s*+\[ ?([A-Za-z#][\w-]{0,20}) ?[:：]([^\[\]]*+(?:\[[^\[\]]*+\][^\[\]]*+)*+)\]")
_KNOWN_TAG = re.compile(r"ti|ar|al|au|by|offset|length|re|ve|tool", re.IGNORECASE)
_OFFSET = re.compile(r"([+-]?) ?(\d{1,8})(?:\.\d*)? ?(?:ms)?")
# A romanisation and a translation. More unstamped rows than that are lines nobody timed.
_MAX_COMPANIONS = 2


def looks_like_lrc(rows: list[str]) -> bool:
    stamped = sum(bool(_STAMP.match(row, _after_tags(row)) or _SPAN.match(row)) for row in rows)
    return stamped >= 2 or (stamped == 1 and len(rows) - sum(map(is_tag, rows)) <= 3)


def is_tag(row: str) -> bool:
    tag = _TAG.fullmatch(row)
    return bool(tag and _KNOWN_TAG.fullmatch(tag[1]))


def read_tag(row: str, number: int, parsed: ParsedFile) -> None:
    """Take the title or artist from a tag, and set any other aside."""
    for tag in _TAG.finditer(row):
        key, value = tag[1].lower(), trimmed(unescaped(tag[2]))[:MAX_LINE_LENGTH]
        if key == "ti" and value and not parsed.title:
            parsed.title = value
        elif key == "ar" and value and not parsed.artist:
            parsed.artist = value
        else:
            parsed.set_aside(number, tag[0], "tag")


def parse_lrc(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    offset = 0
    stamp_count = 0
    # Each stamped row with the unstamped rows below it. The first holds those above any stamp.
    blocks: list[tuple[list[int], list[LyricRow]]] = [([], [])]
    for number, row in rows:
        position = _after_tags(row)
        for tag in _TAG.finditer(row, 0, position):
            if tag[1].lower() == "offset":
                offset = _offset(tag[2], number, parsed)
            else:
                read_tag(tag[0], number, parsed)
        starts, sung = _split_times(row[position:], number)
        stamp_count += len(starts)
        check_line_count(stamp_count, MAX_CUES)
        if starts:
            blocks.append((starts, [sung]))
        elif row.startswith(('{"t"', '{"c"')):
            parsed.set_aside(number, _json_text(row), "credit")
        elif _BROKEN_STAMP.match(row):
            parsed.set_aside_broken(number, row, "broken time stamp")
        elif sung.text:
            blocks[-1][1].append(sung)
    spacing = min((below[0] - above[0] for above, below in pairwise(rows)), default=1)
    _add_cues(blocks, offset, spacing, parsed)


def _after_tags(row: str) -> int:
    position = 0
    while tag := _TAG.match(row, position):
        position = tag.end()
    return position


def _offset(value: str, number: int, parsed: ParsedFile) -> int:
    if found := _OFFSET.fullmatch(value.strip().replace("\u2212", "-") or "0"):
        return int(found[1] + found[2])
    parsed.set_aside(number, f"[offset:{value}]", "offset that is not a number")
    parsed.warnings.append(f"The offset on line {number} is not a number and was not applied.")
    return 0


def _split_times(row: str, number: int) -> tuple[list[int], LyricRow]:
    """Split a row into start times and text. Leading stamps are repeats; later ones time words."""
    if span := _SPAN.match(row):
        text = trimmed(unescaped(_WORD_SPAN.sub("", row[span.end() :])))
        return [int(span[1])], LyricRow(number, text, int(span[1]) + int(span[2]))
    starts: list[int] = []
    position = 0
    while stamp := _STAMP.match(row, position):
        starts.append(0 if stamp[1] else milliseconds(*stamp.group(2, 3, 4, 5)))
        position = stamp.end()
    text, word_times = _WORD_TIME.subn("", row[position:])
    end_ms = None
    if word_times:
        closing = _WORD_TIME.fullmatch(row, max(position, row.rfind("["), row.rfind("<")))
        # Where words have square stamps too, a second stamp at the front is the first word's.
        if word_times > 1 and "<" not in row:
            starts = starts[:1]
        if closing and len(starts) == 1:
            end_ms = milliseconds(*closing.group(1, 2, 3, 4))
    return list(dict.fromkeys(starts)), LyricRow(number, trimmed(unescaped(text)), end_ms)


def _json_text(row: str) -> str:
    try:
        return one_line("".join(part["tx"] for part in json.loads(row)["c"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return row


def _add_cues(
    blocks: list[tuple[list[int], list[LyricRow]]], offset: int, spacing: int, parsed: ParsedFile
) -> None:
    for starts, rows in blocks:
        if not starts and len(rows) <= 3:
            for row in rows:
                parsed.set_aside(row.number, row.text, "heading above the first time stamp")
            continue
        timed = _rows_on_stamp(rows, spacing) if starts else 0
        together = tuple(_shifted(row, offset) for row in rows[:timed] if row.text)
        # A positive offset means earlier.
        parsed.cues.extend(LyricCue(max(0, start - offset), together) for start in starts)
        parsed.cues.extend(LyricCue(None, (row,)) for row in rows[timed:])


def _rows_on_stamp(rows: list[LyricRow], spacing: int) -> int:
    """Count the rows that share a stamp. `spacing` is 2 in a double-spaced file."""
    close = sum(row.number - rows[0].number <= index * spacing for index, row in enumerate(rows))
    return close if close <= 1 + _MAX_COMPANIONS else 1


def _shifted(row: LyricRow, offset: int) -> LyricRow:
    return row if row.end_ms is None else row._replace(end_ms=max(0, row.end_ms - offset))
