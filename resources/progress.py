"""Progress callbacks, through which long work is also stopped."""

from collections.abc import Callable

# Called with the share that is done, from 0 to 1, at least about once a second. It may raise
# anything, and the work then ends at once, leaving no child process and no half-written file.
ProgressCallback = Callable[[float], None]


def ignore_progress(_share: float) -> None:
    """A `ProgressCallback` that does nothing."""


def part_of(on_progress: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """A `ProgressCallback` for the stretch of some work from `start` to `end`."""
    return lambda share: on_progress(start + (end - start) * share)
