"""Asking a language model which song was sung, and believing it only with evidence."""

import json
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import Annotated

from pydantic import Field

from pipelines.stream_clips.naming.sounds import spellings
from pipelines.stream_clips.naming.surroundings import surroundings
from pipelines.stream_clips.songs import Song
from resources.frozen import Frozen
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse
from resources.speech.cues import Cue

# In bytes of UTF-8, by which a Chinese character weighs about as much as its syllable.
_LEAST_TEXT = 60
_LEAST_EVIDENCE = 12
_MOST_CHARACTERS = 2500
_LONGEST_NAME = 100
_NO_NAME = {"", "unknown", "untitled", "none", "null", "na", "未知", "不明"}


class SongName(Frozen):
    """The evidence comes first, so that a model finds it before it commits to a title."""

    evidence: Annotated[str, Field(json_schema_extra={"maxLength": 200})] = ""
    title: Annotated[str, Field(json_schema_extra={"maxLength": _LONGEST_NAME})] = ""
    artist: Annotated[str, Field(json_schema_extra={"maxLength": _LONGEST_NAME})] = ""
    sure: bool


def question_about(
    song: Song, cues: Sequence[Cue], others: Sequence[Song] = ()
) -> Question[Song] | None:
    """None if too little was heard. `others`, the stream's songs, keep their words out of it."""
    words = surroundings(song, cues, others)
    transcript = {
        "before": _shortened([line for line in words.before if line not in words.during]),
        "song": _shortened(words.during),
        "after": _shortened([line for line in words.after if line not in words.during]),
    }
    if len(_letters("".join(transcript["song"])).encode()) < _LEAST_TEXT:
        return None
    instructions = (files(__package__) / "prompt.txt").read_text(encoding="utf-8")
    data = json.dumps(transcript, ensure_ascii=False)
    prompt = Prompt((Message("system", instructions), Message("user", data)), SongName, 120)
    return Question(prompt, read=partial(_read, song, transcript))


def _read(song: Song, transcript: dict[str, list[str]], text: str) -> Song:
    reply = parse(text, SongName)
    evidence = _letters(reply.evidence)
    title = _name(reply.title)
    if not (reply.sure and title and len(evidence.encode()) >= _LEAST_EVIDENCE):
        return song
    found_in = {part for part, lines in transcript.items() if evidence in _letters("".join(lines))}
    # Lyrics from around the song are those of its neighbours. Only its title counts there.
    if not ("song" in found_in or (found_in and _says(reply.evidence, title))):
        return song
    return song.model_copy(
        update={"title": title, "artist": _name(reply.artist), "named_by": "model"}
    )


def _says(words: str, title: str) -> bool:
    return any(name in sound for name in spellings(title) for sound in spellings(words))


def _shortened(lines: Sequence[str]) -> list[str]:
    """Each line once, up to a size that bounds the cost."""
    kept, room = [], _MOST_CHARACTERS
    for line in dict.fromkeys(lines):
        if room > 0:
            kept.append(line[:room])
            room -= len(line)
    return kept


def _name(text: str) -> str | None:
    name = " ".join(text.split()).removeprefix("《").removesuffix("》")
    return None if _letters(name) in _NO_NAME or len(name) > _LONGEST_NAME else name


def _letters(text: str) -> str:
    return "".join(character for character in text.casefold() if character.isalnum())
