"""Keeping a `ProgressCallback` going through a call that cannot report for itself."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from resources.progress import ProgressCallback

PULSE_SECONDS = 0.25

_Result = TypeVar("_Result")


def watched(call: Callable[[], _Result], watch: ProgressCallback) -> _Result:
    """For computing only: if `watch` raises, the call runs to its end unheeded."""
    watch(0)
    # Not a daemon thread: one that returns from native code as Python exits aborts the process.
    worker = ThreadPoolExecutor(1, thread_name_prefix="speech")
    future = worker.submit(call)
    worker.shutdown(wait=False)
    while not wait([future], PULSE_SECONDS).done:
        watch(0)
    return future.result()
