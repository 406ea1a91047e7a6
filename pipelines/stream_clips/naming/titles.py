"""Names each song from its lyrics, the streamer's words or the chat, or asks a model."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Annotated

from pydantic import Field

from pipelines.stream_clips.doubts import Doubt, DoubtCode
from pipelines.stream_clips.naming.announcements import announced_after, announced_before
from pipelines.stream_clips.naming.chat import Chat, ChatMessage
from pipelines.stream_clips.naming.mentions import Mention, Proof
from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry, identify_song
from pipelines.stream_clips.songs import StreamSong
from resources.frozen import Frozen
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse
from resources.phonetic import phonetic, spellings, title_key
from resources.speech.cues import SpeechCue

_BEFORE_MS = 45_000
_AFTER_MS = 30_000
# People talk over the intro and the outro.
_OVERLAP_MS = 10_000

# Talk this far inside a song's edge cannot be told from its lyrics.
_EDGE_MS = 3_000
# Below this, Whisper often has a word wrong.
_SURE_LOG_PROBABILITY = -0.6
# In letters. A shorter title occurs in any lyrics by chance.
_MIN_SUNG_TITLE = 6

# In bytes of UTF-8, by which a Chinese character weighs about as much as its syllable.
_MIN_TEXT = 60
_MIN_EVIDENCE = 12
_MAX_CHARACTERS = 2500
_MAX_NAME_LENGTH = 100
_NO_NAME = {"", "unknown", "untitled", "none", "null", "na", "未知", "不明"}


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
    songs: Sequence[StreamSong],
    cues: Sequence[SpeechCue],
    songbook: Songbook | None,
    chat: Sequence[ChatMessage] = (),
) -> list[StreamSong]:
    """Return the songs with titles where one is found. An existing title is kept."""
    songbook, viewers = songbook or Songbook(()), Chat(chat)
    named: list[StreamSong] = []
    for index, song in enumerate(songs):
        others = [*named, *songs[index + 1 :]]
        named.append(song if song.title else _named(song, others, cues, songbook, viewers))
    return named


def _named(
    song: StreamSong,
    others: Sequence[StreamSong],
    cues: Sequence[SpeechCue],
    songbook: Songbook,
    chat: Chat,
) -> StreamSong:
    words = surroundings(song, cues, others)
    if songbook.entries and (versions := identify_song(words.during, songbook)):
        return _with_names(song, versions, "songbook")
    typed = chat.titles_until(song.end_ms)
    by_chat = chat.title_of(song, others, songbook, partial(_is_sung, words.during))
    is_near = any(song.start_ms < o.start_ms < song.end_ms + _AFTER_MS + _BEFORE_MS for o in others)
    # Prefer what is said afterwards: it is what was sung, not only what was planned.
    mentions = announced_after(words.after, next_song_is_near=is_near)
    for said in (mentions, announced_before(words.before)):
        for mention in said:
            is_artist = songbook.has_artist(mention.words, mention.language)
            in_book = _known(mention, songbook)
            if versions := in_book or ([] if is_artist else _known(mention, typed)):
                named = _with_names(song, versions, "streamer")
                # A list with no header, or a request, may not tell the title from the artist.
                is_confirmed = (in_book and not is_artist) or named.title == by_chat
                return _unsure(named) if mention.may_be_artist and not is_confirmed else named
        # A title that is only heard gives way to one that viewers have typed.
        for mention in () if by_chat else said:
            is_title = mention.is_title and not songbook.has_artist(mention.words, mention.language)
            if is_title and (heard := _as_heard(song, mention, cues)):
                return heard
    if by_chat:
        listed = _spelled(by_chat, songbook.titled(by_chat))
        return _with_names(song, listed or [SongbookEntry(by_chat, None, "")], "chat")
    return song


def lyrics_entry(song: StreamSong, sung: Sequence[str], songbook: Songbook) -> SongbookEntry | None:
    """Return the entry with the lyrics of a titled song, whoever gave the title.

    Of several with that title, take what was sung, then the song's artist, then a file with times.
    """
    key = title_key(song.title or "")
    entries = [e for e in songbook.entries if song.title and e.file and title_key(e.title) == key]
    if len(entries) > 1:
        entries = identify_song(sung, Songbook(tuple(entries))) or entries

    def rank(entry: SongbookEntry) -> tuple[bool, bool]:
        is_plain = str(entry.file).lower().endswith((".txt", ".csv", ".tsv"))
        return bool(song.artist) and entry.artist != song.artist, is_plain

    return min(entries, key=rank, default=None)


def _known(mention: Mention, titles: Songbook) -> list[SongbookEntry]:
    """Return the known song that the words stand for."""
    words = mention.words
    # "That was amazing" names nothing, even if there is a song called Amazing.
    if mention.language == "en" and mention.proof <= Proof.WEAK and re.fullmatch("[a-z]+", words):
        return []
    versions = titles.titled(words, mention.language)
    return _spelled(words, versions) if mention.is_remark else versions


def _spelled(title: str, versions: Sequence[SongbookEntry]) -> list[SongbookEntry]:
    return [version for version in versions if title_key(version.title) == title_key(title)]


def _as_heard(song: StreamSong, mention: Mention, cues: Sequence[SpeechCue]) -> StreamSong | None:
    """Name the song with the transcript's spelling, unless the words may be part of its lyrics."""
    start_ms, end_ms = song.start_ms, song.end_ms
    holding = [
        cue
        for cue in cues
        if start_ms - _BEFORE_MS < cue.end_ms and cue.start_ms < end_ms + _AFTER_MS
        if title_key(mention.words) in title_key(cue.text)
    ]
    is_spoken = any(
        c.start_ms < start_ms + _EDGE_MS or c.end_ms > end_ms - _EDGE_MS for c in holding
    )
    if mention.proof <= Proof.WEAK and not is_spoken:
        return None
    named = song.model_copy(update={"title": mention.words, "named_by": "streamer"})
    is_unclear = any((cue.log_probability or 0) < _SURE_LOG_PROBABILITY for cue in holding)
    is_faint = len(holding) < 2 and (is_unclear or mention.proof <= Proof.WEAK)
    return _unsure(named) if is_faint or mention.may_be_artist else named


def _unsure(song: StreamSong) -> StreamSong:
    return song.with_doubts(Doubt(code=DoubtCode.TITLE_UNSURE))


def _is_sung(lines: Sequence[str], title: str) -> bool:
    """Whether a song's words hold the title in two lines or more."""
    sounds = [sound for sound in spellings(title) if len(sound) >= _MIN_SUNG_TITLE]
    return sum(any(sound in line for sound in sounds) for line in phonetic(lines)) > 1


def _with_names(song: StreamSong, versions: Sequence[SongbookEntry], source: str) -> StreamSong:
    """Give the shortest title ("Song", not "Song (live)"), and the artist if all agree."""
    artists = {version.artist for version in versions if version.artist}
    title = min((version.title for version in versions), key=len)
    artist = artists.pop() if len(artists) == 1 else None
    return song.model_copy(update={"title": title, "artist": artist, "named_by": source})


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
