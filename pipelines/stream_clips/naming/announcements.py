"""Finds the title in what a streamer says around a song, in Chinese, Japanese or English.

A pattern finds the words in the position of a title. They may also be a description, as in "let's
sing a slow one", which `mentions.py` tests for. Each pattern says how much it proves.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from pipelines.stream_clips.naming.mentions import CJK, Mention, Proof, mentions_in
from resources.phonetic import simplified


class Tense(Enum):
    COMING = auto()
    PAST = auto()
    EITHER = auto()


QUOTED = re.compile(r"[《〈「『“\"]([^《〈「『“\"》〉」』”]{1,60})[》〉」』”\"]")
# Patterns see a quotation as a run of this character, so that its words and commas do not count.
_MASK = "\ue000"
_END = r"(?:[,。!?]|(?<!\bM[rs])(?<!\bDr)(?<!\bMrs)\.(?!\w)|$)"
_START = r"(?:^|(?<=[,.。!?]))\s*"
_X = r"(?P<words>[^,。!?]{1,80}?)"
_REST = rf"[\s,:.]*{_X}(?={_END})"


@dataclass(frozen=True)
class _Pattern:
    language: str
    tense: Tense
    proof: Proof
    regex: re.Pattern[str]


def _patterns(language: str, *rows: tuple[Tense, Proof, str]) -> list[_Pattern]:
    return [_Pattern(language, *row[:2], re.compile(row[2], re.IGNORECASE)) for row in rows]


# Chinese patterns see the text in simplified characters.
_IS = r"(?:歌曲?)?[呢啊]?,?(?:就?是|(?:我们?|咱们?)?就?[来要]?唱(?:的是|一?[首个下])?)?"
_A_SONG = r"(?:一?首|一?个|一下|一曲|一段)(?:这[首个])?(?:歌曲?(?=[,叫]))?"
_FOR_YOU = r"(?:给|为)(?:大家|你们|各位)"
_CHINESE = _patterns(
    "zh",
    (Tense.COMING, Proof.WEAK, rf"(?:下|第|最后)一首{_IS}{_REST}"),
    (Tense.COMING, Proof.WEAK, rf"(?:接下来|下面)的?(?:是?这|是?一)首{_IS}{_REST}"),
    (Tense.COMING, Proof.SUNG, rf"(?:唱|带来|来唱|试试|试一下)(?:{_A_SONG}|这首){_REST}"),
    (Tense.COMING, Proof.SUNG, rf"(?<![起出过下原本后])来(?:一?首|一曲)(?:歌(?=[,叫]))?{_REST}"),
    (Tense.COMING, Proof.KNOWN_ONLY, rf"来一?个{_REST}"),
    (
        Tense.COMING,
        Proof.WEAK,
        rf"(?:{_FOR_YOU}|接下来|下面|现在|那就?|我们|咱们|我来|首就?)(?:我们?)?[就要来先再]{{0,2}}"
        rf"演?唱(?:的是|的歌是)?(?:{_A_SONG})?+{_REST}",
    ),
    (Tense.COMING, Proof.SUNG, rf"请(?:大家)?(?:欣赏|收听){_REST}"),
    (Tense.EITHER, Proof.SUNG, rf"(?:{_START}|[好那])[一这]首,?{_X},?[送献]给"),
    (Tense.EITHER, Proof.KNOWN_ONLY, rf"{_START}{_X},?[送献]给(?:大家|你们)"),
    (Tense.EITHER, Proof.WEAK, rf"(?:谢谢|感谢)[^,。!?]{{0,16}}?点的(?:这一?首|一首)?{_REST}"),
    (Tense.COMING, Proof.KNOWN_ONLY, rf"点(?:的是|了|歌|一首){_REST}"),
    (Tense.EITHER, Proof.WEAK, rf"{_START}这首歌?(?:的?名字)?(?=[叫是{_MASK}])是?{_REST}"),
    (
        Tense.PAST,
        Proof.WEAK,
        rf"(?:刚[才刚](?:唱?的?[这那]一?首|唱的)|上一首)(?:歌曲?)?呢?,?是?{_REST}",
    ),
    (Tense.PAST, Proof.KNOWN_ONLY, rf"{_START}{_X},?唱完[了啦]"),
)

_NEXT = r"(?:お?次|つぎ|続いて|続きまして|最後|最初|ラスト|[\d一二三四五六七八九十]+曲目)"
_WILL_SING = (
    r"(?:歌|うた)(?:います|いま[ーあぁ]+す|いましょう|いたいと思|おうと思|って(?:い[きこく]|み|終)"
    r"|わせて(?:いただき|もらい)ます|う[ねよわぞ])"
)
_JAPANESE = _patterns(
    "ja",
    (Tense.COMING, Proof.SUNG, rf"{_NEXT}(?:の曲|に歌う(?:曲|の)|の歌)は{_REST}"),
    (Tense.COMING, Proof.SUNG, rf"曲目は{_REST}"),
    (Tense.COMING, Proof.KNOWN_ONLY, rf"{_NEXT}は{_REST}"),
    (Tense.COMING, Proof.WEAK, rf"{_START}{_X},?{_WILL_SING}"),
    (Tense.COMING, Proof.SUNG, rf"{_START}{_X}を,?{_WILL_SING}"),
    (Tense.COMING, Proof.SUNG, rf"{_NEXT}[は,],?{_X}を?,?{_WILL_SING}"),
    (Tense.COMING, Proof.WEAK, rf"{_NEXT}[は,],?{_X}[,を]?[い行]き(?:ま[ーあ]*す|ましょう)"),
    (Tense.COMING, Proof.SUNG, rf"(?:聴|聞|き)(?:いて|き)(?:ください|下さい)[。!]?{_REST}"),
    (Tense.COMING, Proof.WEAK, rf"{_START}{_X}[,を]お?(?:聴|聞|き)(?:いて|き)(?:ください|下さい)"),
    (Tense.PAST, Proof.WEAK, rf"{_START}{_X},?でした(?![かっねら])"),
    (Tense.PAST, Proof.SUNG, rf"(?:と[いゆ]う(?:こと|わけ)で|以上),?{_X},?でした"),
    (
        Tense.PAST,
        Proof.SUNG,
        rf"{_START}{_X}を?,?(?:歌いました|歌わせて(?:いただ|もら).ました|お(?:送り|届け)しました)",
    ),
    (
        Tense.PAST,
        Proof.SUNG,
        rf"(?:(?:今|いま|さっき|先ほど)(?:の曲|歌った(?:曲|の))|お(?:送り|届け)したの)は{_REST}",
    ),
)

_SONG = r"(?:song|one|tune|track)"
_WHICH = r"(?:next|(?:this|my|our) (?:last|first))"
_WILL = r"\b(?:(?:I|we)(?:'m|'re| am| are) (?:going to|gonna)|(?:I|we)(?:'ll| will)|let's|let me)"
_ENGLISH = _patterns(
    "en",
    (Tense.COMING, Proof.SUNG, rf"\b{_WHICH} {_SONG}(?: is|'s| will be)\b{_REST}"),
    (Tense.COMING, Proof.WEAK, rf"\b(?:up next|next up)\b,?(?: is| we have| we've got)?{_REST}"),
    (Tense.COMING, Proof.SUNG, rf"{_WILL} (?:sing|be singing|perform)\b(?: you)?{_REST}"),
    (
        Tense.COMING,
        Proof.KNOWN_ONLY,
        rf"{_WILL} (?:do|try|play|(?:start|finish|end|go) with)\b{_REST}",
    ),
    (Tense.COMING, Proof.KNOWN_ONLY, rf"\b(?:here's|here is|this is)\b{_REST}"),
    (Tense.EITHER, Proof.WEAK, rf"\bthis {_SONG}(?: is|'s)\b{_REST}"),
    (Tense.PAST, Proof.WEAK, rf"\b(?:that(?: last)?(?: {_SONG})?|the last {_SONG}) was\b{_REST}"),
    (Tense.PAST, Proof.WEAK, rf"\b(?:that {_SONG}(?: is|'s)|you just heard)\b{_REST}"),
)
_PATTERNS = (*_CHINESE, *_JAPANESE, *_ENGLISH)

_CALLED = re.compile(
    r"^(?:它|这首歌?|[^,]{1,12}的歌)?(?:名字|歌名)?叫[做作]?"
    r"|^(?:an? (?:\w+ ){0,2}song )?(?:called|(?:en)?titled)\b",
    re.IGNORECASE,
)
_CALLED_IN_JAPANESE = re.compile(r"(?:という|っていう|って)(?:曲|歌).*")
_LEADING = re.compile(
    rf"^(?:[\s:]|じゃあ?|それでは|では|はい|えー+っ?と|と[いゆ]うことで|{_NEXT}(?:の曲)?[はに]|まずは?|今日は"
    r"|.*リクエスト(?:いただいた|頂いた|もらった|された|の)|.*[點点]的(?=.)|[這这]首(?!歌)|一首)+"
)
_TRAILING = re.compile(
    r"(?:,|(?<=..)吧|[送献獻][给給]|[给給](?:大家|你[们們])|希望|[谢謝]{2}|でした|です|で[ーぇ]す|になります|を?歌[いっおわ]).*"
    r"|\s(?:and (?:I|it)|which|for (?:you|all|every\w+)"
    r"|(?:now|next|first|today|tonight|again)$)\b.*"
    r"|(?:[这這]首歌?)?(?:好了|好啦|[对對是]吧|[吧啦哦喔咯啊呀哈])*[\s.]*$"
)
# What may stand before a title in quotes: whose song it is.
_WHOSE = re.compile(rf"[^{_MASK}]{{1,20}}?(?:的(?:一首)?歌?|[ので]|'s)\s*{_MASK}+")
# One of these before a pattern's words, in the same clause, puts the song off or refuses it.
_NOT_NOW = re.compile(
    r"明天|下次|改天|昨天|上次|以后|之前|等会|待会|一会|等下|等一下|本来|如果|能不能|可以|[不别没想]"
    r"|今度|明日|昨日|後で|あとで|いつか|次回|来週|前回|この前|\b(?:if|maybe|tomorrow|later)\b",
    re.IGNORECASE,
)
# One of these around the words makes them a question or a choice.
_UNDECIDED = re.compile(
    r"\?$|什么|啥|哪|吗|要不|不[唱会是行]|还是|或者|怎么|下次|明天|改天|かな$|ですか|ません|何|どれ|どう"
    r"|\b(?-i:not|maybe|or|what|something|tomorrow|later|next (?:time|week|stream))\b",
    re.IGNORECASE,
)
# One of these afterwards takes the announcement back.
_TAKEN_BACK = re.compile(
    r"算了|不对|换一?[首个]|不会唱?(?:[,。啊诶]|$)|不唱了?|唱不了|没学|没有?伴奏|唱过了|先唱别的|下次|改天"
    r"|(?:等会|待会|一会|等一?下|晚点|稍后|后面)儿?[再就]?(?:给你)?唱|排上|记下|排队"
    r"|やっぱり?(?:やめ|違|別|こっち)|やめ(?:とこ|てお|よう|ます)|歌えない|また今度"
    r"|\b(?:never ?mind|actually,? no|scratch that|just kidding"
    r"|I don't know (?:it|that)|instead)\b",
    re.IGNORECASE,
)
_FORGOTTEN = re.compile(
    r"(?:(?:u+[mh]+|e+r+m*|oh|well|like|it|that|this|something|what)\b\W*)+|[嗯呃]+|那个"
    r"|.*(?:\bI (?:forg[eo]t|don't (?:know|remember))|什么|啥|忘了|何).*",
    re.IGNORECASE,
)


def announced_before(lines: Sequence[str]) -> list[Mention]:
    """Return possible titles from the last announcement, since people change their minds."""
    talk = _Talk(lines)
    found = sorted(talk.matches(Tense.COMING, Tense.EITHER), key=_position, reverse=True)
    mentions: list[Mention] = []
    for pattern, match in found:
        if talk.is_put_off(match):
            continue
        if _TAKEN_BACK.search(talk.plain, match.end()):
            break
        is_about_songs = pattern.tense is Tense.COMING and pattern.proof > Proof.KNOWN_ONLY
        if is_about_songs and talk.is_undecided(match):
            break
        mentions += talk.mentions(pattern, match)
        # A description, such as "this one is for you", does not take an earlier title back.
        titles = [mention for mention in mentions if mention.is_title]
        if titles:
            same_place = (each for each in found if _position(each) == _position((pattern, match)))
            return [*mentions, *(m for each in same_place for m in talk.mentions(*each))]
    return mentions


def announced_after(lines: Sequence[str], *, next_song_is_near: bool = False) -> list[Mention]:
    """Return possible titles from a phrase such as "that was ...", before the next announcement.

    Phrases that fit before or after a song are left to the next song, if that is near.
    """
    talk = _Talk(lines)
    coming = [m.start("words") for p, m in talk.matches(Tense.COMING) if p.proof > Proof.KNOWN_ONLY]
    tenses = [Tense.PAST] if next_song_is_near else [Tense.PAST, Tense.EITHER]
    return [
        mention
        for pattern, match in sorted(talk.matches(*tenses), key=_position)
        if not talk.is_put_off(match)
        and (
            pattern.tense is Tense.PAST
            or not (
                _TAKEN_BACK.search(talk.plain, match.end())
                or match.start("words") >= min(coming, default=len(talk.plain))
            )
        )
        for mention in talk.mentions(pattern, match)
    ]


_Found = tuple[_Pattern, re.Match[str]]


def _position(found: _Found) -> int:
    return found[1].end()


class _Talk:
    """Cues as one text, in three forms with the same offsets."""

    def __init__(self, lines: Sequence[str]) -> None:
        # Whisper often ends a cue without punctuation, and puts a space for a comma in Chinese.
        text = unicodedata.normalize("NFKC", ",".join(lines).replace("…", ",")).replace("’", "'")
        self.text = re.sub(r"(?<=[.。!?,、]),", "", text)
        masked = QUOTED.sub(lambda quoted: _MASK * len(quoted[0]), self.text)
        self.masked = re.sub(rf"、|(?<=[{CJK}]) (?=[{CJK}])", ",", masked)
        self.plain = simplified(self.masked)

    def matches(self, *tenses: Tense) -> Iterator[_Found]:
        for pattern in _PATTERNS:
            if pattern.tense in tenses:
                text = self.plain if pattern.language == "zh" else self.masked
                yield from ((pattern, match) for match in pattern.regex.finditer(text))

    def is_put_off(self, match: re.Match[str]) -> bool:
        lead = re.split(r"[,.。!?]", self.plain[: match.start()])[-1]
        return bool(_NOT_NOW.search(lead + self.plain[match.start() : match.start("words")]))

    def is_undecided(self, match: re.Match[str]) -> bool:
        clause = re.match(r"[^,。!?]*\??", self.plain[match.start("words") :])
        return bool(clause and _UNDECIDED.search(clause[0]))

    def mentions(self, pattern: _Pattern, match: re.Match[str]) -> Iterator[Mention]:
        """Yield the ways to read a pattern's words, the likeliest first."""
        start, end = match.span("words")
        proof = pattern.proof
        if called := _CALLED.match(self.plain[start:end]):
            start, proof = start + called.end(), Proof.NAMED
            if start == end and (rest := re.compile(_REST).match(self.masked, end)):
                start, end = rest.span("words")
        if proof < Proof.NAMED and self.is_undecided(match):
            return
        if leading := _LEADING.match(self.masked[start:end]):
            start += leading.end()
        if quoted := QUOTED.search(self.text, start, end):
            whose = _WHOSE.fullmatch(self.masked[start : quoted.end()])
            is_alone = _MASK not in self.masked[quoted.end() : end]
            if is_alone and (quoted.start() == start or whose):
                is_title = proof > Proof.KNOWN_ONLY or pattern.language != "zh"
                yield Mention(quoted[1].strip(" ,."), is_title, Proof.NAMED, pattern.language)
            return
        words = self.masked[start:end]
        if called := _CALLED_IN_JAPANESE.search(words):
            words, proof = words[: called.start()], Proof.NAMED
        words = _TRAILING.sub("", words, count=1).strip()
        if words and not _FORGOTTEN.fullmatch(simplified(words)):
            yield from mentions_in(words, pattern.language, proof)
