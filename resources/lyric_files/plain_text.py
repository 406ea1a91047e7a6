"""Parse untimed lyrics, as pasted from a web page, and expand their marked repeats."""

import re
from dataclasses import dataclass, field, replace

from resources.lyric_files.blocks import is_label, pair_blocks
from resources.lyric_files.characters import trimmed
from resources.lyric_files.columns import with_gaps
from resources.lyric_files.filtering import (
    filter_rows,
    is_credit,
    is_notice,
    is_section_header,
    split_repeat,
)
from resources.lyric_files.lrc import is_tag, read_tag
from resources.lyric_files.lyrics import LyricCue, LyricRow, ParsedFile
from resources.lyric_files.text_files import MAX_CUES, check_line_count, check_line_length
from resources.translation import N_

_REPEAT_WORD = re.compile(r"\brepeat\b|\(|\)|\[|\]|:.*|[【】（）]")
# Japanese sheets put a sign at the start of a stanza, and later only ask for the sign again.
_SIGNS = "※＊*△▲☆★□■◇◆"
_SIGN_AGAIN = re.compile(
    rf"[(（]?([{_SIGNS}]) ?(?:[くク繰]り?[返か]え?し|repeat)[)）]?", re.IGNORECASE
)
_GENIUS_HEAD = re.compile(r"\d+ Contributors?")
_GENIUS_TITLE = re.compile(r"(?:\d+ Contributors?)?(?P<menu>Translations)?(?P<title>.+) Lyrics")
_GENIUS_NOTE = re.compile(
    r"\[.+(?:歌詞|歌词|가사)\]|\[(?:Letra de|Paroles de|Songtext zu|Testo di|Текст песни) .+\]"
    r"|.+Read More"
)
_PAGE_TITLE = re.compile(
    r"(?P<title>.{1,100}?)(?: Lyrics| ?の?歌[詞词]| 가사)|《(?P<quoted>.{1,60})》"
)
_GENIUS_GLUE = re.compile(r"^You might also like(?=\S)|(?:You might also like)?\d{0,4}Embed$")


@dataclass
class _Stanza:
    header: str = ""
    times_sung: int = 1
    rows: list[LyricRow] = field(default_factory=list)


def parse_plain_text(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    check_line_count(len(rows), MAX_CUES)
    rows = _strip_site_text(rows, parsed)
    if not pair_blocks(rows, parsed, lambda block: _sung_rows(block, parsed)):
        _add_cues(_strip_page_title(rows, parsed), parsed)


def _sung_rows(block: list[tuple[int, str]], parsed: ParsedFile) -> list[LyricRow]:
    part = replace(parsed, cues=[])  # It shares the warnings and the rows that are set aside.
    _add_cues(block, part)
    filter_rows(part)
    parsed.title, parsed.artist = part.title, part.artist
    return [row for cue in part.cues for row in cue.rows]


def _add_cues(rows: list[tuple[int, str]], parsed: ParsedFile) -> None:
    sections: dict[str, list[LyricRow]] = {}
    for stanza in _stanzas(rows, parsed):
        name = _REPEAT_WORD.sub("", stanza.header.lower()).strip()
        # A header with nothing below it stands for the section of that name.
        sung = stanza.rows or sections.get(name, [])
        if name:
            sections[name] = sung
        check_line_count(len(parsed.cues) + len(sung) * stanza.times_sung, MAX_CUES)
        if sung:
            sung = [row._replace(stanza=len(parsed.cues)) for row in sung]
            parsed.cues.extend([LyricCue(None, (row,)) for row in sung] * stanza.times_sung)


def _strip_site_text(rows: list[tuple[int, str]], parsed: ParsedFile) -> list[tuple[int, str]]:
    """Set aside what a lyrics site puts above the song, or glues to its lines."""
    if _GENIUS_HEAD.match(rows[0][1]):
        for number, row in rows:
            for glued in _GENIUS_GLUE.findall(row):
                parsed.set_aside(number, glued, N_("notice"))
        rows = [(n, text) for n, row in rows if (text := _GENIUS_GLUE.sub("", row))]
        return _strip_genius_title(rows, parsed)
    # A first stanza of one or two rows and then only credits names the song and its singer.
    head = [row for index, (n, row) in enumerate(rows[:12]) if n == rows[0][0] + index]
    is_sung = [not (is_credit(row) or is_notice(row) or is_tag(row)) for row in head]
    count = sum(is_sung)
    is_heading = count in (1, 2) and all(is_sung[:count]) and any(map(is_credit, head))
    if not is_heading or len(rows) < len(head) + 4 or any(map(_is_no_name, head[:count])):
        return rows
    for number, row in rows[:count]:
        parsed.set_aside(number, row, N_("title and artist"))
    parsed.title, parsed.artist = trimmed(head[0]), trimmed(head[1]) if count == 2 else None
    return rows[count:]


def _strip_genius_title(rows: list[tuple[int, str]], parsed: ParsedFile) -> list[tuple[int, str]]:
    """Set aside Genius's menu of translations, the title below it, and the notes below that."""
    start = 0
    for index, (_, row) in enumerate(rows[:30]):
        if is_section_header(row):
            break
        if len(row) <= 300 and (found := _GENIUS_TITLE.fullmatch(row)):
            start, parsed.title = index + 1, None if found["menu"] else trimmed(found["title"])
            break
    while start < len(rows) and _GENIUS_NOTE.fullmatch(rows[start][1]):
        start += 1
    for number, row in rows[:start]:
        parsed.set_aside(number, row, N_("notice") if is_notice(row) else N_("title and artist"))
    return rows[start:]


def _strip_page_title(rows: list[tuple[int, str]], parsed: ParsedFile) -> list[tuple[int, str]]:
    """Set aside a first row such as `Amazing Grace Lyrics` that stands apart from the song."""
    if len(rows) > 1 and is_label(rows[0][1]):
        parsed.set_aside(*rows[0], N_("label of a block"))
        return rows[1:]
    if len(rows) < 3 or not (found := _PAGE_TITLE.fullmatch(rows[0][1])):
        return rows
    stands_apart = rows[1][0] - rows[0][0] > rows[2][0] - rows[1][0]
    if not (stands_apart or is_section_header(rows[1][1])):
        return rows
    parsed.set_aside(*rows[0], N_("title and artist"))
    parsed.title = parsed.title or trimmed(found["title"] or found["quoted"])
    return rows[1:]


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
            parsed.set_aside(number, text, N_("repeat mark"))
            current.times_sung = times
            if current.rows:
                stanzas.append(_Stanza())
        elif again := _SIGN_AGAIN.fullmatch(words):
            parsed.set_aside(number, text, N_("repeat mark"))
            stanzas += [_Stanza(again[1], times), _Stanza()]
        elif text[0] in signs:
            parsed.set_aside(number, text[0], N_("repeat mark"))
            stanzas.append(_Stanza(text[0], rows=[LyricRow(number, trimmed(text.strip(signs)))]))
        elif current.rows and text[-1] == current.header:
            current.rows.append(LyricRow(number, trimmed(text[:-1])))
            stanzas.append(_Stanza())
        elif is_section_header(words):
            parsed.set_aside(number, text, N_("section header"))
            stanzas.append(_Stanza(words, times))
            if "repeat" in words.lower():
                stanzas.append(_Stanza())
        elif current.rows and number > current.rows[-1].number + 1:
            stanzas.append(_Stanza(rows=[LyricRow(number, text, gaps=with_gaps(raw))]))
        else:
            current.rows.append(LyricRow(number, text, gaps=with_gaps(raw)))
    return stanzas
