"""The words that belong to a song: those sung in it, and those said just before and after."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipelines.stream_clips.songs import Song
from resources.speech.cues import Cue

_BEFORE_MS = 45_000
_AFTER_MS = 30_000
# People talk over the intro and the outro.
_OVERLAP_MS = 10_000


@dataclass(frozen=True)
class Surroundings:
    before: tuple[str, ...]
    during: tuple[str, ...]
    after: tuple[str, ...]


def surroundings(song: Song, cues: Sequence[Cue], others: Sequence[Song] = ()) -> Surroundings:
    """What is said on the far side of another song is not about this one."""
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
