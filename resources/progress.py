"""How long work reports its progress, and is stopped."""

from collections.abc import Callable

# Called with the share that is done, from 0 to 1, at least about once a second. It may raise
# anything, and the work then ends at once, leaving no child process and no half-written file.
Watch = Callable[[float], None]


def unwatched(_share: float) -> None:
    """The `Watch` of work that nobody follows."""


def part_of(watch: Watch, start: float, end: float) -> Watch:
    """A `Watch` for the stretch of some work from `start` to `end`."""
    return lambda share: watch(start + (end - start) * share)
