"""What is found in a recording."""

from typing import Literal

from resources.frozen import Frozen

Sound = Literal["singing", "talk", "music", "quiet"]


class Stretch(Frozen):
    """A part of the recording with one kind of sound. Talk over music is talk."""

    start_ms: int
    end_ms: int
    sound: Sound


class Song(Frozen):
    """`confidence`, from 0 to 1, is that this is one whole song. A title is never guessed."""

    start_ms: int
    end_ms: int
    confidence: float
    title: str | None = None
    artist: str | None = None
    named_by: Literal["songbook", "streamer", "model", "person"] | None = None
