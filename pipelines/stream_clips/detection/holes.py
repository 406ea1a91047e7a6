"""Finds holes: stretches where the recording lost its sound, and is digitally silent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.texture import TICKS_PER_S, Texture, runs_of

_SILENT_DB = -70
_MIN_TICKS = 4
_TICK_MS = 1000 // TICKS_PER_S
# Sound that ends by itself dies away. Lost sound is still this near to its usual level.
_CUT_OFF_DB = 10
_USUAL_TICKS = 10 * TICKS_PER_S
# A noise gate shuts between two phrases, but not for this long, so less abrupt edges will do.
_LONG_TICKS = 3 * TICKS_PER_S


@dataclass(frozen=True)
class Hole:
    """`is_abrupt` is true if the sound is at its full level on both sides."""

    start_ms: int
    end_ms: int
    is_abrupt: bool


def find_holes(texture: Texture) -> list[Hole]:
    levels = texture.loudness.ravel()
    holes = []
    for start, end in runs_of((levels < _SILENT_DB).astype(np.intp)):
        # The ticks next to the silence are partly silent, so they are passed over.
        before, after = levels[: max(start - 1, 0)][::-1], levels[end + 1 :]
        if levels[start] >= _SILENT_DB or end - start < _MIN_TICKS:
            continue
        is_abrupt = _is_loud(before, 1) and _is_loud(after, 1)
        if is_abrupt or (end - start >= _LONG_TICKS and _is_loud(before, TICKS_PER_S)):
            holes.append(Hole(start * _TICK_MS, end * _TICK_MS, is_abrupt))
    return holes


def _is_loud(levels: NDArray[np.float32], ticks: int) -> bool:
    """Whether the sound is near its usual level within the first `ticks`."""
    usual = levels[:_USUAL_TICKS][levels[:_USUAL_TICKS] >= _SILENT_DB]
    return bool(len(usual) and levels[:ticks].max() > np.median(usual) - _CUT_OFF_DB)


def seconds_outside(holes: Sequence[Hole], seconds: int) -> NDArray[np.intp]:
    """Return the seconds that no hole touches."""
    is_kept = np.ones(seconds, bool)
    for hole in holes:
        is_kept[max(hole.start_ms - _TICK_MS, 0) // 1000 : hole.end_ms // 1000 + 1] = False
    return np.flatnonzero(is_kept)
