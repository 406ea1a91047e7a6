"""Lyrics without times, as pasted from a page, with their sections repeated where marked."""

import re
from dataclasses import dataclass, field

from resources.lyric_files.characters import trimmed
from resources.lyric_files.draft import Cue, Draft, Row
from resources.lyric_files.limits import MAX_CUES, check_line_count, check_line_length
from resources.lyric_files.lrc import is_tag, read_tag
from resources.lyric_files.marks import is_section_header, split_repeat

_REPEAT_WORD = re.compile(r"\brepeat\b|\(|\)|\[|\]|:.*|[【】（）]")


@dataclass
class _Stanza:
    header: str = ""
    times_sung: int = 1
    rows: list[Row] = field(default_factory=list)


def parse_plain_text(rows: list[tuple[int, str]], draft: Draft) -> None:
    check_line_count(len(rows), MAX_CUES)
    sections: dict[str, list[Row]] = {}
    for stanza in _stanzas(rows, draft):
        name = _REPEAT_WORD.sub("", stanza.header.lower()).strip()
        # A header with nothing below it stands for the section of that name.
        sung = stanza.rows or sections.get(name, [])
        if name:
            sections[name] = sung
        check_line_count(len(draft.cues) + len(sung) * stanza.times_sung, MAX_CUES)
        if sung:
            draft.cues.extend([Cue(None, (row,)) for row in sung] * stanza.times_sung)


def _stanzas(rows: list[tuple[int, str]], draft: Draft) -> list[_Stanza]:
    stanzas = [_Stanza()]
    for number, raw in rows:
        text = trimmed(raw)
        check_line_length(text, number)
        current = stanzas[-1]
        words, times = split_repeat(text)
        if is_tag(text):
            read_tag(text, number, draft)
        elif not words:
            draft.set_aside(number, text, "repeat mark")
            current.times_sung = times
            if current.rows:
                stanzas.append(_Stanza())
        elif is_section_header(words):
            draft.set_aside(number, text, "section header")
            stanzas.append(_Stanza(words, times))
            if "repeat" in words.lower():
                stanzas.append(_Stanza())
        elif current.rows and number > current.rows[-1].number + 1:
            stanzas.append(_Stanza(rows=[Row(number, text)]))
        else:
            current.rows.append(Row(number, text))
    return stanzas
