"""Hearing the streamer name a song, in Chinese, Japanese or English."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_QUOTED = re.compile(r"[《〈「『“\"]([^《〈「『“\"》〉」』”]{1,60})[》〉」』”\"]")
_SAID = r"(?P<said>[^。!?]{0,80}?(?:[。!?]|(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)\.(?!\w)|$))"
_SONG = r"(?:song|one|tune|track)"
_COMING = re.compile(
    r"(?:下一首|接下[来來]的?[这這]首|下面[这這]首)(?:歌曲?)?"
    r"|(?:[给給为為]大家|接下[来來]我?要?|下面我?要?)(?:演?唱|[带帶]?[来來])的?(?:一首|首|一[个個])?(?:歌曲?)?"
    r"|(?:次の曲|つぎの曲|次に歌う(?:曲|の)|続いての曲|最後の曲|最初の曲)は|(?:聴|聞|き)いて(?:ください|下さい)"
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
_SENTENCE = re.compile(_SAID)
_LINKING = re.compile(r"^(?:[\s,、:]|呢|就?是|我[们們]?[来來要]?唱|要唱的是|唱)+")
_CALLED = re.compile(r"(?:名字|歌名)?叫(?:做|作)?|\b(?:called|titled|entitled)\b", re.IGNORECASE)
_CALLED_IN_JAPANESE = re.compile(r"(?:という|っていう|って)(?:曲|歌)")
# What may stand between the lead and a title in quotes: nothing, or whose song it is.
_WHOSE = re.compile(r"(?:[^,]{1,20}(?:的|の|'s)(?:歌曲?|一首歌?)?)?[\s,、:]*")
_END_OF_TITLE = re.compile(
    r",|、|\s(?:by|and (?:I|it)|which|from the)\b|でした|です|を歌|送[给給]|希望|[谢謝]{2}|的歌|[吧啦哦]?[.。!]?$"
)
_DOUBT = re.compile(
    r"\?$|什[么麼]|[吗嗎]|要不|不[唱会會是行]|[还還]是|或者|下次|明天|改天|かな|ですか|ません|ない|何"
    r"|\b(?:not|maybe|or|what|something|tomorrow|later)\b|n't\b",
    re.IGNORECASE,
)
_NO_TITLE = re.compile(
    r"(?:(?:u+[mh]+|e+r+m*|oh|well|like|it|that|this)\b\W*)+|[啥嗯呃]|那[个個]", re.I
)
_MOST_WORDS = 7
_MOST_CHARACTERS_UNSPACED = 12


@dataclass(frozen=True)
class Mention:
    """Words where a title would stand. Unless `is_title`, they may be "a slow one"."""

    words: str
    is_title: bool


def coming(lines: Sequence[str]) -> list[Mention]:
    """What the last announcement may call the song: people change their minds."""
    text = _running_text(lines)
    for lead in reversed(list(_COMING.finditer(text))):
        said = _said_after(text, lead.end())
        if mentions := list(_mentions(said)):
            if any(mention.is_title for mention in mentions) or not _is_english(lead[0]):
                return mentions
            # "This one is for you" often follows the title, and does not take it back.
            return mentions + coming([text[: lead.start()]])
        if _DOUBT.search(said):
            break
    return []


def just_sung(lines: Sequence[str]) -> list[Mention]:
    text = _running_text(lines)
    lead = _PAST.search(text)
    if not lead:
        return []
    mentions = list(_mentions(_COMING.split(_said_after(text, lead.end()))[0]))
    # A bare "that was …" is mostly praise, even if the songbook has a song called Amazing.
    is_praise = lead[0].lower() == "that was"
    return [mention for mention in mentions if mention.is_title or not is_praise]


def _is_english(lead: str) -> bool:
    return lead.isascii()


def _running_text(lines: Sequence[str]) -> str:
    """A comma between cues, as Whisper often ends one without any mark."""
    text = ", ".join(unicodedata.normalize("NFKC", line).replace("’", "'") for line in lines)
    return re.sub(r"(?<=[.。!?,]),", "", text)


def _said_after(text: str, start: int) -> str:
    """The rest of the sentence. Marks inside a quoted title do not end it."""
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
    if not words or _NO_TITLE.fullmatch(words) or said.split(",")[0].endswith("?"):
        return
    is_short = len(words.split()) <= _MOST_WORDS and (
        len(re.findall(r"[぀-鿿]", words)) <= _MOST_CHARACTERS_UNSPACED
    )
    yield Mention(words, bool(called or in_japanese) and is_short and not _DOUBT.search(words))
    if whose := re.match(r".+?(?:的|の|'s )(?=.)", words):
        yield Mention(words[whose.end() :], is_title=False)
