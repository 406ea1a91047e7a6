"""A recording in Whisper's 30 s windows, and the features of their sound.

The windows lie on a fixed grid, so the features depend neither on the text nor on a restart.
"""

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


def run_with_progress(call: Callable[[], _Result], on_progress: ProgressCallback) -> _Result:
    """Run `call` in a thread. It finishes even if `on_progress` raises, so must change nothing."""
    on_progress(0)
    # Not a daemon thread: one that returns from native code as Python exits aborts the process.
    worker = ThreadPoolExecutor(1, thread_name_prefix="speech")
    future = worker.submit(call)
    worker.shutdown(wait=False)
    while not wait([future], POLL_SECONDS).done:
        on_progress(0)
    return future.result()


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
        """Return the encoder's output, cached so that text and features share one pass."""
        if model not in self._encoded:
            samples = self.audio.read(self.start_ms, self.end_ms)
            self._encoded[model] = run_with_progress(partial(model.encode, samples), on_progress)
        return self._encoded[model]


def window_at(audio: Pcm, start_ms: int) -> Window:
    return Window(audio, start_ms, min(start_ms + WINDOW_MS, audio.duration_ms))


def encode_all(
    windows: Sequence[Window], model: "Whisper", on_progress: ProgressCallback
) -> list[Frames]:
    return [
        window.encoded_by(model, part_of(on_progress, n / len(windows), (n + 1) / len(windows)))
        for n, window in enumerate(windows)
    ]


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
    for start_ms in range(0, total_ms, WINDOW_MS):
        window = window_at(audio, start_ms)
        rows = sound_of([window], tiny, part_of(on_progress, start_ms / total_ms, 1))
        sound[start_ms // 1000 :][: len(rows)] = rows
    on_progress(1)
    return sound
