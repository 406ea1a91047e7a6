"""The named places where a crash matters: before and after each claim, commit and outside write.

They do nothing until a test listens. The faults themselves are in `tests/campaign/`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum, auto


class Point(StrEnum):
    CLAIM = auto()
    COMMIT = auto()
    MODEL_CALL = auto()
    SITE_WRITE = auto()  # Upload, cover, submit, comment, pin and collection.
    FILE_WRITE = auto()  # Results, clips and the library.
    BRANCH_MOVE = auto()
    MERGE = auto()
    REVERT = auto()
    CUTOVER = auto()


_listener: Callable[[str], None] | None = None


def listen(listener: Callable[[str], None]) -> None:
    """Tell `listener` of each place, such as "before commit", that this process reaches."""
    global _listener
    _listener = listener


def reach(place: str) -> None:
    if _listener:
        _listener(place)


@contextmanager
def around(point: Point) -> Iterator[None]:
    reach(f"before {point}")
    yield
    reach(f"after {point}")
