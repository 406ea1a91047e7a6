"""Compares music with that of another recording: the same record, or the same song."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pipelines.stream_clips.detection.fingerprint import fingerprint, unit_rows
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.texture import FRAMES_PER_S, PITCH_CLASSES, pitch_classes
from resources.media.pcm import Pcm

_FRAME_MS = 1000 // FRAMES_PER_S
_BLOCK_MS = 60_000
_STORED, _SCALE = np.dtype("i1"), 127

# A record is compared in pieces, at several offsets within a frame. Most pieces must be the same.
_PIECE_FRAMES, _MIN_PIECES = 5 * FRAMES_PER_S, 4
_OFFSET_STEP_MS = 16
# The same record is over 0.9 alike, and other singing to the same backing track under 0.85.
_SAME_RECORD = 0.88
_WORTH_ALIGNING = 0.35

_FRAMES_PER_CHORD = 4
_KEYS_TRIED = 3
# Chords of different songs are about this alike. Skipping one, to follow the tempo, has a cost.
_CHANCE, _SKIP_COST = 0.15, 0.2


@dataclass(frozen=True)
class Music:
    """The fingerprint of a song or a record."""

    frames: Floats

    @classmethod
    def of(cls, audio: Pcm, start_ms: int, end_ms: int) -> Self:
        blocks = []
        for at_ms in range(start_ms, end_ms, _BLOCK_MS):
            length_ms = min(_BLOCK_MS, end_ms - at_ms)
            # The last frames reach beyond the block.
            pitches = pitch_classes(audio.read(at_ms, at_ms + length_ms + 1000))
            blocks.append(pitches[: length_ms // _FRAME_MS])
        return cls(fingerprint(np.concatenate(blocks)))

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        frames = np.frombuffer(stored, _STORED).reshape(-1, PITCH_CLASSES)
        return cls((frames / _SCALE).astype(np.float32))

    def to_bytes(self) -> bytes:
        return np.round(self.frames * _SCALE).astype(_STORED).tobytes()

    @cached_property
    def chords(self) -> Floats:
        """The frames blurred in time and pitch, so that another tempo or tuning still fits."""
        whole = len(self.frames) // _FRAMES_PER_CHORD * _FRAMES_PER_CHORD
        chords = self.frames[:whole].reshape(-1, _FRAMES_PER_CHORD, PITCH_CLASSES).mean(axis=1)
        return unit_rows(chords + 0.7 * (np.roll(chords, 1, axis=1) + np.roll(chords, -1, axis=1)))


def same_record(audio: Pcm, start_ms: int, music: Music, record: Music) -> range:
    """Return the milliseconds in which `record` itself plays, or an empty range.

    `music` is the fingerprint of `audio` from `start_ms`.
    """
    lag, total = _best_lag(music.frames, record.frames)
    first = max(lag, 1)
    pieces = (min(lag + len(record.frames), len(music.frames) - 1) - first) // _PIECE_FRAMES
    count = pieces * _PIECE_FRAMES
    if pieces < _MIN_PIECES or total < _WORTH_ALIGNING * count:
        return range(0)
    wanted = record.frames[first - lag :][:count]
    at_ms, length_ms = start_ms + first * _FRAME_MS, count * _FRAME_MS
    for offset_ms in range(-_FRAME_MS // 2, _FRAME_MS // 2, _OFFSET_STEP_MS):
        heard = Music.of(audio, at_ms + offset_ms, at_ms + offset_ms + length_ms).frames
        by_piece = (heard * wanted).sum(axis=1).reshape(pieces, -1).mean(axis=1)
        if np.quantile(by_piece, 0.25) >= _SAME_RECORD:
            return range(at_ms, at_ms + length_ms)
    return range(0)


def _best_lag(one: Floats, other: Floats) -> tuple[int, float]:
    """Return the frame of `one` at which `other` fits best, and the sum of their similarity."""
    size = 1 << (len(one) + len(other)).bit_length()
    spectra = np.fft.rfft(one, size, axis=0) * np.fft.rfft(other, size, axis=0).conj()
    sums = np.fft.irfft(spectra.sum(axis=1))
    lag = int(sums.argmax())
    return lag if lag < len(one) else lag - size, float(sums[lag])


def harmony_match(one: Music, other: Music) -> float:
    """Return how well the chords agree over the longer of the two, in any key and tempo.

    Different songs score under 0.35, and another performance of one song usually over 0.5.
    """
    ours, theirs = one.chords, other.chords
    together, others = ours.T @ ours, theirs.T @ theirs
    fits = [(together * np.roll(others, (key, key), (0, 1))).sum() for key in range(PITCH_CLASSES)]
    keys = np.argsort(fits)[-_KEYS_TRIED:]
    gains = np.stack([ours @ np.roll(theirs, key, axis=1).T for key in keys], axis=1) - _CHANCE
    # The best local alignment that ends at each pair of chords, after two rows and columns of 0.
    totals = np.zeros((len(ours) + 2, _KEYS_TRIED, len(theirs) + 2), np.float32)
    for row, gain in enumerate(gains, 2):
        skipping = np.maximum(totals[row - 1, :, :-2], totals[row - 2, :, 1:-1]) - _SKIP_COST
        totals[row, :, 2:] = (np.maximum(totals[row - 1, :, 1:-1], skipping) + gain).clip(0)
    return float(totals.max()) / max(len(ours), len(theirs)) + _CHANCE
