"""Classifies each second as singing, talk, music or quiet, from whisper-tiny's encoder."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.network import Floats, load_network
from pipelines.stream_clips.detection.series import mean_over, runs_of, sliding_windows
from pipelines.stream_clips.detection.texture import Texture
from pipelines.stream_clips.songs import Sound, Stretch

KINDS: tuple[Sound, ...] = get_args(Sound)
SINGING, TALK, MUSIC, QUIET = map(KINDS.index, ("singing", "talk", "music", "quiet"))

_BLOCK_S = 1024

_RAP_WINDOW_S = 5
# Each pair runs from the value where a sign of rap is absent to the one where it is clear.
_BEAT = (0.15, 0.27)
_LEVEL_SPREAD_DB = (3.5, 2.0)
_SYLLABLE_DEPTH_DB = (6.0, 11.0)
# The backing may drop out for a few bars while the rap continues.
_DROP_S = 15
# Talk over very loud music looks the same, so rap is never as certain as singing.
_MAX_RAP_PROBABILITY = 0.65

# Smoothing keeps a breath between two phrases from becoming a stretch.
_SMOOTHING_S = 3


def classify_seconds(sound: NDArray[np.floating]) -> Floats:
    """Return a row for each second, with the probability of each of `KINDS`."""
    kinds = np.empty((len(sound), len(KINDS)), np.float32)
    for start in range(0, len(sound), _BLOCK_S):
        lead = min(start, 1)
        rows = with_neighbours(sound[start - lead : start + _BLOCK_S + 1])[lead:][:_BLOCK_S]
        kinds[start : start + _BLOCK_S] = load_network("kinds").probabilities(rows)
    return kinds


def with_neighbours(sound: NDArray[np.floating]) -> Floats:
    """Blend each second with its neighbours, since one second may hold only a syllable."""
    rows = np.nan_to_num(sound.astype(np.float32), posinf=0, neginf=0)
    return 0.25 * rows + 0.75 * mean_over(rows, -1, 2)


def with_rap(kinds: Floats, texture: Texture) -> Floats:
    """Return `kinds` with rap counted as singing, since the encoder hears it as talk.

    Talk stands out from its background and ignores the beat. Rap is mixed into its backing, so its
    level hardly varies, and it falls on the beat, so its attacks repeat.
    """
    beat = mean_over(texture.rhythm, -_RAP_WINDOW_S, _RAP_WINDOW_S).max(axis=1)
    spread = sliding_windows(texture.loudness.mean(axis=1), -_RAP_WINDOW_S, _RAP_WINDOW_S).std(
        axis=1
    )
    signs = _ramp(beat, *_BEAT) * _ramp(spread, *_LEVEL_SPREAD_DB)
    lasting = mean_over(signs * kinds[:, TALK], -_RAP_WINDOW_S, _RAP_WINDOW_S)
    before, after = sliding_windows(lasting, -_DROP_S, 0), sliding_windows(lasting, 0, _DROP_S)
    amid_rap = np.minimum(before.max(axis=1), after.max(axis=1))
    rapped = kinds[:, TALK] * _MAX_RAP_PROBABILITY * np.maximum(signs, amid_rap)
    counted = kinds.copy()
    counted[:, SINGING] += rapped
    counted[:, TALK] -= rapped
    return counted


def voice_prominence(texture: Texture) -> Floats:
    """Return how far the level falls between syllables, from 0 to 1. It is low over a band."""
    low, high = np.quantile(texture.loudness, (0.1, 0.9), axis=1)
    return _ramp(mean_over(high - low, -2, 3), *_SYLLABLE_DEPTH_DB)


def _ramp(values: Floats, none: float, full: float) -> Floats:
    return ((values - none) / (full - none)).clip(0, 1)


def build_timeline(kinds: Floats, duration_ms: int) -> tuple[Stretch, ...]:
    likeliest = np.argmax(mean_over(kinds, -_SMOOTHING_S, _SMOOTHING_S + 1), axis=1)
    return tuple(
        Stretch(
            start_ms=start * 1000,
            end_ms=min(end * 1000, duration_ms),
            sound=KINDS[likeliest[start]],
        )
        for start, end in runs_of(likeliest)
    )
