"""Finds the songs in a recording. See docs/internals/song-detection.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.candidates import find_candidates
from pipelines.stream_clips.detection.checks import Checks, confidence
from pipelines.stream_clips.detection.holes import find_holes
from pipelines.stream_clips.detection.kinds import (
    build_timeline,
    classify_seconds,
    voiced_cues,
    with_rap,
    with_refrains,
)
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.segmentation import is_sung, select_songs
from pipelines.stream_clips.detection.texture import Texture, measure_texture
from pipelines.stream_clips.songs import LeftOut, StreamSong, Stretch
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.speech.cues import SpeechCue


@dataclass(frozen=True)
class Detection:
    """The songs found, in order and unnamed, and a timeline of the whole recording."""

    songs: tuple[StreamSong, ...]
    timeline: tuple[Stretch, ...]
    left_out: tuple[LeftOut, ...] = ()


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
    texture = measure_texture(audio, part_of(on_progress, 0, 0.7))
    found = find_songs(texture, classify_seconds(sound), cues, duration_ms)
    on_progress(1)
    return found


def find_songs(
    texture: Texture, heard: Floats, cues: Sequence[SpeechCue], duration_ms: int
) -> Detection:
    """Find the songs in what was measured. `heard` holds the kinds that the network gave."""

    def times(start: int, end: int) -> dict[str, int]:
        start_ms, end_ms = map(texture.quietest_ms_near, (start, end))
        return {"start_ms": start_ms, "end_ms": min(end_ms, duration_ms)}

    heard = with_refrains(heard, cues)
    kinds, holes = with_rap(heard, texture), find_holes(texture)
    spans, restarts = find_candidates(kinds, heard, texture, holes)
    selected = select_songs(spans, kinds, cues)
    checks = Checks(selected, kinds, heard, texture, holes, restarts)
    songs, left_out = [], []
    for span in spans:
        edges = times(span.start, span.end)
        if span in selected and not checks.is_record(span):
            song = StreamSong.model_validate({**edges, "confidence": confidence(span, kinds)})
            songs.append(song.with_doubts(*checks.doubts(span, song)))
        elif is_sung(span, kinds):
            left_out.append(
                LeftOut(**edges, reason="record" if span in selected else "little_singing")
            )
    left_out += (
        LeftOut(**times(restart.attempt_start, restart.attempt_end), reason="false_start")
        for restart in restarts
        if restart.is_sure
    )
    left_out.sort(key=lambda each: each.start_ms)
    return Detection(tuple(songs), build_timeline(kinds, duration_ms), tuple(left_out))


def drop_hallucinations(cues: Sequence[SpeechCue], sound: NDArray[np.floating]) -> list[SpeechCue]:
    """Drop the cues that Whisper invents over instrumental music or silence."""
    return voiced_cues(cues, classify_seconds(sound))
