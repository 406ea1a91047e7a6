"""Parse ASS and SSA scripts.

A subtitle library is not used, because a broken event must be listed with its line number while the
rest of the file is kept.
"""

import re

from resources.lyric_files.characters import trimmed
from resources.lyric_files.limits import MAX_CUES, MAX_LINE_LENGTH, check_line_count
from resources.lyric_files.parsed import Layer, LyricCue, ParsedFile, milliseconds
from resources.lyric_files.readings import ruby
from resources.lyric_files.subtitles import cue_rows

_USUAL_FIELDS = "layer,start,end,style,name,marginl,marginr,marginv,effect,text"
_TIME = re.compile(r"(\d{1,2}):(\d{1,2}):(\d{1,2})(?:[.,:](\d{1,3}))?")
_OVERRIDE = re.compile(r"(?<!\\)\{([^{}]*+)\}")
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
                parsed.set_aside_broken(number, row, "broken event")
                continue
            look = (cue.start_ms or 0, fields.get("style", ""), tuple(r.text for r in cue.rows))
            if not cue.rows:
                parsed.set_aside(number, row, "drawing or event without text")
            elif look in seen and ("\\" in fields["text"] or fields.get("layer", "0") != "0"):
                parsed.set_aside(number, row, "copy drawn for an effect")
            else:
                seen.add(look)
                parsed.cues.append(cue)
        elif section == "[events]":
            parsed.set_aside(number, row, "comment or other event")


def _undo_karaoke_templates(
    rows: list[tuple[int, str]], parsed: ParsedFile
) -> list[tuple[int, str]]:
    """Restore the source lines that Aegisub's karaoke templater commented out, and drop its
    effects.
    """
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
        parsed.set_aside(*drawn[0], f"first of {len(drawn):,} events drawn by a karaoke template")
    return kept


def _event(fields: dict[str, str], number: int) -> LyricCue | None:
    start = _TIME.fullmatch(fields.get("start", "").strip())
    end = _TIME.fullmatch(fields.get("end", "").strip())
    if not (start and end and "text" in fields):
        return None
    texts = [(number, text) for text in _plain(fields["text"]).split("\n")]
    rows = cue_rows(texts, milliseconds(*end.group(1, 2, 3, 4)))
    style = fields.get("style", "").strip().lower()
    layer = next((layer for layer, name in _STYLE_LAYERS if name.search(style)), None)
    return LyricCue(
        milliseconds(*start.group(1, 2, 3, 4)), tuple(row._replace(layer=layer) for row in rows)
    )


def _plain(text: str) -> str:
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
