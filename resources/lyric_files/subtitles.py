"""Parse SRT and WebVTT, which are both blocks of text under a row of times."""

import re
from collections.abc import Iterator
from itertools import pairwise

from resources.lyric_files.characters import trimmed, unescaped
from resources.lyric_files.limits import MAX_ROWS, check_line_count
from resources.lyric_files.parsed import LyricCue, LyricRow, ParsedFile, milliseconds
from resources.lyric_files.readings import ruby

_TIME = r"(?:(?:(\d{1,3}):)?(\d{1,3}):)?(\d{1,2})(?:[.,:](\d{1,3}))?"
_ARROW = r"(?:[-–—]{1,3} ?>|→)"
_TIMES = re.compile(rf"{_TIME}\s*+{_ARROW}\s*+{_TIME}(?:\s.*)?")
_MEANT_AS_TIMES = re.compile(
    rf"-?\d+[:.]\d\S{{0,40}} {{0,9}}{_ARROW}|--> ?\d+:\d|.{{0,40}}--> \d+:\d"
)
_VTT_BLOCK = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
# Only the tags that these formats have: "<3" and "<script>" are somebody's words.
_TAG = re.compile(
    r"</?(?:[ibusc]|font|span|lang|v|ruby|rt|rb|em|strong)(?:\.[^<>\s]*+)?>"
    r"|<(?:font|span|lang)\s[^<>]*+>|<[\d:.]{5,12}>|\{\\[^{}]*+\}|<rp>[^<>]*+</rp>",
    re.IGNORECASE,
)
_VOICE = re.compile(r"<v(?:\.[^<>\s]*+)?\s([^<>]*+)>")
_RUBY_TEXT = re.compile(r"<rt(?:\.[^<>\s]*+)?>")
_RUBY_BOUNDARY = re.compile(r"(<ruby(?:\.[^<>\s]*+)?>|</rt>|</ruby>)")
_BREAK = re.compile(r"<br ?/?>|\\N", re.IGNORECASE)
# Rolling captions hold the finished row for 10 ms before they scroll it up.
_FLASH_MS = 20

Block = list[tuple[int, str]]


def looks_like_subtitles(rows: list[str]) -> bool:
    return any(":" in row[:8] and _TIMES.fullmatch(row) for row in rows)


def parse_subtitles(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    is_vtt = rows[0][1].startswith("WEBVTT")
    for block in _blocks(rows, is_vtt):
        number, first = block[0]
        whole = "\n".join(row for _, row in block)
        at = next((i for i, (_, row) in enumerate(block[:2]) if _is_times(row)), None)
        if at is None:
            if is_vtt and _VTT_BLOCK.match(first):
                if whole != "WEBVTT":
                    parsed.set_aside(number, whole, "WebVTT header, note or style")
            elif first.isdecimal() or parsed.cues:
                parsed.set_aside_broken(number, whole, "cue without times")
            else:
                parsed.set_aside(number, whole, "heading above the first cue")
        elif times := _TIMES.fullmatch(block[at][1]):
            start = milliseconds(*times.group(1, 2, 3, 4))
            sung = cue_rows(
                [(n, part) for n, row in block[at + 1 :] for part in _plain_rows(row, n, parsed)],
                milliseconds(*times.group(5, 6, 7, 8)),
            )
            if not sung:
                parsed.set_aside(number, whole, "cue without text")
            parsed.cues.append(LyricCue(start, sung))
        else:
            parsed.set_aside_broken(number, whole, "cue with broken times")
    _remove_rolling_copies(parsed)


def _remove_rolling_copies(parsed: ParsedFile) -> None:
    """Remove the repeated rows of rolling captions, such as YouTube's automatic ones."""
    carried = [
        (index, cue)
        for index, (before, cue) in enumerate(pairwise(parsed.cues), 1)
        if before.rows and cue.rows and before.rows[-1].text == cue.rows[0].text
    ]
    if not any(_is_flash(cue) for _, cue in carried):
        return
    for index, cue in carried:
        shown_again, *rest = cue.rows
        if rest or _is_flash(cue):
            parsed.set_aside(shown_again.number, shown_again.text, "copy in a rolling caption")
            first = [row._replace(joiner=None) for row in rest[:1]]
            parsed.cues[index] = LyricCue(cue.start_ms, (*first, *rest[1:]))


def _is_flash(cue: LyricCue) -> bool:
    return 0 < (cue.rows[0].end_ms or 0) - (cue.start_ms or 0) <= _FLASH_MS


def cue_rows(texts: list[tuple[int, str]], end_ms: int) -> tuple[LyricRow, ...]:
    """The rows of one cue, tied together so that those in one language stay one line."""
    check_line_count(len(texts), MAX_ROWS)
    kept = [(number, text) for number, raw in texts if (text := trimmed(raw))]
    return tuple(
        LyricRow(number, text, end_ms, "\n" if index else None)
        for index, (number, text) in enumerate(kept)
    )


def _is_times(row: str) -> bool:
    head = row[:60]
    return (">" in head or "→" in head) and bool(_MEANT_AS_TIMES.match(head))


def _blocks(rows: Block, is_vtt: bool) -> Iterator[Block]:
    """Split the rows into cues at their times. Blank rows are often missing or doubled."""
    is_times = [_is_times(row) for _, row in rows] + [False]
    block: Block = []
    has_times = False
    for index, (number, row) in enumerate(rows):
        after_gap = bool(block) and number > block[-1][0] + 1
        awaits_text = has_times and is_times[index - 1]
        if is_times[index]:
            starts = has_times or len(block) > 1 or bool(block and _VTT_BLOCK.match(block[0][1]))
        elif is_vtt and after_gap and _VTT_BLOCK.match(row):
            starts = True
        elif is_times[index + 1]:
            is_tight = rows[index + 1][0] == number + 1
            # A number straight below the times and above a gap is sung: "1999".
            is_counter = row.isdecimal() and (after_gap or (is_tight and not awaits_text))
            starts = is_counter or (is_vtt and after_gap and is_tight)
        else:
            starts = after_gap and row.isdecimal() and not awaits_text
        if starts and block:
            yield block
            block, has_times = [], False
        block.append((number, row))
        has_times = has_times or is_times[index]
    yield block


def _plain_rows(row: str, number: int, parsed: ParsedFile) -> list[str]:
    if "<v" in row:
        for singer in _VOICE.findall(row):
            parsed.set_aside(number, singer, "singer mark")
        row = _VOICE.sub("", row)
    return [_without_markup(part) for part in _BREAK.split(row)]


def _without_markup(text: str) -> str:
    if "<rt" in text:
        text = "".join(map(_with_ruby, _RUBY_BOUNDARY.split(text)))
    return unescaped(_TAG.sub("", text))


def _with_ruby(part: str) -> str:
    base, *reading = _RUBY_TEXT.split(part, 1)
    return ruby(base, reading[0]) if reading and _TAG.sub("", base).strip() else base
