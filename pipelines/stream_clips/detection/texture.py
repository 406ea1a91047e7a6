"""The loudness, timbre, harmony and rhythm of each second, measured from the samples."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from pipelines.stream_clips.detection.network import Floats
from resources.media.pcm import RATE, Pcm
from resources.progress import ProgressCallback, ignore_progress

TICKS_PER_S = 10
SILENCE_DB = -80

_BLOCK_S = 60
# Short frames follow the attacks, and long ones resolve the pitches.
_SHORT_FRAME, _SHORT_PER_S = 512, 50
_LONG_FRAME, _LONG_PER_S = 4096, 4
_BAND_EDGES = np.round(np.geomspace(3, 240, 17) - 1).astype(int)
_PITCH_RANGE_HZ = (100, 2000)
# Thirds of a semitone, so that a change of tuning shows as well as a change of key.
_PITCH_CLASSES = 36
# From 0.2 s to 2 s, which spans the beats and bars of most music.
_BEAT_LAGS = range(10, 100)
_BEAT_REACH_S = 2


@dataclass(frozen=True)
class Texture:
    """Features with a row per second. `loudness` is in decibels, with a column per tick."""

    loudness: Floats
    timbre: Floats
    harmony: Floats
    rhythm: Floats

    def quietest_ms_near(self, second: int) -> int:
        """Return the quietest time within a second of `second`. The recording's ends stay."""
        if not 0 < second < len(self.loudness):
            return second * 1000
        tick = int(self.loudness[second - 1 : second + 1].argmin())
        return (second - 1) * 1000 + tick * 1000 // TICKS_PER_S


def measure_texture(audio: Pcm, progress: ProgressCallback = ignore_progress) -> Texture:
    seconds = ceil(audio.duration_ms / 1000)
    widths = (TICKS_PER_S, len(_BAND_EDGES) - 1, _PITCH_CLASSES, len(_BEAT_LAGS))
    arrays = [np.empty((seconds, width), np.float32) for width in widths]
    for start in range(0, seconds, _BLOCK_S):
        progress(start / seconds)
        count = min(_BLOCK_S, seconds - start)
        samples = audio.read(start * 1000, (start + count + _BEAT_REACH_S) * 1000)
        samples = np.pad(samples, (0, (count + _BEAT_REACH_S) * RATE - len(samples)))
        bands = _bands(samples)
        measures = (_loudness(samples), _timbre(bands), _harmony(samples), _rhythm(bands))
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


def _harmony(samples: Floats) -> Floats:
    """Return pitch-class shares from the spectrum's peaks, which excludes drums and noise."""
    low, high = (hertz * _LONG_FRAME // RATE for hertz in _PITCH_RANGE_HZ)
    spectrum = np.sqrt(_magnitudes(samples, _LONG_FRAME, _LONG_PER_S)[:, low - 3 : high + 3])
    peaks = np.maximum(spectrum[:, 3:-3] - np.maximum(spectrum[:, :-6], spectrum[:, 6:]), 0)
    classes = np.round(np.log2(np.arange(low, high)) * _PITCH_CLASSES).astype(int) % _PITCH_CLASSES
    folded = peaks @ np.eye(_PITCH_CLASSES, dtype=np.float32)[classes]
    profile = folded.reshape(-1, _LONG_PER_S, _PITCH_CLASSES).sum(axis=1)
    shares: Floats = profile / (profile.sum(axis=1, keepdims=True) + 1e-6)
    return shares


def _rhythm(bands: Floats) -> Floats:
    """How well the attacks of each second match those that follow at each lag."""
    levels = _decibels(bands)
    rises = np.diff(levels, axis=0, prepend=levels[:1]).clip(0, 12).mean(axis=1)
    seconds = rises.reshape(-1, _SHORT_PER_S)
    seconds = seconds - seconds.mean(axis=1, keepdims=True)
    seconds /= np.linalg.norm(seconds, axis=1, keepdims=True) + 1e-3
    later = (np.roll(seconds, -lag) for lag in _BEAT_LAGS)
    return np.stack([(seconds * shifted).sum(axis=1) for shifted in later], axis=1)
