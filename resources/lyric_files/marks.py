"""Recognise section headers, repeat marks and singer names, which are not sung."""

import re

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
        return header[0], "section header"
    if _BRACKETED_SENTENCE.fullmatch(text):
        return None
    if singer := _SINGER.match(text) or _NAME_ALONE.fullmatch(text):
        return singer[0], "singer mark"
    return None
