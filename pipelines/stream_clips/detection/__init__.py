"""Finding the songs in a recording. See docs/internals/song-detection.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.breaks import breaks_in
from pipelines.stream_clips.detection.kinds import kinds_of
from pipelines.stream_clips.detection.rap import prominence_in, with_rap
from pipelines.stream_clips.detection.segmentation import spans_in
from pipelines.stream_clips.detection.texture import texture_of
from pipelines.stream_clips.detection.timeline import timeline_of
from pipelines.stream_clips.detection.verdict import confidence_in, songs_among
from pipelines.stream_clips.detection.words import voiced, with_words
from pipelines.stream_clips.songs import Song, Stretch
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.speech.cues import Cue

__all__ = ["Detection", "detect", "heard"]


@dataclass(frozen=True)
class Detection:
    """`songs` are in order, apart and unnamed. `timeline` covers the whole recording."""

    songs: tuple[Song, ...]
    timeline: tuple[Stretch, ...]


def detect(
    audio: Pcm,
    sound: NDArray[np.floating],
    cues: Sequence[Cue],
    watch: ProgressCallback = ignore_progress,
) -> Detection:
    """`sound` is what `resources.speech.listen` gives for `audio`. `cues` may be empty."""
    duration_ms = audio.duration_ms
    if len(sound) != ceil(duration_ms / 1000):
        raise ValueError(f"{len(sound)} s of sound features do not fit {duration_ms} ms of audio.")
    if not duration_ms:
        return Detection((), ())
    texture = texture_of(audio, part_of(watch, 0, 0.9))
    breaks = breaks_in(texture)
    watch(0.94)
    kinds = with_rap(with_words(kinds_of(sound), cues), texture)
    watch(0.97)
    spans = spans_in(kinds, breaks, prominence_in(texture))
    songs = tuple(
        Song(
            start_ms=texture.quietest_ms_near(span.start),
            end_ms=min(texture.quietest_ms_near(span.end), duration_ms),
            confidence=confidence_in(span, kinds),
        )
        for span in songs_among(spans, kinds, cues)
    )
    watch(1)
    return Detection(songs, timeline_of(kinds, duration_ms))


def heard(cues: Sequence[Cue], sound: NDArray[np.floating]) -> list[Cue]:
    """The cues without the text that Whisper invents over music alone or silence."""
    return voiced(cues, kinds_of(sound))
