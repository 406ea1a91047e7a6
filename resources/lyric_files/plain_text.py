"""Parse untimed lyrics, as pasted from a web page, and expand their marked repeats."""

import re
from dataclasses import dataclass, field

from resources.lyric_files.characters import trimmed
from resources.lyric_files.filtering import is_credit, is_notice, is_section_header, split_repeat
from resources.lyric_files.lrc import is_tag, read_tag
from resources.lyric_files.lyrics import LyricCue, LyricRow, ParsedFile
from resources.lyric_files.text_files import MAX_CUES, check_line_count, check_line_length

_REPEAT_WORD = re.compile(r"\brepeat\b|\(|\)|\[|\]|:.*|[【】（）]")
# Japanese sheets put a sign at the start of a stanza, and later only ask for the sign again.
_SIGNS = "※＊*△▲☆★□■◇◆"
_SIGN_AGAIN = re.compile(
    rf"[(（]?([{_SIGNS}]) ?(?:[くク繰]り?[返か]え?し|repeat)[)）]?", re.IGNORECASE
)
_GENIUS_HEAD = re.compile(r"\d+ Contributors?")
_GENIUS_GLUE = re.compile(r"^You might also like(?=\S)|(?:You might also like)?\d{0,4}Embed$")


@dataclass
class _Stanza:
    header: str = ""
    times_sung: int = 1
    rows: list[LyricRow] = field(default_factory=list)


def parse_plain_text(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    check_line_count(len(rows), MAX_CUES)
    sections: dict[str, list[LyricRow]] = {}
    for stanza in _stanzas(_strip_site_text(rows, parsed), parsed):
        name = _REPEAT_WORD.sub("", stanza.header.lower()).strip()
        # A header with nothing below it stands for the section of that name.
        sung = stanza.rows or sections.get(name, [])
        if name:
            sections[name] = sung
        check_line_count(len(parsed.cues) + len(sung) * stanza.times_sung, MAX_CUES)
        if sung:
            parsed.cues.extend([LyricCue(None, (row,)) for row in sung] * stanza.times_sung)


def _strip_site_text(rows: list[tuple[int, str]], parsed: ParsedFile) -> list[tuple[int, str]]:
    """Set aside what a lyrics site puts above the song, or glues to its lines."""
    if _GENIUS_HEAD.match(rows[0][1]):
        for number, row in rows:
            for glued in _GENIUS_GLUE.findall(row):
                parsed.set_aside(number, glued, "notice")
        return [(n, text) for n, row in rows if (text := _GENIUS_GLUE.sub("", row))]
    # A first stanza of one or two rows and then only credits names the song and its singer.
    head = [row for index, (n, row) in enumerate(rows[:12]) if n == rows[0][0] + index]
    is_sung = [not (is_credit(row) or is_notice(row) or is_tag(row)) for row in head]
    count = sum(is_sung)
    is_heading = count in (1, 2) and all(is_sung[:count]) and any(map(is_credit, head))
    if not is_heading or len(rows) < len(head) + 4 or any(map(_is_no_name, head[:count])):
        return rows
    for number, row in rows[:count]:
        parsed.set_aside(number, row, "title and artist")
    parsed.title, parsed.artist = trimmed(head[0]), trimmed(head[1]) if count == 2 else None
    return rows[count:]


def _is_no_name(row: str) -> bool:
    return len(row) > 100 or " - " in row or is_section_header(row)


def _stanzas(rows: list[tuple[int, str]], parsed: ParsedFile) -> list[_Stanza]:
    stanzas = [_Stanza()]
    asked_for = (_SIGN_AGAIN.match(row) for _, row in rows)
    signs = "".join({again[1] for again in asked_for if again})
    for number, raw in rows:
        text = trimmed(raw)
        check_line_length(text, number)
        current = stanzas[-1]
        words, times = split_repeat(text)
        if is_tag(text):
            read_tag(text, number, parsed)
        elif not words:
            parsed.set_aside(number, text, "repeat mark")
            current.times_sung = times
            if current.rows:
                stanzas.append(_Stanza())
        elif again := _SIGN_AGAIN.fullmatch(words):
            parsed.set_aside(number, text, "repeat mark")
            stanzas += [_Stanza(again[1], times), _Stanza()]
        elif text[0] in signs:
            parsed.set_aside(number, text[0], "repeat mark")
            stanzas.append(_Stanza(text[0], rows=[LyricRow(number, trimmed(text.strip(signs)))]))
        elif current.rows and text[-1] == current.header:
            current.rows.append(LyricRow(number, trimmed(text[:-1])))
            stanzas.append(_Stanza())
        elif is_section_header(words):
            parsed.set_aside(number, text, "section header")
            stanzas.append(_Stanza(words, times))
            if "repeat" in words.lower():
                stanzas.append(_Stanza())
        elif current.rows and number > current.rows[-1].number + 1:
            stanzas.append(_Stanza(rows=[LyricRow(number, text)]))
        else:
            current.rows.append(LyricRow(number, text))
    return stanzas
