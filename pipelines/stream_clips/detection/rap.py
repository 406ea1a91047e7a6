"""Telling rap, which the encoder hears as talk, from talk over music.

Talk stands out from its background and ignores the beat. Rap is mixed into its backing, so the
level hardly moves, and it falls on the beat, so the attacks still repeat.
"""

import numpy as np

from pipelines.stream_clips.detection.kinds import SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.series import mean_over, spans_of
from pipelines.stream_clips.detection.texture import Texture

_VIEW_S = 5
# Each pair runs from where a sign is absent to where it is plain.
_BEAT = (0.15, 0.27)
_SWAY_DB = (3.5, 2.0)
_SYLLABLE_DEPTH_DB = (6.0, 11.0)
# The backing may drop out for a few bars, while the rap goes on.
_DROP_S = 15
# Talk over very loud music looks the same, so rap is never as sure as singing.
_SUREST = 0.65


def with_rap(kinds: Floats, texture: Texture) -> Floats:
    """`kinds`, with talk that is part of the music counted as singing."""
    beat = mean_over(texture.rhythm, -_VIEW_S, _VIEW_S).max(axis=1)
    sway = spans_of(texture.loudness.mean(axis=1), -_VIEW_S, _VIEW_S).std(axis=1)
    signs = _ramp(beat, *_BEAT) * _ramp(sway, *_SWAY_DB)
    lasting = mean_over(signs * kinds[:, TALK], -_VIEW_S, _VIEW_S)
    before, after = spans_of(lasting, -_DROP_S, 0), spans_of(lasting, 0, _DROP_S)
    amid_rap = np.minimum(before.max(axis=1), after.max(axis=1))
    rapped = kinds[:, TALK] * _SUREST * np.maximum(signs, amid_rap)
    counted = kinds.copy()
    counted[:, SINGING] += rapped
    counted[:, TALK] -= rapped
    return counted


def prominence_in(texture: Texture) -> Floats:
    """From 0 to 1, how far the sound falls between syllables: little if a band plays on."""
    low, high = np.quantile(texture.loudness, (0.1, 0.9), axis=1)
    return _ramp(mean_over(high - low, -2, 3), *_SYLLABLE_DEPTH_DB)


def _ramp(values: Floats, none: float, full: float) -> Floats:
    return ((values - none) / (full - none)).clip(0, 1)
