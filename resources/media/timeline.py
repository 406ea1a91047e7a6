"""One timeline from the timestamps of a recording, however they jump.

A gap is kept, since that time did pass. A clock that goes back, or leaps further than any
dropout lasts, was reset: what follows is put straight after what came before.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

JUMP_SECONDS = 1.0
LONGEST_GAP_SECONDS = 600.0
# Tracks whose ends are this close together were interrupted by the same event.
_TOGETHER_SECONDS = 5.0


@dataclass
class PacketRun:
    """Packets of one track whose timestamps go on without a jump, from packet `first` on."""

    track: int
    first: int
    start: float
    end: float
    offset: float = 0.0


def lay_out(runs: Sequence[PacketRun], origin: float) -> None:
    """Set each run's `offset` from its clock to the timeline. Runs come in the file's order."""
    strays = _strays(runs)
    latest = -origin
    placed: dict[int, PacketRun] = {}
    for run in runs:
        before = placed.get(run.track)
        expected = before.end + before.offset if before else 0.0
        if id(run) in strays:
            run.offset = expected - run.start
            continue
        ends = [other.end + other.offset for other in placed.values()]
        earliest = expected - JUMP_SECONDS if before else -math.inf
        furthest = max(ends, default=0.0) + LONGEST_GAP_SECONDS
        # Taking up the offset that another track has found is what keeps the two in sync.
        known = (latest, before.offset if before else -origin)
        if fitting := [offset for offset in known if earliest <= run.start + offset <= furthest]:
            run.offset = min(fitting)
        else:
            near = [end for end in ends if end < expected + _TOGETHER_SECONDS]
            run.offset = latest = max(near, default=expected) - run.start
        placed[run.track] = run


def _strays(runs: Sequence[PacketRun]) -> set[int]:
    """Brief runs after which the clock goes on as before: bad timestamps, and no jump at all."""
    tracks = defaultdict(list)
    for run in runs:
        tracks[run.track].append(run)
    return {
        id(run)
        for track in tracks.values()
        for before, run, after in zip(track, track[1:], track[2:], strict=False)
        if run.end - run.start < JUMP_SECONDS and abs(after.start - before.end) < JUMP_SECONDS
    }
