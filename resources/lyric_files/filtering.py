"""Set aside what is not sung: credits, notices, section headers, repeat marks and singer names."""

import re
from collections.abc import Iterator
from itertools import groupby

from resources.lyric_files.language import LATIN, script_of
from resources.lyric_files.lyrics import LyricCue, LyricRow, ParsedFile
from resources.lyric_files.readings import without_ruby
from resources.lyric_files.text_files import MAX_ROWS, check_line_count, check_line_length
from resources.translation import N_

_FILLER = re.compile(r"[\s♪♫♬♩🎵🎶*·•・.…_=~～/—–#-]+|[-=*_]{3,}[^-=*_]{1,60}[-=*_]{3,}")
_NOTES = "♪♫♬♩ "
# A label must be made of these words alone, so "She said: stay" is never a credit.
_CJK_ROLE = (
    "作[词詞曲]|[编編]曲|填[词詞]|[谱譜]曲|[词詞曲]|歌[词詞手名曲]?|[演原翻主]?唱|[专專][辑輯]|[制製]作"
    "|[监監][制製]|混音|[缩縮]混|母[带帶]|[录錄録]音|[和合][声聲音]|吉他|[贝貝]斯|鼓|[钢鋼]琴|[键鍵][盘盤]"
    "|弦[乐樂]|[大中小]提琴|二胡|琵琶|古[筝箏]|笛子?|打[击擊][乐樂]|出品|[发發]行|企[划劃]|策[划劃]"
    "|[统統][筹籌]|封面|翻[译譯訳]|[译譯訳][词詞]?|校[对對]|[时時][间間][轴軸]|[后後]期|配唱|人[声聲]"
    "|[编編][写寫辑輯]|版[权權]|[总總][监監]|音[乐樂频頻]|推[广廣]|[营營][销銷]|[设設][计計]|字幕"
    "|[発發]売日|アーティスト|タイトル|작사|작곡|편곡|노래|가수|제목|번역|앨범"
)
_CJK_FILLER = "人|者|师|師|室|棚|手|名|总|總|助理|工程|公司|处理|處理|[电電木]|[联聯]合|[执執]行"
_LATIN_ROLE = (
    r"lyrics?|lyricist|music|words|compos(?:er|ed|ition)|arrange(?:r|d|ment)?|produc(?:er|ed|tion)"
    r"|(?:song)?writers?|written|artist|singer|vocals?|album|title|mix(?:ed|ing)?|master(?:ed|ing)"
    r"|record(?:ed|ing)|guitars?|bass|drums|piano|keyboards?|strings|translat(?:or|ion|ed)"
    r"|performed|publish(?:er|ed)|lrc|subtitles?|sync(?:ed)?|op|sp|isrc|source|engineer"
    r"|letra|música|paroles|musique|musik|слова|музыка"
)
_LATIN_FILLER = r"by|and|backing|background|executive|studio|\(s\)|s\b"
_ROLE = re.compile(f"{_CJK_ROLE}|{_LATIN_ROLE}", re.IGNORECASE)
# No group may capture in here: inside a possessive repeat, `re` can raise SystemError for it.
_LABEL = re.compile(
    rf"(?:{_ROLE.pattern}|{_CJK_FILLER}|{_LATIN_FILLER}|[ /&、・·,，　])++", re.IGNORECASE
)
_LABELLED = re.compile(r"[\[(（【]?([^:：]{1,40})[:：](.*)")
# These are as often the first word of a verse as they are a label.
_WEAK_LABEL = re.compile(r"music|words|source|bass|drums|piano|guitars?|音[乐樂]|歌|唱|노래", re.I)
_BYLINE = re.compile(
    r"[\[(]?(?i:(?:(?:lyrics|words|music|written|composed|arranged|produced|mixed|mastered|synced"
    r"|performed|translated|transcribed|subtitles|lrc)(?: and | & |, )?){1,3} by )(?P<name>.{1,80})"
    r"|(?:作[词詞曲]|[编編]曲|작사|작곡|편곡)[ 　／/]+\S.{0,30}"
)
_NOTICE = re.compile(
    r"(?:https?://|www\.)\S+$|[©℗]|copyright (?:©|\(c\)|\d{4})|\d+ contributors?|\d*embed$"
    r"|you might also like$|.{0,40}all rights reserved"
    r"|(?-i:See [A-Z0-9].{0,60} Live)(?:$|get tickets)|get tickets as low as|この曲の表示回数"
    r"|.{0,20}(?:未[经經].{0,12}[许許授][可权權].{0,6}不得|享有本翻译作品|[纯純]音[乐樂].{0,3}[请請]欣[赏賞])",
    re.IGNORECASE,
)
_DASH = re.compile(" [-–—－] ")
_MINOR_WORDS = re.compile(r"\b(?:a|an|the|of|in|on|to|for|feat|ft|no|ver)\b")
_TITLE_LABEL = re.compile(r"title|歌名|歌曲名?|曲名|タイトル|제목", re.IGNORECASE)
_ARTIST_LABEL = re.compile(r"artist|singer|歌手|演唱者?|アーティスト|가수", re.IGNORECASE)
_SECTION = (
    r"(?:repeat )?(?:(?:pre|post|final|last|\d(?:st|nd|rd|th))[- ]?)?"
    r"(?:verse|chorus|bridge|intro|outro|hook|refrain|interlude|instrumental(?: break)?|coda"
    r"|breakdown|(?:guitar |piano |sax )?solo|couplet|pont|estribillo|coro|verso|estrofa|puente"
    r"|refrão|strophe|strofa|ritornello|куплет|припев"
    r"|[前间間尾伴]奏|[主副]歌|导歌|桥段|橋段|[大落]?サビ|[abcａｂｃ]メロ|イントロ|アウトロ"
    r"|후렴|간주|전주|\d[절番]{more})"
    r"(?: ?(?:\d{1,2}|[ivx]{1,4}|[a-c]|one|two|three|four))?"
)
# These words could be sung on their own, so they need brackets to count as a header.
_IN_BRACKETS = _SECTION.replace("{more}", "|music|break|drop|rap|spoken|part|end|repeat|音乐|音樂")
_BARE = _SECTION.replace("{more}", "")
_HEADER = re.compile(
    rf"[\[(（【<《] ?{_IN_BRACKETS}(?: ?[:：/&–—-].{{0,80}})? ?[\])）】>》]:?"
    rf"|[*#_ -]{{0,5}}(?:{_BARE} ?[:：]|(?!solo\b|hook\b|bridge$|refrain$|coda$){_BARE})"
    r"[*_ -]{0,5}",
    re.IGNORECASE,
)
_SOUND = re.compile(
    r"[\[(（] ?(?:(?:[a-z]+ ){0,2}(?:music|applause|laughter|cheering|vocali[sz]ing)"
    r"(?: playing| plays| continues| fades)?|音楽|拍手|掌[声聲]|음악|박수|música|musique|musik)"
    r" ?[\])）]",
    re.IGNORECASE,
)
_SUNG_WORD = re.compile(r"\b(?:the|that|this|my|your|our|of|no|is|i|we|you|sweet)\b", re.IGNORECASE)
_LEADING_HEADER = re.compile(rf"[\[【]{_IN_BRACKETS}[\]】] ?|{_BARE}[:：] ?", re.IGNORECASE)

_COUNT = r"(?:repeat )?(?:[x×ｘ*] ?(\d{1,9})|(\d{1,9}) ?(?:[x×ｘ]|times|回|遍|번))"
_REPEAT = re.compile(
    rf"[(\[（【] ?{_COUNT} ?[)\]）】]$|(?:(?:^| )[xｘ]|× ?)(\d{{1,2}})(?=[)\]]?$)", re.IGNORECASE
)

_SINGER = re.compile(
    r"(?:【[^【】]{1,20}】[:：]?|(?:[男女合]|合唱|[男女][声聲]|[MFD]|v\d{1,4})[:：]"
    r"|[(（][男女合][)）]) ?"
)
# Too long for one name, and not a list of several.
_BRACKETED_SENTENCE = re.compile(r"【[^【】/&・、＆×]{7,}】")
_NAME_ALONE = re.compile(r"[\u4e00-\u9fff/]{1,10}：")


def filter_rows(parsed: ParsedFile) -> None:
    """Leave only sung words in the draft's cues. A cue that loses them all becomes a pause."""
    check_line_count(sum(len(cue.rows) for cue in parsed.cues), MAX_ROWS)
    # A row with several stamps is in several cues, and is judged once.
    verdicts: dict[LyricRow, LyricRow | None] = {}
    for row in _unknown_roles(parsed.cues):
        parsed.set_aside(row.number, without_ruby(row.text), N_("credit"))
        verdicts[row] = None
    has_begun = False
    for index, cue in enumerate(parsed.cues):
        kept: list[LyricRow] = []
        for row in cue.rows:
            if row.layer and not kept and not cue.rows[0].layer:
                continue  # It translates or romanises a row that was set aside.
            if row not in verdicts:
                is_heading = not has_begun and _is_heading(row, index, parsed)
                if is_heading:
                    parsed.set_aside(row.number, without_ruby(row.text), N_("title and artist"))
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


def _is_heading(row: LyricRow, index: int, parsed: ParsedFile) -> bool:
    """Whether a row above the first sung one names the song, as in "Title - Artist"."""
    text, cue = row.text, parsed.cues[index]
    if len(text) > 300 or index > 100:
        return False
    names = [name.casefold() for name in (parsed.title, parsed.artist) if name]
    is_early = (cue.start_ms or 0) < 1000
    has_dash = bool(_DASH.search(text)) or (len(names) == 2 and "-" in text)
    has_names = bool(names) and all(name in text.casefold() for name in names)
    if has_dash and has_names and (len(names) == 2 or is_early):
        return True
    below = [
        each
        for other in parsed.cues[index + 1 : index + 60]
        if other.start_ms is None or other.start_ms != cue.start_ms or is_credit(_first(other))
        for each in other.rows
        if not _FILLER.fullmatch(each.text)
    ]
    if not below or _why_not_sung(text):
        return False
    if not has_dash:
        if parsed.artist and parsed.artist.casefold() == text.casefold():
            return parsed.artist != parsed.title and cue.start_ms is not None
        if text == parsed.title and below[0].text == parsed.artist != parsed.title:
            return True
        # The title alone is often a sung line too, but then no credits and lyrics follow it.
        rest = [each.text for each in below if each.text.casefold() not in names]
        is_named = text.casefold() in names or (cue.start_ms == 0 and row.end_ms is None)
        return is_named and bool(rest) and is_credit(rest[0]) and not all(map(is_credit, rest))
    if is_credit(below[0].text):
        return True
    if cue.start_ms is None:
        stands_apart = len(below) > 1 and below[0].number - row.number > (
            below[1].number - below[0].number
        )
    else:
        stands_apart = is_early
    is_capitalized = not any(word[0].islower() for word in _MINOR_WORDS.sub("", text).split())
    is_name = is_capitalized or (cue.start_ms == 0 and script_of(text) != LATIN)
    return stands_apart and is_name and not any(_DASH.search(each.text) for each in below)


def _first(cue: LyricCue) -> str:
    return cue.rows[0].text if cue.rows else ""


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
        return N_("no words")
    if is_section_header(text):
        return N_("section header")
    if is_sound(text):
        return N_("description of a sound")
    if is_credit(text):
        return N_("credit")
    if is_notice(text):
        return N_("notice")
    return None


def is_credit(text: str) -> bool:
    if len(text) > 300:
        return False
    if byline := _BYLINE.fullmatch(text):
        return not byline["name"] or _is_name(byline["name"])
    labelled = _LABELLED.fullmatch(text)
    if not (labelled and _LABEL.fullmatch(labelled[1]) and _ROLE.search(labelled[1])):
        return False
    return not _WEAK_LABEL.fullmatch(labelled[1].strip()) or _is_name(labelled[2])


def is_labelled(text: str) -> bool:
    """Whether the text has the form `label: value`, whatever the label."""
    return len(text) <= 300 and bool(_LABELLED.fullmatch(text))


def is_notice(text: str) -> bool:
    return bool(_NOTICE.match(text))


def title_and_artist(credit: str) -> tuple[str | None, str | None]:
    """Return the title and the artist in a credit; None for one that it does not give."""
    labelled = _LABELLED.fullmatch(credit)
    label, value = (labelled[1].strip(), labelled[2].strip() or None) if labelled else ("", None)
    return (
        value if _TITLE_LABEL.fullmatch(label) else None,
        value if _ARTIST_LABEL.fullmatch(label) else None,
    )


def _is_name(text: str) -> bool:
    words = [word for word in text.split() if word not in ("and", "de", "van", "von")]
    return not any(word[0].islower() for word in words) and not re.search("[ぁ-ん的是]", text)


def is_section_header(text: str) -> bool:
    return len(text) <= 120 and bool(_HEADER.fullmatch(text))


def is_sound(text: str) -> bool:
    """A caption for what is heard, such as `[Applause]`. `(Feel the music)` is sung."""
    return bool(_SOUND.fullmatch(text)) and not _SUNG_WORD.search(text)


def split_repeat(text: str) -> tuple[str, int]:
    """`la la (x2)` is ("la la", 2). Without a mark, the text is sung once."""
    mark = _REPEAT.search(text, max(0, len(text) - 30))
    times = int(mark[mark.lastindex or 0]) if mark else 0
    if not mark or not times:
        return text, 1
    return (text[: mark.start()] + text[mark.end() :]).rstrip(), times


def leading_mark(text: str) -> tuple[str, str] | None:
    """The singer's or section's name that opens a row, and which of the two it is."""
    if header := _LEADING_HEADER.match(text):
        return header[0], N_("section header")
    if _BRACKETED_SENTENCE.fullmatch(text):
        return None
    if singer := _SINGER.match(text) or _NAME_ALONE.fullmatch(text):
        return singer[0], N_("singer mark")
    return None
