"""Recognise credits and notices, as opposed to sung lines that contain a colon."""

import re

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
_TITLE_LABEL = re.compile(r"title|歌名|歌曲名?|曲名|タイトル|제목", re.IGNORECASE)
_ARTIST_LABEL = re.compile(r"artist|singer|歌手|演唱者?|アーティスト|가수", re.IGNORECASE)


def is_credit(text: str) -> bool:
    if len(text) > 300:
        return False
    if byline := _BYLINE.fullmatch(text):
        return not byline["name"] or _is_name(byline["name"])
    labelled = _LABELLED.fullmatch(text)
    if not labelled:
        return False
    if not (_LABEL.fullmatch(labelled[1]) and _ROLE.search(labelled[1])):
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
