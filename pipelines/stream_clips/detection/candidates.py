"""Finds the possible songs, across holes and without false starts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.fingerprint import recurrence
from pipelines.stream_clips.detection.holes import Hole, seconds_outside
from pipelines.stream_clips.detection.kinds import KINDS, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.restarts import Restart, find_restart
from pipelines.stream_clips.detection.segmentation import Evidence, Span, find_spans
from pipelines.stream_clips.detection.texture import Texture, break_odds

# The sound jumps at a hole, which says less of a new piece than a jump does elsewhere.
_HOLE_DISCOUNT = 2.0
_RESTART_ODDS = 6.0
_MOST_FALSE_STARTS = 3


def find_candidates(
    kinds: Floats, heard: Floats, texture: Texture, holes: Sequence[Hole]
) -> tuple[list[Span], list[Restart]]:
    """Return the possible songs, and the false starts. The sure ones are taken out of the songs."""
    kept = seconds_outside(holes, len(kinds))
    if not len(kept):
        return [], []
    if holes:
        kinds, heard, texture = kinds[kept], heard[kept], texture.of_seconds(kept)
    breaks = break_odds(texture)
    for joint in np.flatnonzero(np.diff(kept) > 1) + 1:
        breaks[max(joint - 2, 0) : joint + 3] -= _HOLE_DISCOUNT
    evidence = Evidence(kinds, breaks, texture.prominence, recurrence(texture))
    spans = find_spans(evidence)
    restarts: list[Restart] = []
    unchecked = [(span, 0) for span in spans]
    for _ in range(_MOST_FALSE_STARTS):
        suspected = (find_restart(*each, evidence.kinds, heard, texture) for each in unchecked)
        found = list(dict.fromkeys(filter(None, suspected)))
        restarts += found
        if not (sure := [restart for restart in found if restart.is_sure]):
            break
        evidence = _without(sure, evidence)
        spans = find_spans(evidence)
        unchecked = [(span, each.start) for span in spans for each in sure if each.opens(span)]
    return [_span_at(span, kept) for span in spans], [_restart_at(each, kept) for each in restarts]


def _without(restarts: Sequence[Restart], evidence: Evidence) -> Evidence:
    """Return the evidence with each false start turned into plain talk that ends at a break."""
    kinds, breaks, prominence, recurring = (each.copy() for each in vars(evidence).values())
    for restart in restarts:
        discarded = slice(restart.attempt_start, restart.start)
        kinds[discarded], prominence[discarded] = np.eye(len(KINDS))[TALK], 1
        breaks[restart.start], recurring[restart.start] = _RESTART_ODDS, 0
    return Evidence(kinds, breaks, prominence, recurring)


def _span_at(span: Span, seconds: NDArray[np.intp]) -> Span:
    """Return the span on the recording's own timeline."""
    start, last = seconds[[span.start, span.end - 1]].tolist()
    return replace(span, start=start, end=last + 1, joint=span.joint and int(seconds[span.joint]))


def _restart_at(restart: Restart, seconds: NDArray[np.intp]) -> Restart:
    attempt_start, attempt_end, start = seconds[
        [restart.attempt_start, restart.attempt_end, restart.start]
    ].tolist()
    return Restart(attempt_start, attempt_end, start, restart.is_sure)
