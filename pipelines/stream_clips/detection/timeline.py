"""The recording as stretches of one kind of sound each."""

import numpy as np

from pipelines.stream_clips.detection.kinds import KINDS
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.series import mean_over, runs_of
from pipelines.stream_clips.songs import Stretch

# A breath between two phrases is no stretch of its own.
_SMOOTHING_S = 3


def timeline_of(kinds: Floats, duration_ms: int) -> tuple[Stretch, ...]:
    likeliest = np.argmax(mean_over(kinds, -_SMOOTHING_S, _SMOOTHING_S + 1), axis=1)
    return tuple(
        Stretch(
            start_ms=start * 1000,
            end_ms=min(end * 1000, duration_ms),
            sound=KINDS[likeliest[start]],
        )
        for start, end in runs_of(likeliest)
    )
