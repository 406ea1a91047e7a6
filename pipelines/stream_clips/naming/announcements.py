"""Finds the title in what a streamer says around a song, in Chinese, Japanese or English.

A pattern finds the words in the position of a title. They may also be a description, as in "let's
sing a slow one", so each language has a test for that, and each pattern says how much it proves.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from resources.phonetic import japanese_words, simplified


class Tense(Enum):
    COMING = auto()
    PAST = auto()
    EITHER = auto()


class Proof(IntEnum):
    """How clearly a pattern says that its words are a title."""

    KNOWN_ONLY = auto()  # "This is X"
    WEAK = auto()  # "That was X"
    SUNG = auto()  # "I'll sing X"
    NAMED = auto()  # "It's called X", or X in quotes


@dataclass(frozen=True)
class Mention:
    """Words in the position of a title. Unless `is_title`, only a known title makes them one."""

    words: str
    is_title: bool
    proof: Proof
    artist: str | None = None


QUOTED = re.compile(r"[《〈「『“\"]([^《〈「『“\"》〉」』”]{1,60})[》〉」』”\"]")
# Patterns see a quotation as a run of this character, so that its words and commas do not count.
_MASK = "\ue000"
_CJK = "぀-ヿ㐀-鿿"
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
        Proof.SUNG,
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
    (Tense.COMING, Proof.SUNG, rf"{_START}{_X}を?,?{_WILL_SING}"),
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
    (Tense.COMING, Proof.SUNG, rf"{_WILL} (?:sing|be singing|play|perform)\b(?: you)?{_REST}"),
    (Tense.COMING, Proof.KNOWN_ONLY, rf"{_WILL} (?:do|try|(?:start|finish|end|go) with)\b{_REST}"),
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
    r"(?:,|[送献獻][给給]|[给給](?:大家|你[们們])|希望|[谢謝]{2}|でした|です|で[ーぇ]す|になります|を?歌[いっおわ]).*"
    r"|\s(?:and (?:I|it)|which|for (?:you|all|every\w+)"
    r"|(?:now|next|first|today|tonight|again)$)\b.*"
    r"|(?:[这這]首歌?)?(?:好了|好啦|[对對是]吧|[吧啦哦喔咯啊呀哈])*[\s.]*$"
)
_BY = re.compile(r"(?P<title>.+) by (?!(?i:me|you|your|my)\b)(?P<artist>.+)")
_WHOSE = re.compile(
    rf"(?P<artist>[^{_MASK}]{{1,20}}?)"
    r"(?:(?:老[师師])?的(?:一首)?歌?|さん[ので]|[ので]|'s )\s*(?P<title>.+)"
)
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
_CHINESE_DESCRIPTION = re.compile(
    r"[的了呢嘛歌曲些点]$|^[我你他她它这那有很太好真挺也就还又再都先要会能给让是唱来跟和]"
    r"|大家|你们|比较|特别|非常|有点|一点|一下|一首|[这那]首|最近|刚[才刚]|今天|第.[次首遍]|[几两半\d].?(?:首|遍|句|段)"
    r"|分钟|小时|[中英日韩粤国外][语文]|古风|民谣|摇滚|说唱|抒情|经典|原创|串烧|副歌|高音|伴奏|清唱|试试|看看"
    r"|老板|舰长|观众|粉丝|朋友们|弹幕|礼物|关注|点歌|歌单|下播|直播|休息|结束|开始|准备|马上|应该|可能|随便|[简轻]"
    r"[单松]|外卖|奶茶|^(?:赞|灯牌|sc|歌.*|.)$",
    re.IGNORECASE,
)
# Titles often start with a pronoun, which is no sign of a description after "sing a song".
_PRONOUN_TITLE = re.compile(r"^[我你他她那好](?![们的]?[最很也就还都喜自比会不想要写点听难])(?=..)")
_JAPANESE_DESCRIPTION = re.compile(
    r"(?:曲|歌|うた|ソング|系|もの|の|やつ|これ|それ|あれ|こちら|感じ|さん|ちゃん|くん|様|さま|目|番|回|枠|方)$"
    r"|バラード|ボカロ|アニソン|ロック$|ラップ|メドレー|アカペラ|リクエスト|オリジナル|カバー|デュエット|英語|日本語"
    r"|サビ|フル|コーラス|キー|配信|告知|知らせ|雑談|休憩|以上|最後|ラスト$|本日|今日|初|久しぶり|一緒|全力|弾き語り"
    r"|ありがと|すみません|すいません|ごちそう|疲れ|ミス|ミュート|本番|自分|私|僕$"
)
_ENGLISH_DESCRIPTION = re.compile(
    r"(?:I|I'm|OK|Okay|English|Japanese|Chinese|Korean|Spanish|French|German|Italian|Mandarin"
    r"|Cantonese|Disney|Christmas|Vocaloid|\w+day's|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)"
)
_MINOR_WORD = re.compile(r"an?|and|as|at|by|for|from|in|is|it|me|my|of|on|or|the|to|up|with|you")
_MAX_TITLE_WORDS = 7
_MAX_TITLE_CJK_CHARACTERS = 12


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
        self.masked = re.sub(rf"、|(?<=[{_CJK}]) (?=[{_CJK}])", ",", masked)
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
            if is_alone and (quoted.start() == start or (whose and whose["title"][0] == _MASK)):
                is_title = proof > Proof.KNOWN_ONLY or pattern.language != "zh"
                yield Mention(quoted[1].strip(" ,."), is_title, Proof.NAMED)
            return
        words = self.masked[start:end]
        if called := _CALLED_IN_JAPANESE.search(words):
            words, proof = words[: called.start()], Proof.NAMED
        words = _TRAILING.sub("", words, count=1).strip()
        if words and not _FORGOTTEN.fullmatch(simplified(words)):
            yield from _readings(words, pattern.language, proof)


def _readings(words: str, language: str, proof: Proof) -> Iterator[Mention]:
    """Yield the words as a title, and as an artist and a title."""
    parts = _BY.fullmatch(words) or _WHOSE.fullmatch(words)
    if parts is None:
        yield Mention(words, _is_title(words, language, proof), proof)
        return
    title, artist = parts["title"], parts["artist"]
    has_artist = _is_artist(artist, language, words)
    yield Mention(words, not has_artist and _is_title(words, language, proof), proof)
    is_title = has_artist and _is_title(title, language, max(proof, Proof.SUNG))
    yield Mention(title, is_title, proof, artist)


def _is_artist(name: str, language: str, words: str) -> bool:
    """Tell 周杰伦的晴天 from 隐形的翅膀, and "Creep by Radiohead" from "Stand by Me"."""
    if language == "en":
        return " by " in words
    if name.isascii() or re.match(rf"{re.escape(name)}(?:さん|老[师師])", words):
        return True
    if language == "ja":
        return all(word.part_of_speech()[1] == "固有名詞" for word in japanese_words(name))
    return bool(_CHINESE_NAME.fullmatch(simplified(name)))


# The commonest surnames, and the usual endings of a band's name.
_CHINESE_NAME = re.compile(
    "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖萧田董袁潘于蒋蔡余杜叶程苏魏吕"
    "丁任沈姚卢姜崔钟谭陆汪范金石廖贾夏韦方邹孟熊秦邱薛闫段雷侯陶黎贺顾毛郝龚邵钱严戴莫孔汤伍庾费齐朴"
    "华邝古容单郁阿].{1,2}|.{1,6}(?:乐队|乐团|组合)|五月天|那英|凤凰传奇|洛天依"
)


def _is_title(words: str, language: str, proof: Proof) -> bool:
    """Whether the words can stand as a title that nothing else confirms."""
    length = len(re.findall(f"[{_CJK}]", words))
    if len(words.split()) > _MAX_TITLE_WORDS or length > _MAX_TITLE_CJK_CHARACTERS:
        return False
    if proof is Proof.NAMED:
        return True
    if not length:
        # Three words in title case are seldom a person, as two may be.
        is_proved = proof > Proof.KNOWN_ONLY or (language == "en" and len(words.split()) > 2)
        return is_proved and _is_title_case(words, language)
    if proof is Proof.KNOWN_ONLY or language == "en":
        return False
    if language == "ja":
        return _is_japanese_title(words, proof)
    plain = simplified(words)
    return not _CHINESE_DESCRIPTION.search(
        _PRONOUN_TITLE.sub("某", plain) if proof is Proof.SUNG else plain
    )


def _is_title_case(words: str, language: str) -> bool:
    """Whisper writes a title that it recognises with capitals."""
    if _ENGLISH_DESCRIPTION.fullmatch(words) or re.fullmatch(r"[\W\d]*|(?i:rap|sc|bgm|mc)", words):
        return False
    first, *rest = words.split()
    others = (
        word[0].isupper() or word[0].isdigit() or _MINOR_WORD.fullmatch(word) for word in rest
    )
    return language != "en" or (first[0].isupper() and all(others))


def _is_japanese_title(text: str, proof: Proof) -> bool:
    """True for a noun phrase or a plain verb, and false for a sentence, an adverb or an opinion."""
    words = japanese_words(text)
    kinds = [word.part_of_speech() for word in words]
    if _JAPANESE_DESCRIPTION.search(text) or kinds[0][0] in ("助詞", "接続詞", "感動詞", "副詞"):
        return False
    if any(w.surface() in "はがもを" and k[0] == "助詞" for w, k in zip(words, kinds, strict=True)):
        return False
    kind, subkind, use, _, _, form = kinds[-1]
    if kind == "動詞":
        return len(words) > 1 and form.startswith(("終止形", "連体形"))
    # After a weak pattern, a noun that can act as a verb or an adjective is often a remark.
    uses = (
        ("副詞可能", "助数詞可能") if proof > Proof.WEAK else ("副詞", "助数詞", "サ変", "形状詞")
    )
    return (
        kind in ("名詞", "接尾辞")
        and subkind not in ("数詞", "形状詞的")
        and not use.startswith(uses)
    )
