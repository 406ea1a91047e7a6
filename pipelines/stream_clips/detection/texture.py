"""Measures each second's loudness, timbre, harmony and rhythm, and finds breaks in the music."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.network import Floats, load_network
from resources.media.pcm import RATE, Pcm
from resources.progress import ProgressCallback, ignore_progress

TICKS_PER_S = 10
SILENCE_DB = -80

_BLOCK_S = 60
# Short frames follow the attacks, and long ones resolve the pitches.
_SHORT_FRAME, _SHORT_PER_S = 512, 50
_LONG_FRAME, FRAMES_PER_S = 4096, 8
_BAND_EDGES = np.round(np.geomspace(3, 240, 17) - 1).astype(int)
_PITCH_RANGE_HZ = (100, 2000)
# Thirds of a semitone, so that a change of tuning shows as well as a change of key.
PITCH_CLASSES = 36
# From 0.2 s to 2 s, which spans the beats and bars of most music.
_BEAT_LAGS = range(10, 100)
_BEAT_REACH_S = 2
_SYLLABLE_DEPTH_DB = (6.0, 11.0)

# A short window locates a change, and a long one tells a new piece from a new verse.
_WINDOWS_S = (3, 10, 25)
# Room noise hides deeper dips, so the classifier must not rely on them.
_MAX_DIP_DB = 30
_MAX_PROBABILITY = 0.9999


@dataclass(frozen=True)
class Texture:
    """Features with a row per second.

    `loudness` is in decibels, with a column per tick. `pitches` has a second's frames side by side.
    """

    loudness: Floats
    timbre: Floats
    pitches: Floats
    rhythm: Floats

    @cached_property
    def floor(self) -> Floats:
        """The level between syllables and notes, which is that of the backing if there is one."""
        floor: Floats = np.quantile(self.loudness, 0.2, axis=1).astype(np.float32)
        return floor

    @cached_property
    def prominence(self) -> Floats:
        """How far the level falls between syllables, from 0 to 1. It is low over a band."""
        low, high = np.quantile(self.loudness, (0.1, 0.9), axis=1)
        depth = mean_over(high - low, -2, 3)
        return np.interp(depth, _SYLLABLE_DEPTH_DB, (0, 1)).astype(np.float32)

    @property
    def frames(self) -> Floats:
        """The strength of each pitch class, with a row per frame."""
        return self.pitches.reshape(-1, PITCH_CLASSES)

    @cached_property
    def harmony(self) -> Floats:
        """The share of each pitch class in each second."""
        profile = self.frames.reshape(-1, FRAMES_PER_S, PITCH_CLASSES)[:, ::2].sum(axis=1)
        shares: Floats = profile / (profile.sum(axis=1, keepdims=True) + 1e-6)
        return shares

    def of_seconds(self, seconds: NDArray[np.intp]) -> "Texture":
        """Return the texture of these seconds alone."""
        measures = (self.loudness, self.timbre, self.pitches, self.rhythm)
        return Texture(*(measure[seconds] for measure in measures))

    def quietest_ms_near(self, second: int) -> int:
        """Return the quietest time within a second of `second`. The recording's ends stay."""
        if not 0 < second < len(self.loudness):
            return second * 1000
        tick = int(self.loudness[second - 1 : second + 1].argmin())
        return (second - 1) * 1000 + tick * 1000 // TICKS_PER_S


def measure_texture(audio: Pcm, on_progress: ProgressCallback = ignore_progress) -> Texture:
    seconds = ceil(audio.duration_ms / 1000)
    widths = (TICKS_PER_S, len(_BAND_EDGES) - 1, FRAMES_PER_S * PITCH_CLASSES, len(_BEAT_LAGS))
    arrays = [np.empty((seconds, width), np.float32) for width in widths]
    for start in range(0, seconds, _BLOCK_S):
        on_progress(start / seconds)
        count = min(_BLOCK_S, seconds - start)
        samples = audio.read(start * 1000, (start + count + _BEAT_REACH_S) * 1000)
        samples = np.pad(samples, (0, (count + _BEAT_REACH_S) * RATE - len(samples)))
        bands = _bands(samples)
        pitches = pitch_classes(samples).reshape(-1, FRAMES_PER_S * PITCH_CLASSES)
        measures = (_loudness(samples), _timbre(bands), pitches, _rhythm(bands))
        for array, measure in zip(arrays, measures, strict=True):
            array[start : start + count] = measure[:count]
    return Texture(*arrays)


def _decibels(power: Floats) -> Floats:
    decibels: Floats = 10 * np.log10(power + np.float32(10 ** (SILENCE_DB / 10)))
    return decibels


def _loudness(samples: Floats) -> Floats:
    return _decibels(samples.reshape(-1, TICKS_PER_S, RATE // TICKS_PER_S).var(axis=2))


def _magnitudes(samples: Floats, frame: int, per_second: int) -> Floats:
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (0, frame - 1)), frame)
    window = (np.hanning(frame) * 2 / frame).astype(np.float32)
    return np.abs(np.fft.rfft(frames[:: RATE // per_second] * window)).astype(np.float32)


def _bands(samples: Floats) -> Floats:
    """The power of each short frame in each band."""
    power = _magnitudes(samples, _SHORT_FRAME, _SHORT_PER_S) ** 2
    return np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1]


def _timbre(bands: Floats) -> Floats:
    levels = _decibels(bands.reshape(-1, _SHORT_PER_S, bands.shape[1]).mean(axis=1))
    shape: Floats = levels - levels.mean(axis=1, keepdims=True)
    return shape


def pitch_classes(samples: Floats) -> Floats:
    """Return each frame's pitch classes from the spectrum's peaks, which excludes drums."""
    low, high = (hertz * _LONG_FRAME // RATE for hertz in _PITCH_RANGE_HZ)
    spectrum = np.sqrt(_magnitudes(samples, _LONG_FRAME, FRAMES_PER_S)[:, low - 3 : high + 3])
    peaks = np.maximum(spectrum[:, 3:-3] - np.maximum(spectrum[:, :-6], spectrum[:, 6:]), 0)
    classes = np.round(np.log2(np.arange(low, high)) * PITCH_CLASSES).astype(int) % PITCH_CLASSES
    folded: Floats = peaks @ np.eye(PITCH_CLASSES, dtype=np.float32)[classes]
    return folded


def _rhythm(bands: Floats) -> Floats:
    """How well the attacks of each second match those that follow at each lag."""
    levels = _decibels(bands)
    rises = np.diff(levels, axis=0, prepend=levels[:1]).clip(0, 12).mean(axis=1)
    seconds = rises.reshape(-1, _SHORT_PER_S)
    seconds = seconds - seconds.mean(axis=1, keepdims=True)
    seconds /= np.linalg.norm(seconds, axis=1, keepdims=True) + 1e-3
    later = (np.roll(seconds, -lag) for lag in _BEAT_LAGS)
    return np.stack([(seconds * shifted).sum(axis=1) for shifted in later], axis=1)


def break_odds(texture: Texture) -> Floats:
    """Return the log odds that the music changes at the start of each second."""
    predicted = load_network("breaks").probabilities(contrasts(texture))[:, 1]
    probability = predicted.clip(1 - _MAX_PROBABILITY, _MAX_PROBABILITY)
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


def mean_over(values: Floats, first: int, last: int) -> Floats:
    """Return the mean from `t + first` up to `t + last` for each `t`, repeating the end rows."""
    reach = max(abs(first), abs(last))
    padding = [(reach + 1, reach)] + [(0, 0)] * (values.ndim - 1)
    totals = np.pad(values, padding, mode="edge").cumsum(axis=0, dtype=np.float64)
    sums = totals[reach + last :][: len(values)] - totals[reach + first :][: len(values)]
    means: Floats = (sums / (last - first)).astype(np.float32)
    return means


def sliding_windows(values: Floats, first: int, last: int) -> Floats:
    """Return a view of the values from `t + first` up to `t + last` for each `t`."""
    reach = max(abs(first), abs(last))
    padded = np.pad(values, reach, mode="edge")
    spans = np.lib.stride_tricks.sliding_window_view(padded, last - first)
    return spans[reach + first :][: len(values)]


def runs_of(values: NDArray[np.intp]) -> list[tuple[int, int]]:
    """The start and end of each run of equal values."""
    starts = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(values)], strict=True))
