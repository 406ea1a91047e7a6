"""The songs and stretches of sound that are found in a recording."""

from typing import Literal

from resources.frozen import Frozen

Sound = Literal["singing", "talk", "music", "quiet"]


class Stretch(Frozen):
    """A part of the recording with one kind of sound. Talk over music is talk."""

    start_ms: int
    end_ms: int
    sound: Sound


class StreamSong(Frozen):
    """A song in a recording. `confidence`, from 0 to 1, is that it is one whole song."""

    start_ms: int
    end_ms: int
    confidence: float
    title: str | None = None
    artist: str | None = None
    named_by: Literal["songbook", "streamer", "model", "person"] | None = None
