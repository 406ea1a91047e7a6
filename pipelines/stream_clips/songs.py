"""The songs and stretches of sound that are found in a recording."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import pydantic

from pipelines.stream_clips.doubts import Doubt, DoubtCode
from resources.frozen import Frozen
from resources.translation import N_

Sound = Literal["singing", "talk", "music", "quiet"]

_MAX_DOUBTED_CONFIDENCE = 0.45
_WHY_LEFT_OUT = {
    "record": N_("Left out, since it sounds like a record on the waiting or ending screen."),
    "false_start": N_("Left out, since it is a false start."),
    "little_singing": N_("Left out, since too little of it is sung."),
    "dropped_before": N_("Left out, since you dropped this music from an earlier stream."),
}


class Stretch(Frozen):
    """A part of the recording with one kind of sound. Talk over music is talk."""

    start_ms: int
    end_ms: int
    sound: Sound


class LeftOut(Frozen):
    """Music that was not taken for a song. A person can put it back."""

    start_ms: int
    end_ms: int
    reason: str

    @property
    def words(self) -> str:
        return _WHY_LEFT_OUT.get(self.reason, f"Left out, since {self.reason}.")


class StreamSong(Frozen):
    """A song in a recording. `confidence`, from 0 to 1, is that it is one whole song.

    `doubts` holds those that no person has settled. `all_doubts` adds the lack of a title.
    `named_in` is the earlier stream in which a person gave the title.
    """

    start_ms: int
    end_ms: int
    confidence: float
    title: str | None = None
    artist: str | None = None
    named_by: Literal["songbook", "streamer", "chat", "model", "person"] | None = None
    named_in: str | None = None
    doubts: tuple[Doubt, ...] = ()

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_stored(cls, stored: Any) -> Any:
        is_from_chat = isinstance(stored, dict) and stored.get("named_by_chat")
        return {**stored, "named_by": "chat"} if is_from_chat else stored

    def as_stored(self) -> dict[str, Any]:
        """Return it as JSON that release 0.1.0 can read, which knows no `named_by` of `chat`."""
        chat = {"named_by": "streamer", "named_by_chat": True} if self.named_by == "chat" else {}
        return self.model_dump(mode="json") | chat

    @property
    def all_doubts(self) -> tuple[Doubt, ...]:
        return self.doubts if self.title else (*self.doubts, Doubt(code=DoubtCode.UNNAMED))

    def with_doubts(self, *doubts: Doubt) -> Self:
        """Return the song with these doubts too, in order of time."""
        merged = sorted(dict.fromkeys((*self.doubts, *doubts)), key=lambda each: each.at_ms or 0)
        ceiling = _MAX_DOUBTED_CONFIDENCE if any(d.is_about_the_cut for d in doubts) else 1
        confidence = min(self.confidence, ceiling)
        return self.model_copy(update={"doubts": tuple(merged), "confidence": confidence})


def overlap_ms(one: StreamSong | LeftOut, other: StreamSong | LeftOut) -> int:
    return max(min(one.end_ms, other.end_ms) - max(one.start_ms, other.start_ms), 0)


def as_given(
    start_ms: int, end_ms: int, title: str | None, artist: str | None, known: Sequence[StreamSong]
) -> StreamSong:
    """Return the song that a person has given. Any change to a known song settles its doubts.

    Unchanged times keep their confidence, and unchanged names their source.
    """
    song = StreamSong(start_ms=start_ms, end_ms=end_ms, title=title, artist=artist, confidence=1)
    near = [other for other in known if overlap_ms(song, other)]
    timed = next((s for s in near if (s.start_ms, s.end_ms) == (start_ms, end_ms)), None)
    if timed and (timed.title, timed.artist) == (title, artist):
        return timed
    named = next((s for s in near if (s.title, s.artist) == (title, artist)), None)
    return song.model_copy(
        update={
            "confidence": timed.confidence if timed else song.confidence,
            "named_by": named.named_by if named else title and "person",
            "named_in": named and named.named_in,
        }
    )


def still_left_out(left_out: Sequence[LeftOut], songs: Sequence[StreamSong]) -> list[LeftOut]:
    """Return the music that no person has put back."""
    return [
        each
        for each in left_out
        if 2 * sum(overlap_ms(each, song) for song in songs) < each.end_ms - each.start_ms
    ]
