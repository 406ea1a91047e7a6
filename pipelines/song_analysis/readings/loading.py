"""Load a dictionary once, however many threads ask for it at the same moment."""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import TypeVar

T = TypeVar("T")


def once(load: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, which alone would let every waiting thread load its own copy."""
    lock = threading.Lock()
    cached = cache(load)

    @wraps(load)
    def loaded() -> T:
        with lock:
            return cached()

    return loaded
