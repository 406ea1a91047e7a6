"""Keep calling a progress callback during a blocking call."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from resources.progress import ProgressCallback

POLL_SECONDS = 0.25

_Result = TypeVar("_Result")


def run_with_progress(call: Callable[[], _Result], on_progress: ProgressCallback) -> _Result:
    """Run `call` in a thread.

    If `on_progress` raises, the call still finishes, so it must have no side effects.
    """
    on_progress(0)
    # Not a daemon thread: one that returns from native code as Python exits aborts the process.
    worker = ThreadPoolExecutor(1, thread_name_prefix="speech")
    future = worker.submit(call)
    worker.shutdown(wait=False)
    while not wait([future], POLL_SECONDS).done:
        on_progress(0)
    return future.result()
