"""Progress callbacks, through which long work is also stopped."""

import math
import time
from collections.abc import Callable

# Called with the share that is done, from 0 to 1, at least about once a second. It may raise
# anything, and the work then ends at once, leaving no child process and no half-written file.
ProgressCallback = Callable[[float], None]
_EVERY_SECONDS = 0.2


def ignore_progress(_share: float) -> None:
    """A `ProgressCallback` that does nothing."""


def part_of(on_progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """A `ProgressCallback` for the stretch of some work from `start` to `end`."""
    return lambda share: on_progress(start + (end - start) * share)


def throttled(on_progress: ProgressCallback) -> ProgressCallback:
    """Wrap the callback so that it gets a few calls a second, with values that never fall."""
    due, furthest = -math.inf, 0.0

    def report(share: float) -> None:
        nonlocal due, furthest
        furthest = min(max(furthest, share), 1.0)
        if (now := time.monotonic()) >= due:
            due = now + _EVERY_SECONDS
            on_progress(furthest)

    return report
