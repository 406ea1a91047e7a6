"""Fingerprints of music, which tell whether two stretches of sound play the same notes."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.texture import FRAMES_PER_S, PITCH_CLASSES, Texture, mean_over

# The mean over this long is removed, so that two pieces are not alike merely by their key.
_KEY_WINDOW = 3 * FRAMES_PER_S

# A passage of this length is looked for this far away, which reaches the next verse or chorus.
_PASSAGE_S, _HORIZON_S = 4, 100
# So many passages on each side of a second speak for it.
_PASSAGES = 5


def fingerprint(pitches: Floats) -> Floats:
    """Return a unit vector for each frame: the pitch classes that stand out from those nearby."""
    shares = unit_rows(pitches.reshape(-1, PITCH_CLASSES))
    return unit_rows(shares - mean_over(shares, -_KEY_WINDOW, _KEY_WINDOW))


def unit_rows(rows: Floats) -> Floats:
    unit: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
    return unit


def recurrence(texture: Texture) -> Floats:
    """Return, for each second, how well the music beside it recurs on its other side.

    A song repeats its own chords, also under talk. Two different pieces share none.
    """
    forward = _passage_matches(texture)
    backward = np.zeros_like(forward)
    for lag in range(1, min(_HORIZON_S, len(forward))):
        backward[lag:, lag] = forward[:-lag, lag]
    before, after = np.zeros((2, len(forward)), np.float32)
    for step in range(_PASSAGES):
        lag = _PASSAGE_S + step
        before[lag:] += forward[:-lag, lag:].max(axis=1)
        after[: max(len(after) - step, 0)] += backward[step:, lag:].max(axis=1)
    mean: Floats = (np.maximum(before, after) / _PASSAGES).astype(np.float32)
    return mean


def _passage_matches(texture: Texture) -> Floats:
    """Return how well the passage at each second matches the one each number of seconds later."""
    seconds, lags = len(texture.pitches), _HORIZON_S * FRAMES_PER_S
    matches = np.empty((seconds, _HORIZON_S), np.float32)
    for first in range(0, seconds, _HORIZON_S):
        count = min(_HORIZON_S, seconds - first)
        own = (count + _PASSAGE_S) * FRAMES_PER_S
        frames = fingerprint(texture.pitches[first : first + count + _PASSAGE_S + _HORIZON_S])
        frames = np.pad(frames, ((0, own + lags - len(frames)), (0, 0)))
        by_frame = sliding_window_view((frames[:own] @ frames.T).ravel(), lags)[:: len(frames) + 1]
        by_second = by_frame.reshape(-1, FRAMES_PER_S, lags).mean(axis=1)
        by_passage = mean_over(by_second, 0, _PASSAGE_S)[:count]
        matches[first : first + count] = by_passage.reshape(count, _HORIZON_S, -1).max(axis=2)
    return matches
