"""Finds what a dropped connection leaves in a recording: gaps, repeats and broken pictures."""

from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np
from numpy.typing import NDArray

from resources.media.index import Excerpt, Index
from resources.media.tracks import SoundTrack, Track, decoded

_SHORTEST_GAP_SECONDS = 0.5
_LONGEST_STILL_SECONDS = 2.0
# A broken packet this near an end of the sound is part of that interruption.
_EDGE_SECONDS = 0.5
# Far more than a server sends again to a recorder that reconnects.
_LONGEST_REPEAT_SECONDS = 120
_LEAST_REPEATED_PACKETS = 10

_WINDOW_SECONDS = 0.064
# Spliced songs stay below this, so a higher value shows that nothing is missing.
_COHERENT = 0.3


@dataclass(frozen=True)
class Gap:
    """A time without sound packets.

    It `is_skipped` if it has no pictures either. It `is_lost` unless the sound shows that only the
    clock leapt.
    """

    start: float
    end: float
    is_skipped: bool
    is_lost: bool


def gaps_in(index: Index) -> Iterator[Gap]:
    times = np.maximum.accumulate(index.sound.times)
    step, frames = _usual_step(times), _frame_times(index)
    for before in np.flatnonzero(np.diff(times) > step + _SHORTEST_GAP_SECONDS):
        start, end = float(times[before]) + step, float(times[before + 1])
        shown = np.count_nonzero((frames > start) & (frames < end)) * _usual_step(frames)
        is_skipped = bool(shown < (end - start) / 2)
        yield Gap(start, end, is_skipped, not (is_skipped and _continues(index.sound, start, end)))


def picture_faults(run: Excerpt) -> Iterator[tuple[float, float]]:
    """Yield the times within unbroken sound at which the picture is damaged or stands still."""
    frames = _frame_times(run.index)
    longest = max(_LONGEST_STILL_SECONDS, 3 * _usual_step(frames))
    edges = np.array([run.start, *frames[(frames > run.start) & (frames < run.end)], run.end])
    for before in np.flatnonzero(np.diff(edges) > longest):
        yield float(edges[before]), float(edges[before + 1])
    for track in run.index.pictures:
        keys = np.array([*track.times[list(track.keyframes)], track.end])
        for time in map(float, track.times[sorted(track.damaged)]):
            if run.start + _EDGE_SECONDS < time < run.end - _EDGE_SECONDS:
                # The pictures up to the next keyframe are built on the damaged one.
                yield time, float(keys[keys > time].min(initial=run.end))


def repeated_packets(before: Index, after: Index) -> int:
    """Count the sound packets with which `after` repeats the end of `before`.

    A server starts a new connection with its last few seconds, so they are the very same bytes.
    """
    tail = _packets(before.sound, before.sound.end - _LONGEST_REPEAT_SECONDS, before.sound.end)
    head = _packets(after.sound, -np.inf, _LONGEST_REPEAT_SECONDS)
    for count in range(min(len(tail), len(head)), _LEAST_REPEATED_PACKETS, -1):
        # The last packet may be cut short. Silence and test tones repeat by themselves.
        if tail[-count] == head[0] and tail[-count:-1] == head[: count - 1]:
            is_varied = len(set(head[:count])) * 2 > count
            return count if is_varied and count < len(before.sound.times) else 0
    return 0


def _packets(track: Track, start: float, end: float) -> list[int]:
    first, stop = np.searchsorted(np.maximum.accumulate(track.times), [start, end])
    return [hash(bytes(packet)) for _, packet in track.read(int(first), int(stop))]


def _frame_times(index: Index) -> NDArray[np.float64]:
    return np.sort(np.concatenate([[], *(track.times for track in index.pictures)]))


def _usual_step(times: NDArray[np.float64]) -> float:
    return float(np.median(np.diff(times))) if len(times) > 1 else 0.0


def _continues(track: SoundTrack, start: float, end: float) -> bool:
    """Whether the sound after a gap goes on from the sound before it."""
    around = [
        (time, frame)
        for time, _, frames in decoded(track, start - 0.3, end + 0.3)
        for frame in frames
    ]
    kinds = {(frame.sample_rate, frame.layout.name, frame.format.name) for _, frame in around}
    later = [frame for time, frame in around if time > (start + end) / 2]
    if len(kinds) != 1 or not later:
        return False
    resampler, rate = av.AudioResampler("flt", "mono"), later[0].sample_rate
    sound = np.hstack([m.to_ndarray()[0] for _, frame in around for m in resampler.resample(frame)])
    # A codec fades from one packet to the next over the first frame after the gap.
    splice = len(sound) - sum(frame.samples for frame in later) + min(later[0].samples // 2, 512)
    return coherence(sound, splice, rate) > _COHERENT


def coherence(sound: NDArray[np.floating], at: int, rate: int) -> float:
    """Measure how well the tones before sample `at` predict the phase of those after it, up to 1.

    Held notes that go on score high. Unrelated sounds, and noise or silence, score about 0.
    """
    size = round(_WINDOW_SECONDS * rate)
    reach, hop = size * 7 // 16, size * 3 // 32
    if not size + hop <= at <= len(sound) - size - hop:
        return 0.0
    bins = np.arange(5, min(204, size // 2))  # From 80 Hz to 3.2 kHz.
    earlier, before, after, later = (
        np.fft.rfft(sound[middle - size // 2 :][:size] * np.hanning(size))[bins]
        for middle in (at - reach - hop, at - reach, at + reach, at + reach + hop)
    )
    nominal = 2 * np.pi * bins / size
    drifts = np.angle(
        np.array([before * earlier.conj(), later * after.conj()]) * np.exp(-1j * nominal * hop)
    )
    expected = (nominal + drifts.mean(axis=0) / hop) * 2 * reach
    agreement = np.sqrt(abs(before * after)) * np.cos(np.angle(after * before.conj()) - expected)
    return float(agreement.sum() / (np.sqrt(abs(before).sum() * abs(after).sum()) + 1e-12))
