"""Finds the songs in a recording. See docs/internals/song-detection.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.kinds import (
    build_timeline,
    classify_seconds,
    voice_prominence,
    voiced_cues,
    with_rap,
    with_refrains,
)
from pipelines.stream_clips.detection.segmentation import find_spans, select_songs, span_confidence
from pipelines.stream_clips.detection.texture import break_odds, measure_texture
from pipelines.stream_clips.songs import StreamSong, Stretch
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.speech.cues import SpeechCue


@dataclass(frozen=True)
class Detection:
    """The songs found, in order and unnamed, and a timeline of the whole recording."""

    songs: tuple[StreamSong, ...]
    timeline: tuple[Stretch, ...]


def detect(
    audio: Pcm,
    sound: NDArray[np.floating],
    cues: Sequence[SpeechCue],
    on_progress: ProgressCallback = ignore_progress,
) -> Detection:
    """Find the songs. `sound` is `resources.speech.listen(audio)`, and `cues` may be empty."""
    duration_ms = audio.duration_ms
    if len(sound) != ceil(duration_ms / 1000):
        raise ValueError(f"{len(sound)} s of sound features do not fit {duration_ms} ms of audio.")
    if not duration_ms:
        return Detection((), ())
    texture = measure_texture(audio, part_of(on_progress, 0, 0.9))
    breaks = break_odds(texture)
    on_progress(0.94)
    kinds = with_rap(with_refrains(classify_seconds(sound), cues), texture)
    on_progress(0.97)
    spans = find_spans(kinds, breaks, voice_prominence(texture))
    songs = tuple(
        StreamSong(
            start_ms=texture.quietest_ms_near(span.start),
            end_ms=min(texture.quietest_ms_near(span.end), duration_ms),
            confidence=span_confidence(span, kinds),
        )
        for span in select_songs(spans, kinds, cues)
    )
    on_progress(1)
    return Detection(songs, build_timeline(kinds, duration_ms))


def drop_hallucinations(cues: Sequence[SpeechCue], sound: NDArray[np.floating]) -> list[SpeechCue]:
    """Drop the cues that Whisper invents over instrumental music or silence."""
    return voiced_cues(cues, classify_seconds(sound))
