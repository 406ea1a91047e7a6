"""Choosing the songs: the spans that best explain the singing, the talk and the breaks.

Every score here is a log odds. A span earns by the singing in it, and pays for talk, for breaks
that it runs across, and for edges where nothing happens. Dynamic programming finds the best set.
"""

from dataclasses import dataclass

import numpy as np

from pipelines.stream_clips.detection.kinds import KINDS, QUIET, SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.series import mean_over, spans_of

SHORTEST_S, LONGEST_S = 20, 900

# What a second is worth inside a song. Music costs a little, so an intro needs a reason.
_WORTH = {"singing": 0.75, "talk": -0.35, "music": -0.03, "quiet": -0.3}
# Talk that is buried in the music may be rap or a spoken intro. Plain talk costs this much more.
_PLAIN_TALK_COST = 0.5
# Few intros or interludes stray this far from any singing, so each second beyond costs more.
_NEAR_SINGING_S = 25
_IDLE_COST = 0.08
# A break must be surer than this to make two songs of one.
_SONG_COST = 1.8
# Songs seldom meet without an outro or an intro, so a break amid singing is more often a rest.
_REST_DOUBT = 3.0
_REST_VIEW_S = 6
# Seconds of silence part two songs, however alike they are.
_HUSH_ODDS = 7.0
_HUSH_VIEW_S = 3
# Lengths that need no excuse, and the cost of each halving or doubling beyond them.
_USUAL_S = (75, 300)
_UNUSUAL_COST = 3.5
# Without a break, a song may start where talk ends, or end where talk starts.
# The costs are for talk that is buried in music, and for plain talk.
_TALK_EDGE_COSTS = (4.5, 1.5)
_TALK_VIEW_S = 4
_VAGUE_EDGE_COST = 3.0


@dataclass(frozen=True)
class Span:
    """What may be a song, in whole seconds and without `end`."""

    start: int
    end: int
    edge_cost: float


def spans_in(kinds: Floats, breaks: Floats, prominence: Floats) -> list[Span]:
    """Each array has a row for each second. `breaks` is the log odds of a break at its start."""
    breaks = _in_context(breaks, kinds)
    plain_talk = kinds[:, TALK] * prominence
    opening, closing = _edge_costs(breaks, kinds[:, TALK], plain_talk)
    worth = _worth(kinds) - _PLAIN_TALK_COST * plain_talk
    return [
        Span(start, end, float(opening[start] + closing[end]))
        for start, end in _best_spans(worth, _crossing_costs(breaks), opening, closing)
    ]


def _in_context(breaks: Floats, kinds: Floats) -> Floats:
    singing = kinds[:, SINGING]
    before, after = mean_over(singing, -_REST_VIEW_S, 0), mean_over(singing, 0, _REST_VIEW_S)
    hush = mean_over(kinds[:, QUIET], -_HUSH_VIEW_S, 0)
    odds: Floats = breaks - _REST_DOUBT * np.minimum(before, after) + _HUSH_ODDS * hush
    return odds


def _worth(kinds: Floats) -> Floats:
    sung = (mean_over(kinds[:, SINGING], -2, 3) > 0.5).astype(np.float32)
    idle = mean_over(sung, -_NEAR_SINGING_S, _NEAR_SINGING_S + 1) == 0
    worth: Floats = kinds @ np.array([_WORTH[kind] for kind in KINDS], np.float32)
    worth[idle] -= _IDLE_COST
    return worth


def _edge_costs(breaks: Floats, talk: Floats, plain_talk: Floats) -> tuple[Floats, Floats]:
    """The cost of starting, and of ending, at each second and at the recording's end."""
    at_break = np.logaddexp(0, -breaks)
    before, after = (-_TALK_VIEW_S, 0), (0, _TALK_VIEW_S)
    costs = []
    for outside, inside in ((before, after), (after, before)):
        change = (mean_over(talk, *outside) - mean_over(talk, *inside)).clip(1e-3)
        plainness = mean_over(plain_talk, *outside)
        at_talk = np.interp(plainness, (0, 1), _TALK_EDGE_COSTS) - _VAGUE_EDGE_COST * np.log(change)
        costs.append(np.append(np.minimum(at_break, at_talk), 0).astype(np.float32))
    opening, closing = costs
    opening[0] = 0
    return opening, closing


def _crossing_costs(breaks: Floats) -> Floats:
    """A break shows for a few seconds, and is paid for once, at its peak."""
    peak = spans_of(breaks, -3, 4).argmax(axis=1) == 3
    costs: Floats = np.logaddexp(0, breaks) * peak
    return costs


def _best_spans(
    worth: Floats, crossing: Floats, opening: Floats, closing: Floats
) -> list[tuple[int, int]]:
    earned = np.append(0, np.cumsum(worth - crossing, dtype=np.float64))
    # A span does not cross the break that it starts on.
    entry = np.append(crossing, 0) - opening - earned
    by_length = _length_costs(np.arange(LONGEST_S, SHORTEST_S - 1, -1, dtype=np.float32))
    best = np.zeros(len(earned))
    starts: dict[int, int] = {}
    for end in range(SHORTEST_S, len(earned)):
        choices = slice(max(end - LONGEST_S, 0), end - SHORTEST_S + 1)
        scores = best[choices] + entry[choices] - by_length[choices.start - choices.stop :]
        score = scores.max() + earned[end] - closing[end]
        best[end] = max(score, best[end - 1])
        if score > best[end - 1]:
            starts[end] = choices.start + int(scores.argmax())
    return _traced_back(starts, len(worth))


def _length_costs(lengths: Floats) -> Floats:
    doublings = np.abs(np.log2(lengths / lengths.clip(*_USUAL_S)))
    costs: Floats = _SONG_COST + _UNUSUAL_COST * doublings
    return costs


def _traced_back(starts: dict[int, int], end: int) -> list[tuple[int, int]]:
    spans = []
    while end > 0:
        if end in starts:
            spans.append((starts[end], end))
        end = starts.get(end, end - 1)
    return spans[::-1]
