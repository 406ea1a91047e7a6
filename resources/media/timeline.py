"""Build one continuous timeline from a recording's discontinuous timestamps.

A gap is kept, since that time did pass. A clock that goes back, or jumps further than any dropout
lasts, was reset: what follows is placed directly after what came before.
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
    """Packets of one track with continuous timestamps, starting at packet `first`."""

    track: int
    first: int
    start: float
    end: float
    offset: float = 0.0


def lay_out(runs: Sequence[PacketRun], origin: float) -> None:
    """Set each run's `offset` from its clock to the timeline. Runs come in the file's order."""
    outliers = _outliers(runs)
    latest = -origin
    placed: dict[int, PacketRun] = {}
    for run in runs:
        before = placed.get(run.track)
        expected = before.end + before.offset if before else 0.0
        if id(run) in outliers:
            run.offset = expected - run.start
            continue
        ends = [other.end + other.offset for other in placed.values()]
        earliest = expected - JUMP_SECONDS if before else -math.inf
        furthest = max(ends, default=0.0) + LONGEST_GAP_SECONDS
        # Reusing the offset that another track has found keeps the two in sync.
        known = (latest, before.offset if before else -origin)
        if fitting := [offset for offset in known if earliest <= run.start + offset <= furthest]:
            run.offset = min(fitting)
        else:
            near = [end for end in ends if end < expected + _TOGETHER_SECONDS]
            run.offset = latest = max(near, default=expected) - run.start
        placed[run.track] = run


def _outliers(runs: Sequence[PacketRun]) -> set[int]:
    """Return the ids of brief runs of bad timestamps, after which the clock continues as before."""
    tracks = defaultdict(list)
    for run in runs:
        tracks[run.track].append(run)
    return {
        id(run)
        for track in tracks.values()
        for before, run, after in zip(track, track[1:], track[2:], strict=False)
        if run.end - run.start < JUMP_SECONDS and abs(after.start - before.end) < JUMP_SECONDS
    }
