"""The songs and stretches of sound that are found in a recording."""

from typing import Literal, Self

from pipelines.stream_clips.doubts import Doubt, DoubtCode
from resources.frozen import Frozen

Sound = Literal["singing", "talk", "music", "quiet"]


class Stretch(Frozen):
    """A part of the recording with one kind of sound. Talk over music is talk."""

    start_ms: int
    end_ms: int
    sound: Sound


class StreamSong(Frozen):
    """A song in a recording. `confidence`, from 0 to 1, is that it is one whole song.

    `doubts` holds those that no person has settled. `all_doubts` adds the lack of a title.
    """

    start_ms: int
    end_ms: int
    confidence: float
    title: str | None = None
    artist: str | None = None
    named_by: Literal["songbook", "streamer", "chat", "model", "person"] | None = None
    doubts: tuple[Doubt, ...] = ()

    @property
    def all_doubts(self) -> tuple[Doubt, ...]:
        return self.doubts if self.title else (*self.doubts, Doubt(code=DoubtCode.UNNAMED))

    def with_doubts(self, *doubts: Doubt) -> Self:
        """Return the song with these doubts too, in order of time."""
        merged = sorted(dict.fromkeys((*self.doubts, *doubts)), key=lambda each: each.at_ms or 0)
        return self.model_copy(update={"doubts": tuple(merged)})

    def approved(self) -> Self:
        """Return the song without doubts, as a person has accepted it."""
        return self.model_copy(update={"doubts": ()})
