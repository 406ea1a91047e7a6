"""Which kind of sound each second holds, judged from whisper-tiny's encoder."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.network import Floats, shipped
from pipelines.stream_clips.detection.series import mean_over
from pipelines.stream_clips.songs import Sound

KINDS: tuple[Sound, ...] = get_args(Sound)
SINGING, TALK, MUSIC, QUIET = map(KINDS.index, ("singing", "talk", "music", "quiet"))

_BLOCK_S = 1024


def kinds_of(sound: NDArray[np.floating]) -> Floats:
    """A row for each second, with the probability of each of `KINDS`."""
    kinds = np.empty((len(sound), len(KINDS)), np.float32)
    for start in range(0, len(sound), _BLOCK_S):
        lead = min(start, 1)
        rows = in_context(sound[start - lead : start + _BLOCK_S + 1])[lead:][:_BLOCK_S]
        kinds[start : start + _BLOCK_S] = shipped("kinds").chances(rows)
    return kinds


def in_context(sound: NDArray[np.floating]) -> Floats:
    """Each second blended with its neighbours, since one alone may hold just a syllable."""
    rows = np.nan_to_num(sound.astype(np.float32), posinf=0, neginf=0)
    return 0.25 * rows + 0.75 * mean_over(rows, -1, 2)
