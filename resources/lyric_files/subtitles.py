"""Parse SRT, WebVTT, ASS and SSA.

A subtitle library is not used, because a broken event must be listed with its line number while the
rest of the file is kept.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from resources.lyric_files.characters import trimmed, unescaped
from resources.lyric_files.columns import with_gaps
from resources.lyric_files.lyrics import (
    Layer,
    LyricCue,
    LyricRow,
    ParsedFile,
    TimedPiece,
    milliseconds,
)
from resources.lyric_files.readings import ruby
from resources.lyric_files.text_files import MAX_CUES, MAX_LINE_LENGTH, MAX_ROWS, check_line_count
from resources.lyric_files.word_times import pieces_between
from resources.translation import N_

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
_WORD_TIME = re.compile(f"<{_TIME}>")
_VOICE = re.compile(r"<v(?:\.[^<>\s]*+)?\s([^<>]*+)>")
_RUBY_TEXT = re.compile(r"<rt(?:\.[^<>\s]*+)?>")
_RUBY_BOUNDARY = re.compile(r"(<ruby(?:\.[^<>\s]*+)?>|</rt>|</ruby>)")
_BREAK = re.compile(r"<br ?/?>|\\N", re.IGNORECASE)
# Rolling captions hold the finished row for 10 ms before they scroll it up.
_FLASH_MS = 20

Block = list[tuple[int, str]]
_USUAL_FIELDS = "layer,start,end,style,name,marginl,marginr,marginv,effect,text"
_ASS_TIME = re.compile(r"(\d{1,2}):(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,3}))?")
_OVERRIDE = re.compile(r"(?<!\\)\{([^{}]*+)\}")
_KARAOKE = re.compile(r"\\(?:k[fo]?|K)(\d{1,6})")
_DRAWING = re.compile(r"\\p(\d)")
_FURIGANA = re.compile(r"([^|｜]+)[|｜][<!]?([ぁ-ヿ]+)")
_TEMPLATED = re.compile(
    r"(?:(?P<source>Comment)|Dialogue):(?:[^,]*,){3}(?P<style>[^,]*),(?:[^,]*,){4}"
    r"(?(source)[Kk]araoke|fx),"
)
_PLACEHOLDER_TITLE = re.compile(r"<?untitled>?|default .* file|new subtitles", re.IGNORECASE)
_STYLE_LAYERS: tuple[tuple[Layer, re.Pattern[str]], ...] = (
    ("romanization", re.compile(r"roma(?:ji|ni[sz]|$)|pinyin|罗马|拼音")),
    ("translation", re.compile(r"translat|^(?:trans|tl|ts)$|翻译|翻譯|译文")),
    ("original", re.compile(r"^orig(?:inal)?\b|kanji|原文")),
)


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
                    parsed.set_aside(number, whole, N_("WebVTT header, note or style"))
            elif first.isdecimal() or parsed.cues:
                parsed.set_aside_broken(number, whole, N_("cue without times"))
            else:
                parsed.set_aside(number, whole, N_("heading above the first cue"))
        elif times := _TIMES.fullmatch(block[at][1]):
            start = milliseconds(*times.group(1, 2, 3, 4))
            sung = cue_rows(
                [(n, part) for n, row in block[at + 1 :] for part in _plain_rows(row, n, parsed)],
                milliseconds(*times.group(5, 6, 7, 8)),
                _timed_words(" ".join(row for _, row in block[at + 1 :]), start),
            )
            if not sung:
                parsed.set_aside(number, whole, N_("cue without text"))
            parsed.cues.append(LyricCue(start, sung))
        else:
            parsed.set_aside_broken(number, whole, N_("cue with broken times"))
    _remove_rolling_copies(parsed)


def _timed_words(text: str, start_ms: int) -> list[TimedPiece]:
    pieces = pieces_between(
        _WORD_TIME, text, lambda at: milliseconds(*at.group(1, 2, 3, 4)) - start_ms
    )
    return [piece._replace(text=_without_markup(_VOICE.sub("", piece.text))) for piece in pieces]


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
            parsed.set_aside(shown_again.number, shown_again.text, N_("copy in a rolling caption"))
            first = [row._replace(joiner=None) for row in rest[:1]]
            parsed.cues[index] = LyricCue(cue.start_ms, (*first, *rest[1:]))


def _is_flash(cue: LyricCue) -> bool:
    return 0 < (cue.rows[0].end_ms or 0) - (cue.start_ms or 0) <= _FLASH_MS


def cue_rows(
    texts: list[tuple[int, str]], end_ms: int | None, pieces: Sequence[TimedPiece] = ()
) -> tuple[LyricRow, ...]:
    """The rows of one cue, tied together so that those in one language stay one line."""
    check_line_count(len(texts), MAX_ROWS)
    kept = [(number, text, raw) for number, raw in texts if (text := trimmed(raw))]
    timed = tuple(pieces)
    return tuple(
        LyricRow(number, text, end_ms, "\n" if index else None, pieces=timed, gaps=with_gaps(raw))
        for index, (number, text, raw) in enumerate(kept)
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
            parsed.set_aside(number, singer, N_("singer mark"))
        row = _VOICE.sub("", row)
    return [_without_markup(part) for part in _BREAK.split(row)]


def _without_markup(text: str) -> str:
    if "<rt" in text:
        text = "".join(map(_with_ruby, _RUBY_BOUNDARY.split(text)))
    return unescaped(_TAG.sub("", text))


def _with_ruby(part: str) -> str:
    base, *reading = _RUBY_TEXT.split(part, 1)
    return ruby(base, reading[0]) if reading and _TAG.sub("", base).strip() else base


def looks_like_ass(rows: list[str]) -> bool:
    return any(
        row[:14].lower() == "[script info]" or re.match(r"Dialogue: ?[\w=]+,\d+:", row)
        for row in rows
    )


def parse_ass(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    names = _USUAL_FIELDS.split(",")
    section = "[events]"
    seen: set[tuple[int, str, tuple[str, ...]]] = set()
    check_line_count(sum(row.startswith("Dialogue") for _, row in rows), MAX_CUES)
    for number, row in _undo_karaoke_templates(rows, parsed):
        key, _, value = row.partition(":")
        key, value = key.strip().lower(), value.strip()
        if row.startswith("[") and row.endswith("]"):
            section = row.lower()
        elif key == "title" and section == "[script info]":
            title = trimmed(value[:MAX_LINE_LENGTH])
            parsed.title = title if title and not _PLACEHOLDER_TITLE.fullmatch(title) else None
        elif key == "format" and section == "[events]":
            declared = [name.strip() for name in value.lower().split(",", 20)]
            # A damaged Format row need not cost the song: nearly every file has the usual order.
            names = declared if {"start", "end", "text"} <= set(declared) else names
        elif key == "dialogue":
            fields = dict(zip(names, value.split(",", len(names) - 1), strict=False))
            cue = _event(fields, number)
            if cue is None:
                parsed.set_aside_broken(number, row, N_("broken event"))
                continue
            look = (cue.start_ms or 0, fields.get("style", ""), tuple(r.text for r in cue.rows))
            if not cue.rows:
                parsed.set_aside(number, row, N_("drawing or event without text"))
            elif look in seen and ("\\" in fields["text"] or fields.get("layer", "0") != "0"):
                parsed.set_aside(number, row, N_("copy drawn for an effect"))
            else:
                seen.add(look)
                parsed.cues.append(cue)
        elif section == "[events]":
            parsed.set_aside(number, row, N_("comment or other event"))


def _undo_karaoke_templates(
    rows: list[tuple[int, str]], parsed: ParsedFile
) -> list[tuple[int, str]]:
    """Restore the lines that Aegisub's karaoke templater commented out, and drop its effects."""
    events = [_TEMPLATED.match(row) for _, row in rows]
    styles = {event["style"] for event in events if event and event["source"]}
    kept, drawn = [], []
    for (number, row), event in zip(rows, events, strict=True):
        if event and event["source"]:
            kept.append((number, "Dialogue" + row.removeprefix("Comment")))
        elif event and event["style"].removesuffix("-furigana") in styles:
            drawn.append((number, row))
        else:
            kept.append((number, row))
    if drawn:
        # There are often thousands, which would bury the rest of the list.
        why = N_("first of {n} events drawn by a karaoke template")
        parsed.set_aside(*drawn[0], why.format(n=f"{len(drawn):,}"))
    return kept


def _event(fields: dict[str, str], number: int) -> LyricCue | None:
    start = _ASS_TIME.fullmatch(fields.get("start", "").strip())
    end = _ASS_TIME.fullmatch(fields.get("end", "").strip())
    if not (start and end and "text" in fields):
        return None
    texts = [(number, text) for text in _event_text(fields["text"]).split("\n")]
    rows = cue_rows(texts, milliseconds(*end.group(1, 2, 3, 4)), _syllables(fields["text"]))
    style = fields.get("style", "").strip().lower()
    layer = next((layer for layer, name in _STYLE_LAYERS if name.search(style)), None)
    marked = tuple(row._replace(layer=layer) for row in rows)
    return LyricCue(milliseconds(*start.group(1, 2, 3, 4)), marked)


def _syllables(text: str) -> list[TimedPiece]:
    """Return the pieces that karaoke tags time. Each tag gives a length in centiseconds."""
    pieces: list[TimedPiece] = []
    for index, part in enumerate(_OVERRIDE.split(text)):
        if index % 2:
            for length in _KARAOKE.findall(part):
                start = (pieces[-1].end_ms or 0) if pieces else 0
                pieces.append(TimedPiece("", start, start + 10 * int(length)))
        elif pieces:
            pieces[-1] = pieces[-1]._replace(text=pieces[-1].text + _event_text(part))
    return pieces


def _event_text(text: str) -> str:
    """The words of an event, without override tags and vector drawings."""
    is_karaoke = "\\k" in text.lower()
    is_drawing = False
    words = []
    for index, part in enumerate(_OVERRIDE.split(text)):
        if index % 2:
            if scales := _DRAWING.findall(part):
                is_drawing = scales[-1] != "0"
        elif not is_drawing:
            furigana = _FURIGANA.fullmatch(part) if is_karaoke else None
            words.append(ruby(furigana[1], furigana[2]) if furigana else part)
    text = "".join(words)
    for code, meaning in (("N", "\n"), ("n", " "), ("h", " "), ("{", "{"), ("}", "}")):
        text = text.replace("\\" + code, meaning)
    return text
