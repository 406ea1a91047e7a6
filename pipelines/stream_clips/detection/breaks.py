"""Finds breaks between pieces of music, from a dip in loudness and a change across it."""

from collections.abc import Iterator

import numpy as np

from pipelines.stream_clips.detection.network import Floats, load_network
from pipelines.stream_clips.detection.series import mean_over, sliding_windows
from pipelines.stream_clips.detection.texture import Texture

# A short window locates a change, and a long one tells a new piece from a new verse.
_WINDOWS_S = (3, 10, 25)
# Room noise hides deeper dips, so the classifier must not rely on them.
_MAX_DIP_DB = 30
_MAX_PROBABILITY = 0.9999


def break_odds(texture: Texture) -> Floats:
    """Return the log odds that the music changes at the start of each second."""
    probability = (
        load_network("breaks")
        .probabilities(contrasts(texture))[:, 1]
        .clip(1 - _MAX_PROBABILITY, _MAX_PROBABILITY)
    )
    odds: Floats = np.log(probability / (1 - probability))
    return odds


def contrasts(texture: Texture) -> Floats:
    """Return, for each second, features of how the sound before it differs from that after."""
    level = texture.loudness.mean(axis=1)
    return np.stack([*_dips(texture, level), *_changes(texture, level)], axis=1)


def _dips(texture: Texture, level: Floats) -> Iterator[Floats]:
    before = np.quantile(sliding_windows(level, -15, 0), 0.7, axis=1).astype(np.float32)
    after = np.quantile(sliding_windows(level, 0, 15), 0.7, axis=1).astype(np.float32)
    lowest = sliding_windows(texture.loudness.min(axis=1), -1, 1).min(axis=1)
    behind = [mean_over(level, first, last) for first, last in ((-1, 0), (-2, -1), (-5, -2))]
    ahead = [mean_over(level, first, last) for first, last in ((0, 1), (1, 2), (2, 5))]
    depths = [before - low for low in (lowest, after, *behind)]
    depths += [after - low for low in (lowest, *ahead)]
    # In music with many rests, one more dip means little.
    depths.append(mean_over(level - texture.loudness.min(axis=1), -15, 15))
    for depth in depths:
        yield depth.clip(-_MAX_DIP_DB, _MAX_DIP_DB)


def _changes(texture: Texture, level: Floats) -> Iterator[Floats]:
    # A pause has no timbre, key or beat of its own, so quiet seconds count for little.
    weight = np.power(10, level[:, None] / 40, dtype=np.float32)
    for window in _WINDOWS_S:
        before, after = _either_side(texture.timbre, weight, window)
        yield np.log1p(np.abs(before - after).mean(axis=1))
        for measure in (texture.harmony, texture.rhythm):
            before, after = _either_side(measure, weight, window)
            yield np.linalg.norm(before - after, axis=1)
            yield _correlation(before, after)


def _either_side(measure: Floats, weight: Floats, window: int) -> tuple[Floats, Floats]:
    before, after = (
        mean_over(measure * weight, first, last) / mean_over(weight, first, last)
        for first, last in ((-window, 0), (0, window))
    )
    return before, after


def _correlation(one: Floats, other: Floats) -> Floats:
    one, other = (rows - rows.mean(axis=1, keepdims=True) for rows in (one, other))
    scale = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    correlation: Floats = (one * other).sum(axis=1) / (scale + 1e-9)
    return correlation
