"""How long to wait before trying again."""

import random

LONGEST_SECONDS = 60.0


def backoff(
    failures: int, first: float, at_least: float | None = None, *, longest: float = LONGEST_SECONDS
) -> float:
    """Seconds to wait: doubling from `first`, with jitter so that callers spread out.

    `at_least` is a wait that the other side asked for.
    """
    ceiling = min(first * 2.0 ** min(failures - 1, 30), longest)
    return max(random.uniform(ceiling / 2, ceiling), at_least or 0.0)
