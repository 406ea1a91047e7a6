"""Limit how often a progress callback is called."""

import math
import time

from resources.progress import ProgressCallback

_EVERY_SECONDS = 0.2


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
