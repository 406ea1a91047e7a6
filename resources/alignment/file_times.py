"""Fit a timed file to a recording: one tempo, and an offset that may jump where the two differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from resources.alignment.listener import Seconds

_TEMPOS = (0.6, 1.6)
_MIN_LINES = 4
# A line that is further than this from the fit does not move it.
TOLERANCE_S = 0.5
# A jump must bring more than one line within the tolerance.
_JUMP_COST = 1.4
_MIN_AGREEING = 0.7


@dataclass(frozen=True)
class Fit:
    """A line is sung at `tempo * its time in the file + its offset`.

    `offsets` is NaN for a line that was not heard where the fit puts it.
    """

    tempo: float
    offsets: Seconds


def tempo_of(file_starts: Seconds, heard: Seconds) -> float:
    """Return the seconds of audio for each second of the file. `heard` is NaN where unknown."""
    known = ~np.isnan(heard)
    x, y = file_starts[known], heard[known]
    slopes = [
        (y[later] - y[at]) / (x[later] - x[at])
        for at in range(len(x))
        for later in range(at + 1, min(at + 5, len(x)))
        if x[later] > x[at]
    ]
    return float(np.clip(np.median(slopes), *_TEMPOS)) if slopes else 1.0


def fit_times(file_starts: Seconds, heard: Seconds) -> Fit | None:
    """Return the fit, or None if the singer does not keep to the file's times."""
    known = np.flatnonzero(~np.isnan(heard))
    if len(known) < _MIN_LINES:
        return None
    x, y = file_starts[known], heard[known]
    tempo = tempo_of(file_starts, heard)
    for _ in range(3):
        parts, agrees = _parts(y - tempo * x)
        inside = [agrees & (parts == part) for part in np.unique(parts[agrees])]
        dx, dy = (np.concatenate([v[each] - v[each].mean() for each in inside]) for v in (x, y))
        tempo = float(np.clip(dx @ dy / (dx @ dx), *_TEMPOS)) if dx.any() else tempo
    if agrees.mean() < _MIN_AGREEING:
        return None
    offsets = np.full(len(heard), np.nan)
    for each in inside:
        offsets[known[each]] = np.median(y[each] - tempo * x[each])
    return Fit(tempo, offsets)


def _parts(offsets: Seconds) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Split the lines into runs with one offset. Return each line's run, and if it agrees."""
    errors = np.minimum(abs(offsets[:, None] - offsets) / TOLERANCE_S, 1) ** 2
    totals = errors.copy()
    for at in range(1, len(offsets)):
        totals[at] += np.minimum(totals[at - 1], totals[at - 1].min() + _JUMP_COST)
    path = [int(totals[-1].argmin())]
    for row in totals[-2::-1]:
        path.append(path[-1] if row[path[-1]] <= row.min() + _JUMP_COST else int(row.argmin()))
    path.reverse()
    runs = np.cumsum(np.diff(path, prepend=path[0]) != 0)
    return runs, errors[np.arange(len(path)), path] < 1
