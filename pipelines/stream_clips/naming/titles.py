"""Names each song from its lyrics or the streamer's words, or asks a model for its title."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Annotated

from pydantic import Field

from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry, identify_song, spellings
from pipelines.stream_clips.songs import StreamSong
from resources.frozen import Frozen
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse
from resources.speech.cues import SpeechCue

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

_BEFORE_MS = 45_000
_AFTER_MS = 30_000
# People talk over the intro and the outro.
_OVERLAP_MS = 10_000

_MIN_TITLE_SIMILARITY = 88
# Shorter titles are too alike to allow a wrong letter.
_MIN_FUZZY_LENGTH = 10

# In bytes of UTF-8, by which a Chinese character weighs about as much as its syllable.
_MIN_TEXT = 60
_MIN_EVIDENCE = 12
_MAX_CHARACTERS = 2500
_MAX_NAME_LENGTH = 100
_NO_NAME = {"", "unknown", "untitled", "none", "null", "na", "未知", "不明"}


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


@dataclass(frozen=True)
class Surroundings:
    """The words sung in a song, and those said just before and after it."""

    before: tuple[str, ...]
    during: tuple[str, ...]
    after: tuple[str, ...]


def surroundings(
    song: StreamSong, cues: Sequence[SpeechCue], others: Sequence[StreamSong] = ()
) -> Surroundings:
    """Collect a song's words, leaving out what is said beyond a neighbouring song."""
    earlier = [other.end_ms - _OVERLAP_MS for other in others if other.start_ms < song.start_ms]
    later = [other.start_ms + _OVERLAP_MS for other in others if other.start_ms > song.start_ms]

    def between(start_ms: int, end_ms: int) -> tuple[str, ...]:
        inside = (cue for cue in cues if start_ms <= (cue.start_ms + cue.end_ms) // 2 < end_ms)
        return tuple(text for cue in inside if (text := cue.text.strip()))

    return Surroundings(
        before=between(max([song.start_ms - _BEFORE_MS, *earlier]), song.start_ms + _OVERLAP_MS),
        during=between(song.start_ms, song.end_ms),
        after=between(song.end_ms - _OVERLAP_MS, min([song.end_ms + _AFTER_MS, *later])),
    )


def name_songs(
    songs: Sequence[StreamSong], cues: Sequence[SpeechCue], songbook: Songbook | None
) -> list[StreamSong]:
    """Return the songs with titles where one is found. An existing title is kept."""
    return [
        song if song.title else _named(song, surroundings(song, cues, songs), songbook)
        for song in songs
    ]


def _named(song: StreamSong, words: Surroundings, songbook: Songbook | None) -> StreamSong:
    if songbook and (versions := identify_song(words.during, songbook)):
        return song.model_copy(update=_names(versions) | {"named_by": "songbook"})
    # Prefer what is said afterwards: it is what was sung, not only what was planned.
    for mentions in (announced_after(words.after), announced_before(words.before)):
        if names := _announced(mentions, songbook):
            return song.model_copy(update=names | {"named_by": "streamer"})
    return song


def _announced(mentions: list[Mention], songbook: Songbook | None) -> dict[str, str | None]:
    for mention in mentions:
        if songbook and (versions := _entries_titled(mention.words, songbook)):
            return _names(versions)
    return next(({"title": mention.words} for mention in mentions if mention.is_title), {})


def _entries_titled(words: str, songbook: Songbook) -> list[SongbookEntry]:
    """Return the entries whose title sounds like the words, if they all have one title."""
    from rapidfuzz import fuzz, process

    titles = songbook.by_title_sound
    heard = spellings(words)
    near = [sound for sound in heard if sound in titles] or [
        title
        for sound in heard
        if len(sound) >= _MIN_FUZZY_LENGTH
        for title, _, _ in process.extract(
            sound, list(titles), scorer=fuzz.ratio, score_cutoff=_MIN_TITLE_SIMILARITY
        )
    ]
    entries = [entry for sound in sorted(near) for entry in titles[sound]]
    entries = [entry for entry in entries if entry.title.casefold() == words.casefold()] or entries
    return entries if len({entry.title.casefold() for entry in entries}) == 1 else []


def _names(versions: Sequence[SongbookEntry]) -> dict[str, str | None]:
    """Return the shortest title ("Song", not "Song (live)"), and the artist if all agree."""
    artists = {version.artist for version in versions if version.artist}
    return {
        "title": min((version.title for version in versions), key=len),
        "artist": artists.pop() if len(artists) == 1 else None,
    }


class SongName(Frozen):
    """The evidence comes first, so that a model finds it before it commits to a title."""

    evidence: Annotated[str, Field(json_schema_extra={"maxLength": 200})] = ""
    title: Annotated[str, Field(json_schema_extra={"maxLength": _MAX_NAME_LENGTH})] = ""
    artist: Annotated[str, Field(json_schema_extra={"maxLength": _MAX_NAME_LENGTH})] = ""
    sure: bool


def naming_question(
    song: StreamSong, cues: Sequence[SpeechCue], others: Sequence[StreamSong] = ()
) -> Question[StreamSong] | None:
    """Build the question that asks a model for the title, or None if too little was heard."""
    words = surroundings(song, cues, others)
    transcript = {
        "before": _shortened([line for line in words.before if line not in words.during]),
        "song": _shortened(words.during),
        "after": _shortened([line for line in words.after if line not in words.during]),
    }
    if len(_letters("".join(transcript["song"])).encode()) < _MIN_TEXT:
        return None
    instructions = (files(__package__) / "prompt.txt").read_text(encoding="utf-8")
    data = json.dumps(transcript, ensure_ascii=False)
    prompt = Prompt((Message("system", instructions), Message("user", data)), SongName, 120)
    return Question(prompt, read=partial(_read_reply, song, transcript))


def _read_reply(song: StreamSong, transcript: dict[str, list[str]], text: str) -> StreamSong:
    """Parse the reply, and accept its title only if the transcript holds the quoted evidence."""
    reply = parse(text, SongName)
    evidence = _letters(reply.evidence)
    title = _clean_name(reply.title)
    if not (reply.sure and title and len(evidence.encode()) >= _MIN_EVIDENCE):
        return song
    found_in = {part for part, lines in transcript.items() if evidence in _letters("".join(lines))}
    # Lyrics from around the song are those of its neighbours. Only its title counts there.
    if not ("song" in found_in or (found_in and _mentions_title(reply.evidence, title))):
        return song
    names = {"title": title, "artist": _clean_name(reply.artist), "named_by": "model"}
    return song.model_copy(update=names)


def _mentions_title(words: str, title: str) -> bool:
    return any(name in sound for name in spellings(title) for sound in spellings(words))


def _shortened(lines: Sequence[str]) -> list[str]:
    """Keep each line once, up to a size that bounds the cost."""
    kept, remaining = [], _MAX_CHARACTERS
    for line in dict.fromkeys(lines):
        if remaining > 0:
            kept.append(line[:remaining])
            remaining -= len(line)
    return kept


def _clean_name(text: str) -> str | None:
    name = " ".join(text.split()).removeprefix("《").removesuffix("》")
    return None if _letters(name) in _NO_NAME or len(name) > _MAX_NAME_LENGTH else name


def _letters(text: str) -> str:
    return "".join(character for character in text.casefold() if character.isalnum())
