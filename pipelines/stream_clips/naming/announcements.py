"""Finds song titles in what the streamer says, in Chinese, Japanese or English."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_QUOTED = re.compile(r"[《〈「『“\"]([^《〈「『“\"》〉」』”]{1,60})[》〉」』”\"]")
_SONG = r"(?:song|one|tune|track)"
_COMING = re.compile(
    r"(?:下一首|接下[来來]的?[这這]首|下面[这這]首)(?:歌曲?)?"
    r"|(?:[给給为為]大家|接下[来來]我?要?|下面我?要?)(?:演?唱|[带帶]?[来來])"
    r"的?(?:一首|首|一[个個])?(?:歌曲?)?"
    r"|(?:次の曲|つぎの曲|次に歌う(?:曲|の)|続いての曲|最後の曲|最初の曲)は"
    r"|(?:聴|聞|き)いて(?:ください|下さい)"
    rf"|\b(?:next|this(?: last| first)?) {_SONG}(?: is|'s)|\b(?:up next|next up)(?: is)?"
    rf"|\bI(?:'m| am) (?:going to|gonna) sing(?: you)?(?: a {_SONG})?",
    re.IGNORECASE,
)
_PAST = re.compile(
    r"(?:[刚剛][才刚剛]唱?的?[这這那]一?首|[刚剛][才刚剛]唱的|上一首)(?:歌曲?)?"
    r"|(?:今|いま|さっき|先ほど)の曲は|お(?:送り|届け)したのは"
    rf"|\bthat(?: last)?(?: {_SONG})? was|\bthe last {_SONG} was|\byou just heard",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r".{0,80}?(?:[。!?]|(?<!\bM[rs])(?<!\bDr)(?<!\bMrs)\.(?!\w)|$)")
_LINKING = re.compile(r"^(?:[\s,、:]|呢|就?是|我[们們]?[来來要]?唱|要唱的是|唱)+")
_CALLED = re.compile(r"(?:名字|歌名)?叫(?:做|作)?|\b(?:called|titled|entitled)\b", re.IGNORECASE)
_CALLED_IN_JAPANESE = re.compile(r"(?:という|っていう|って)(?:曲|歌)")
# What may stand between the lead and a title in quotes: nothing, or whose song it is.
_WHOSE = re.compile(r"(?:[^,]{1,20}(?:的|の|'s)(?:歌曲?|一首歌?)?)?[\s,、:]*")
_END_OF_TITLE = re.compile(
    r",|、|\s(?:by(?! (?i:me|you|your|my|the)\b)|and (?:I|it)|which)\b|でした|です|を歌"
    r"|(?:送[给給]|希望|[谢謝]{2})(?:大家|你[们們])|[吧啦哦]?[.。!]?$"
)
_DOUBT = re.compile(
    r"\?$|什[么麼]|[吗嗎]|要不|不[唱会會是行]|[还還]是|或者|下次|明天|改天|かな|ですか|ません|ない|何"
    r"|\b(?:not|maybe|or|what|something|tomorrow|later)\b|n't\b",
    re.IGNORECASE,
)
_NOT_NOW = re.compile(r"(?:明天|下次|改天|昨天|上次|以[后後]|要不要?|不|想)[^,.。!?]{0,3}$")
_HESITATION = re.compile(
    r"(?:(?:u+[mh]+|e+r+m*|oh|well|like|it|that|this|something|what)\b\W*)+|[嗯呃]+|那[个個]"
    r"|.*(?:\bI (?:forg[eo]t|don't (?:know|remember))|什[么麼]|啥|忘了|何).*",
    re.IGNORECASE,
)
# These are as often followed by an opinion as by a title: "that song was amazing".
_OPINION = re.compile(rf"this {_SONG}|that\b", re.IGNORECASE)
_MAX_TITLE_WORDS = 7
_MAX_TITLE_CJK_CHARACTERS = 12


@dataclass(frozen=True)
class Mention:
    """Words in the position of a title. Unless `is_title`, they may be "a slow one"."""

    words: str
    is_title: bool


def announced_before(lines: Sequence[str]) -> list[Mention]:
    """Return possible titles from the last announcement, since people change their minds."""
    text = _running_text(lines)
    for lead in reversed(list(_COMING.finditer(text))):
        if _NOT_NOW.search(text, 0, lead.start()):
            continue
        mentions = _after_lead(lead[0], _said_after(text, lead.end()))
        # "This one is for you" often follows the title, and does not take it back.
        if mentions or not _OPINION.match(lead[0]):
            return mentions
    return []


def announced_after(lines: Sequence[str]) -> list[Mention]:
    """Return possible titles from a phrase such as "that was ..."."""
    text = _running_text(lines)
    lead = _PAST.search(text)
    return _after_lead(lead[0], _COMING.split(_said_after(text, lead.end()))[0]) if lead else []


def _after_lead(lead: str, said: str) -> list[Mention]:
    return [mention for mention in _mentions(said) if mention.is_title or not _OPINION.match(lead)]


def _running_text(lines: Sequence[str]) -> str:
    """Join cues with commas, since Whisper often ends one without punctuation."""
    text = ", ".join(unicodedata.normalize("NFKC", line).replace("’", "'") for line in lines)
    return re.sub(r"(?<=[.。!?,]),", "", text)


def _said_after(text: str, start: int) -> str:
    """Return the rest of the sentence. Punctuation inside a quoted title does not end it."""
    start += len(text[start:]) - len(text[start:].lstrip(" .。…"))
    masked = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)
    sentence = _SENTENCE.match(masked, start)
    return text[start : sentence.end() if sentence else start + 80]


def _mentions(said: str) -> Iterator[Mention]:
    said = _LINKING.sub("", said)
    called = _CALLED.search(said)
    if called and _WHOSE.fullmatch(re.sub(r"^a (?:\w+ )?song |^它", "", said[: called.start()])):
        said = said[called.end() :].lstrip(" ,:.")
    else:
        called = None
    quoted = _QUOTED.search(said)
    if quoted and _WHOSE.fullmatch(said[: quoted.start()]):
        rest = said[quoted.end() :].split(",")[0]
        if not _DOUBT.search(said[: quoted.start()] + rest) and not _QUOTED.search(rest):
            yield Mention(quoted[1].strip(" ,."), is_title=True)
        return
    in_japanese = _CALLED_IN_JAPANESE.search(said)
    end = in_japanese or _END_OF_TITLE.search(said)
    words = said[: end.start() if end else None].strip()
    if not words or _HESITATION.fullmatch(words) or said.split(",")[0].endswith("?"):
        return
    is_short = len(words.split()) <= _MAX_TITLE_WORDS and (
        len(re.findall(r"[぀-鿿]", words)) <= _MAX_TITLE_CJK_CHARACTERS
    )
    yield Mention(words, bool(called or in_japanese) and is_short)
    if whose := re.match(r".+?(?:的|の)(?=.)", words):
        yield Mention(words[whose.end() :], is_title=False)
