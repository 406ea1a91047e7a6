"""A recording in Whisper's 30 s windows, and the features of their sound.

The windows lie on a fixed grid, so the features depend neither on the text nor on a restart.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, part_of
from resources.speech.cues import is_silent

POLL_SECONDS = 0.25
# Each worker takes a window on one thread. Threads that share a window wait for each other at every
# layer, and on a busy machine that takes many times longer than the work. A chunk has four windows.
WORKERS = min(os.cpu_count() or 1, 4)

_Result = TypeVar("_Result")


if TYPE_CHECKING:
    from resources.speech.whisper import Whisper

WINDOW_MS = 30_000
FRAME_MS = 20
_FEATURES = 768

# A row for each second: the mean, then the deviation, of whisper-tiny's encoder output.
Sound = NDArray[np.float16]
# An encoder's output: a row for each frame of a window.
Frames = NDArray[np.float32]


def run_in_parallel(
    calls: Sequence[Callable[[], _Result]], on_progress: ProgressCallback
) -> list[_Result]:
    """Run calls in threads. One may finish after `on_progress` raises, so must change nothing."""
    on_progress(0)
    # Not daemon threads: one that returns from native code as Python exits aborts the process.
    workers = ThreadPoolExecutor(WORKERS, thread_name_prefix="speech")
    try:
        futures = [workers.submit(call) for call in calls]
        while left := wait(futures, POLL_SECONDS).not_done:
            on_progress(1 - len(left) / len(futures))
        return [future.result() for future in futures]
    finally:
        workers.shutdown(wait=False, cancel_futures=True)


def run_with_progress(call: Callable[[], _Result], on_progress: ProgressCallback) -> _Result:
    return run_in_parallel([call], on_progress)[0]


@dataclass(frozen=True)
class Window:
    audio: Pcm
    start_ms: int
    end_ms: int
    _encoded: "dict[Whisper, Frames]" = field(default_factory=dict, compare=False, repr=False)

    @property
    def duration_ms(self) -> int:
        return self.end_ms - self.start_ms

    def is_silent(self) -> bool:
        return is_silent(self.audio, self.start_ms, self.end_ms)

    def encoded_by(self, model: "Whisper", on_progress: ProgressCallback) -> Frames:
        return encode_all([self], model, on_progress)[0]

    def encode(self, model: "Whisper") -> Frames:
        """Return the encoder's output, cached so that text and features share one pass."""
        if model not in self._encoded:
            self._encoded[model] = model.encode(self.audio.read(self.start_ms, self.end_ms))
        return self._encoded[model]


def window_at(audio: Pcm, start_ms: int) -> Window:
    return Window(audio, start_ms, min(start_ms + WINDOW_MS, audio.duration_ms))


def encode_all(
    windows: Sequence[Window], model: "Whisper", on_progress: ProgressCallback
) -> list[Frames]:
    return run_in_parallel([partial(window.encode, model) for window in windows], on_progress)


def sound_of(windows: Sequence[Window], tiny: "Whisper", on_progress: ProgressCallback) -> Sound:
    rows = [np.empty((0, _FEATURES), np.float16)]
    for window, frames in zip(windows, encode_all(windows, tiny, on_progress), strict=True):
        seconds = frames.reshape(WINDOW_MS // 1000, 1000 // FRAME_MS, -1)
        seconds = seconds[: ceil(window.duration_ms / 1000)]
        rows.append(np.hstack([seconds.mean(axis=1), seconds.std(axis=1)]).astype(np.float16))
    return np.concatenate(rows)


def sound_of_all(audio: Pcm, tiny: "Whisper", on_progress: ProgressCallback) -> Sound:
    total_ms = audio.duration_ms
    sound = np.empty((ceil(total_ms / 1000), _FEATURES), np.float16)
    for start_ms in range(0, total_ms, WORKERS * WINDOW_MS):
        end_ms = min(start_ms + WORKERS * WINDOW_MS, total_ms)
        windows = [window_at(audio, at) for at in range(start_ms, end_ms, WINDOW_MS)]
        rows = sound_of(windows, tiny, part_of(on_progress, start_ms / total_ms, end_ms / total_ms))
        sound[start_ms // 1000 :][: len(rows)] = rows
    on_progress(1)
    return sound
