"""Finding the songs in a recording. See docs/song-detection.md."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.breaks import breaks_in
from pipelines.stream_clips.detection.kinds import kinds_of
from pipelines.stream_clips.detection.segmentation import spans_in
from pipelines.stream_clips.detection.texture import texture_of
from pipelines.stream_clips.detection.timeline import timeline_of
from pipelines.stream_clips.detection.words import voiced, with_words
from pipelines.stream_clips.songs import Song, Stretch
from resources.media.pcm import Pcm
from resources.speech.cues import Cue
from resources.watching import Watch, part_of, unwatched

__all__ = ["Detection", "detect", "heard"]


@dataclass(frozen=True)
class Detection:
    """`songs` are in order, apart and unnamed. `timeline` covers the whole recording."""

    songs: tuple[Song, ...]
    timeline: tuple[Stretch, ...]


def detect(
    audio: Pcm, sound: NDArray[np.floating], cues: Sequence[Cue], watch: Watch = unwatched
) -> Detection:
    """`sound` is what `resources.speech.listen` gives for `audio`. `cues` may be empty."""
    duration_ms = audio.duration_ms
    if not duration_ms:
        return Detection((), ())
    breaks = breaks_in(texture_of(audio, part_of(watch, 0, 0.9)))
    watch(0.95)
    kinds = with_words(kinds_of(sound[: len(breaks)]), cues)
    songs = tuple(
        Song(
            start_ms=span.start * 1000,
            end_ms=min(span.end * 1000, duration_ms),
            confidence=span.confidence,
        )
        for span in spans_in(kinds, breaks)
    )
    watch(1)
    return Detection(songs, timeline_of(kinds, duration_ms))


def heard(cues: Sequence[Cue], sound: NDArray[np.floating]) -> list[Cue]:
    """The cues without the text that Whisper invents over music alone or silence."""
    return voiced(cues, kinds_of(sound))
