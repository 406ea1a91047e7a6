"""Set aside every row, or part of a row, that is not sung."""

import re
from collections.abc import Iterator
from itertools import groupby

from resources.lyric_files.credits import is_credit, is_labelled, is_notice, title_and_artist
from resources.lyric_files.limits import MAX_ROWS, check_line_count, check_line_length
from resources.lyric_files.marks import is_section_header, is_sound, leading_mark, split_repeat
from resources.lyric_files.parsed import LyricCue, LyricRow, ParsedFile
from resources.lyric_files.readings import without_ruby

_FILLER = re.compile(r"[\s♪♫♬♩🎵🎶*·•・.…_=~～/—–#-]+|[-=*_]{3,}[^-=*_]{1,60}[-=*_]{3,}")
_NOTES = "♪♫♬♩ "


def filter_rows(parsed: ParsedFile) -> None:
    """Leave only sung words in the draft's cues. A cue that loses them all becomes a pause."""
    check_line_count(sum(len(cue.rows) for cue in parsed.cues), MAX_ROWS)
    # A row with several stamps is in several cues, and is judged once.
    verdicts: dict[LyricRow, LyricRow | None] = {}
    for row in _unknown_roles(parsed.cues):
        parsed.set_aside(row.number, without_ruby(row.text), "credit")
        verdicts[row] = None
    has_begun = False
    for index, cue in enumerate(parsed.cues):
        kept: list[LyricRow] = []
        for row in cue.rows:
            if row not in verdicts:
                is_heading = not has_begun and _is_heading(row.text, cue, parsed)
                if is_heading:
                    parsed.set_aside(row.number, without_ruby(row.text), "title and artist")
                verdicts[row] = None if is_heading else _sung_part(row, parsed)
            if sung := verdicts[row]:
                kept.append(sung if kept or not sung.joiner else sung._replace(joiner=None))
                has_begun = True
        parsed.cues[index] = LyricCue(cue.start_ms, tuple(kept))


def _unknown_roles(cues: list[LyricCue]) -> Iterator[LyricRow]:
    """Yield the `label: name` rows between two known credits, which are credits too."""
    rows = (row for cue in cues for row in cue.rows)
    for labelled, run in groupby(rows, key=lambda row: is_labelled(row.text)):
        if labelled:
            block = list(run)
            known = [index for index, row in enumerate(block) if is_credit(row.text)] or [0]
            yield from (row for row in block[known[0] : known[-1]] if not is_credit(row.text))


def _is_heading(text: str, cue: LyricCue, parsed: ParsedFile) -> bool:
    """Whether the row is a "Title - Artist" heading. The title alone is often a sung line."""
    has_dash = " - " in text or (parsed.title and parsed.artist and "-" in text)
    if not has_dash or len(text) > 300:
        return False
    names = [name.casefold() for name in (parsed.title, parsed.artist) if name]
    if names and all(name in text.casefold() for name in names):
        return len(names) == 2 or (cue.start_ms or 0) < 1000
    # With no tags to compare, it takes credits straight below to show that this is a heading.
    below = [row for other in parsed.cues[1:2] for row in other.rows]
    return cue is parsed.cues[0] and any(is_credit(row.text) for row in below)


def _sung_part(row: LyricRow, parsed: ParsedFile) -> LyricRow | None:
    shown = without_ruby(row.text)
    check_line_length(shown, row.number)
    # Subtitles put notes around whatever is sung.
    text, times = split_repeat(row.text.strip(_NOTES) if row.end_ms is not None else row.text)
    if reason := _why_not_sung(without_ruby(text)):
        parsed.set_aside(row.number, shown, reason)
        if reason == "credit":
            title, artist = title_and_artist(shown)
            parsed.title, parsed.artist = parsed.title or title, parsed.artist or artist
        return None
    if mark := leading_mark(text):
        parsed.set_aside(row.number, without_ruby(mark[0]), mark[1])
        text = text[len(mark[0]) :].lstrip()
    if not without_ruby(text).strip():
        return None
    return row if text == row.text else row._replace(text=text, times_sung=times)


def _why_not_sung(text: str) -> str | None:
    if not text or _FILLER.fullmatch(text):
        return "no words"
    if is_section_header(text):
        return "section header"
    if is_sound(text):
        return "description of a sound"
    if is_credit(text):
        return "credit"
    if is_notice(text):
        return "notice"
    return None
