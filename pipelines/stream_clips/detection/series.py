"""Moving windows over values that have a row for each second."""

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.network import Floats


def mean_over(values: Floats, first: int, last: int) -> Floats:
    """Return the mean from `t + first` up to `t + last` for each `t`, repeating the end rows."""
    reach = max(abs(first), abs(last))
    padding = [(reach + 1, reach)] + [(0, 0)] * (values.ndim - 1)
    totals = np.pad(values, padding, mode="edge").cumsum(axis=0, dtype=np.float64)
    sums = totals[reach + last :][: len(values)] - totals[reach + first :][: len(values)]
    means: Floats = (sums / (last - first)).astype(np.float32)
    return means


def sliding_windows(values: Floats, first: int, last: int) -> Floats:
    """Return a view of the values from `t + first` up to `t + last` for each `t`."""
    reach = max(abs(first), abs(last))
    padded = np.pad(values, reach, mode="edge")
    spans = np.lib.stride_tricks.sliding_window_view(padded, last - first)
    return spans[reach + first :][: len(values)]


def runs_of(values: NDArray[np.intp]) -> list[tuple[int, int]]:
    """The start and end of each run of equal values."""
    starts = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(values)], strict=True))
