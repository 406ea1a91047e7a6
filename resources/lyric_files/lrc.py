"""Parse LRC, including its dialects: enhanced LRC, LRCX, and the text of QRC, KRC and YRC."""

import base64
import json
import re
from itertools import pairwise

from resources.lyric_files.characters import one_line, trimmed, unescaped
from resources.lyric_files.columns import with_gaps
from resources.lyric_files.lyrics import (
    Layer,
    LyricCue,
    LyricRow,
    ParsedFile,
    TimedPiece,
    milliseconds,
)
from resources.lyric_files.readings import ruby, without_ruby
from resources.lyric_files.text_files import MAX_CUES, MAX_LINE_LENGTH, check_line_count
from resources.lyric_files.word_times import pieces_between
from resources.translation import N_

# Hours need a fraction after them, because [00:21:25] is mm:ss:xx.
_TIME = (
    r"(?:(\d{1,2}):(?=\d\d:\d\d[.,]))?(\d{1,4}) {0,2}[:：] {0,2}(\d{1,2})"
    r"(?: {0,2}[.:,] {0,2}(\d{1,6}))?"
)
_STAMP = re.compile(rf"\s*+[\[［] {{0,3}}(-)?{_TIME} {{0,3}}[\]］]")
_WORD_TIME = re.compile(rf"[\[<] {{0,3}}{_TIME} {{0,3}}[\]>]")
# NetEase's and QQ Music's word-timed files count milliseconds: [start,length]word(start,length).
_SPAN = re.compile(r"\[(\d{1,8}),(\d{1,8})\]")
_WORD_SPAN = re.compile(r"[(<](\d{1,8}),(\d{1,8})(?:,\d{1,8})?[)>]")
_BACKGROUND = re.compile(r"\[bg:((?:[^\[\]]|\[[\d:.]{4,12}\])*+)\]", re.IGNORECASE)
# LRCX repeats a line's stamp for its translation, word times, furigana and romaji.
_ATTACHMENT = re.compile(r"\[(tr|tt|fu|ro)(?::[\w-]{0,20})?\] ?")
_LRCX_TIME = re.compile(r"<(\d{1,8}),(\d{1,4})>")
_LRCX_RANGE = re.compile(r"<([^<>,]{1,60}),(\d{1,4}),(\d{1,4})>")
_KRC_LAYERS: dict[int, Layer] = {0: "romanization", 1: "translation"}
_BROKEN_STAMP = re.compile(r"[\[{]\s?\d\w{0,3}[:.;]\w|\d{1,3}:\d\d[.:]\d+\]")
_TAG = re.compile(r"\s*+\[ ?([A-Za-z#][\w-]{0,20}) ?[:：]([^\[\]]*+(?:\[[^\[\]]*+\][^\[\]]*+)*+)\]")
_KNOWN_TAG = re.compile(r"ti|ar|al|au|by|offset|length|re|ve|tool", re.IGNORECASE)
_OFFSET = re.compile(r"([+-]?) ?(\d{1,8})(?:\.\d*)? ?(?:ms)?")
# A romanisation and a translation. More unstamped rows than that are lines nobody timed.
_MAX_COMPANIONS = 2

# A stamped row's start times, and that row with the unstamped rows below it.
_Block = tuple[list[int], list[LyricRow]]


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
            parsed.set_aside(number, tag[0], N_("tag"))


def parse_lrc(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    offset = 0
    stamp_count = 0
    # The first holds the rows above any stamp.
    blocks: list[_Block] = [([], [])]
    krc_layers: list[tuple[Layer, list[str]]] = []
    for number, row in rows:
        if not (row := _without_background(row, number, parsed)):
            continue
        position = _after_tags(row)
        for tag in _TAG.finditer(row, 0, position):
            if tag[1].lower() == "offset":
                offset = _offset(tag[2], number, parsed)
            elif tag[1] == "language" and (layers := _krc_layers(tag[2])):
                krc_layers = layers
            else:
                read_tag(tag[0], number, parsed)
        starts, sung = _split_times(row[position:], number)
        stamp_count += len(starts)
        check_line_count(stamp_count, MAX_CUES)
        if starts and (attachment := _ATTACHMENT.match(sung.text)):
            _attach(
                attachment[1], sung._replace(text=sung.text[attachment.end() :]), starts, blocks
            )
        elif starts:
            blocks.append((starts, [sung]))
        elif row.startswith(('{"t"', '{"c"')):
            parsed.set_aside(number, _json_text(row), N_("credit"))
        elif _BROKEN_STAMP.match(row):
            parsed.set_aside_broken(number, row, N_("broken time stamp"))
        elif sung.text:
            blocks[-1][1].append(sung)
    spacing = min((below[0] - above[0] for above, below in pairwise(rows)), default=1)
    _add_krc_layers(krc_layers, blocks, parsed)
    _add_cues(blocks, offset, spacing, parsed)


def _without_background(row: str, number: int, parsed: ParsedFile) -> str:
    """Set `[bg: …]` aside. Return "" if the row has no other words, so that it is no pause."""
    rest, count = _BACKGROUND.subn("", row)
    if not count:
        return row
    for words in _BACKGROUND.findall(row):
        parsed.set_aside(number, trimmed(_WORD_TIME.sub("", words)), N_("background vocal"))
    return rest.strip() if _WORD_TIME.sub("", rest).strip() else ""


def _attach(kind: str, row: LyricRow, starts: list[int], blocks: list[_Block]) -> None:
    """Add an LRCX attachment to the line that has its stamp."""
    if kind in ("tr", "ro"):
        layer: Layer = "translation" if kind == "tr" else "romanization"
        text = " ".join(part[0] for part in _LRCX_RANGE.findall(row.text)) or row.text
        blocks.append((starts, [LyricRow(row.number, text, layer=layer)]))
        return
    near = (rows for its, rows in blocks[-5:] if its == starts and not rows[0].layer)
    if not (rows := next(near, None)):
        return
    text = without_ruby(rows[0].text)
    if kind == "tt":
        marks = [(int(ms), int(index)) for ms, index in _LRCX_TIME.findall(row.text)]
        pairs = pairwise([*marks, (None, None)])
        pieces = tuple(TimedPiece(text[i:j], start or 0, end) for (start, i), (end, j) in pairs)
        rows[0] = rows[0]._replace(pieces=pieces)
        return
    limit = len(text)
    for reading, start, end in reversed(_LRCX_RANGE.findall(row.text)):
        if (first := int(start)) < (last := int(end)) <= limit:
            text, limit = text[:first] + ruby(text[first:last], reading) + text[last:], first
    rows[0] = rows[0]._replace(text=text)


def _krc_layers(tag: str) -> list[tuple[Layer, list[str]]]:
    """Decode KRC's `language` tag, which has a translation or romanisation of each timed row."""
    try:
        parts = json.loads(base64.b64decode(tag + "=="))["content"]
        return [
            (
                _KRC_LAYERS[part["type"]],
                [trimmed(one_line(" ".join(words))) for words in part["lyricContent"]],
            )
            for part in parts
        ]
    except (ValueError, KeyError, TypeError, RecursionError):
        return []


def _add_krc_layers(
    layers: list[tuple[Layer, list[str]]], blocks: list[_Block], parsed: ParsedFile
) -> None:
    timed = blocks[1:]
    for layer, texts in layers:
        if len(texts) != len(timed):
            parsed.warnings.append(
                N_(
                    "The {layer} in the `language` tag has {n} lines and the file has "
                    "{sung}, so it was not used."
                ).format(layer=layer, n=len(texts), sung=len(timed))
            )
            continue
        for (_, rows), text in zip(timed, texts, strict=True):
            if text:
                rows.insert(1, LyricRow(rows[0].number, text, layer=layer))


def _after_tags(row: str) -> int:
    position = 0
    while tag := _TAG.match(row, position):
        position = tag.end()
    return position


def _offset(value: str, number: int, parsed: ParsedFile) -> int:
    if found := _OFFSET.fullmatch(value.strip().replace("\u2212", "-") or "0"):
        return int(found[1] + found[2])
    parsed.set_aside(number, f"[offset:{value}]", N_("offset that is not a number"))
    parsed.warnings.append(
        N_("The offset on line {n} is not a number and was not applied.").format(n=number)
    )
    return 0


def _split_times(row: str, number: int) -> tuple[list[int], LyricRow]:
    """Split a row into start times and text. Leading stamps are repeats; later ones time words."""
    if span := _SPAN.match(row):
        start, words = int(span[1]), row[span.end() :]
        sung = _row(number, _WORD_SPAN.sub("", words), start + int(span[2]))
        return [start], sung._replace(pieces=_spanned_words(words, start))
    starts: list[int] = []
    position = 0
    while stamp := _STAMP.match(row, position):
        starts.append(0 if stamp[1] else milliseconds(*stamp.group(2, 3, 4, 5)))
        position = stamp.end()
    text, word_times = _WORD_TIME.subn("", row[position:])
    end_ms = None
    pieces: tuple[TimedPiece, ...] = ()
    if word_times:
        closing = _WORD_TIME.fullmatch(row, max(position, row.rfind("["), row.rfind("<")))
        # Where words have square stamps too, a second stamp at the front is the first word's.
        if word_times > 1 and "<" not in row:
            starts = starts[:1]
        if closing and len(starts) == 1:
            end_ms = milliseconds(*closing.group(1, 2, 3, 4))
        first = min(starts, default=0)
        words = unescaped(row[position:])
        pieces = pieces_between(
            _WORD_TIME, words, lambda at: milliseconds(*at.group(1, 2, 3, 4)) - first
        )
    return list(dict.fromkeys(starts)), _row(number, text, end_ms)._replace(pieces=pieces)


def _row(number: int, raw: str, end_ms: int | None) -> LyricRow:
    text = unescaped(raw)
    return LyricRow(number, trimmed(text), end_ms, gaps=with_gaps(text))


def _spanned_words(text: str, start_ms: int) -> tuple[TimedPiece, ...]:
    """Read words with (start,length): after each word in QRC, and before it in KRC and YRC."""
    parts = _WORD_SPAN.split(text)
    words = parts[::3] if parts[0].strip() else parts[3::3]
    # KRC, with its angle brackets, counts from the start of the line.
    first = _WORD_SPAN.search(text)
    is_krc = first is not None and first[0].startswith("<")
    return tuple(
        TimedPiece(unescaped(word), int(at), int(at) + int(length)).shifted(
            0 if is_krc else -start_ms
        )
        for word, at, length in zip(words, parts[1::3], parts[2::3], strict=False)
    )


def _json_text(row: str) -> str:
    try:
        return one_line("".join(part["tx"] for part in json.loads(row)["c"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return row


def _add_cues(blocks: list[_Block], offset: int, spacing: int, parsed: ParsedFile) -> None:
    for starts, rows in blocks:
        if not starts and len(rows) <= 3:
            for row in rows:
                parsed.set_aside(row.number, row.text, N_("heading above the first time stamp"))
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
