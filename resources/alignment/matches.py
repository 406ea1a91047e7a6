"""Places in the audio where a line may be sung, and the best choice of them for a whole song."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rapidfuzz.fuzz import partial_ratio_alignment

from resources.alignment.listener import Seconds, Trace

# The share of attention on a line's path is about 0.55 for sung words, and 0.12 for others.
_CHANCE_FOCUS = 0.2
_CLEAR_FOCUS = 0.55
# Sung words have a mean log probability above this, and other words mostly below it.
_UNLIKELY = -2.5
_HEARD = 0.55
_FASTEST_TOKEN_S = 0.09
# A line of fewer tokens or letters is often found by chance, and so counts for less.
_FULL_TOKENS = 4
_FULL_LETTERS = 20
_MIN_SIMILARITY = 62
_TRANSCRIPT_WEIGHT = 0.5
_EARLY_S = 1

# A backing voice may begin a line before the last one has ended.
_OVERLAP_S = 0.3
_PAUSE_S = 4
_PAUSE_COST = 0.1
_OMISSION_COST = 0.8
_FILE_BONUS = 0.5


@dataclass(frozen=True, eq=False)
class Match:
    """A time for each token of a line.

    It has a `trace` if the line's own text was found there, and none if the transcript only
    resembles it. `support` is the score of the transcript's match at the same place.
    """

    times: Seconds
    score: float
    trace: Trace | None = None
    support: float = 0

    @property
    def start(self) -> float:
        return float(self.times[0])

    @property
    def last_word(self) -> float:
        return float(self.times[-2])

    @property
    def is_faint(self) -> bool:
        """Whether only the decoder found it, and weakly, as it may where another line is sung."""
        return self.trace is not None and not self.support and not self.is_heard

    @property
    def is_heard(self) -> bool:
        return self.trace is not None and _strength(self.trace) + self.support / 2 >= _HEARD


def _strength(trace: Trace) -> float:
    """Return how clearly the words were found, from 0 or less for chance to about 1."""
    focus = 0.75 * trace.focus[:-1].mean() + 0.25 * trace.focus[0]
    surprise = min(np.maximum(trace.log_probabilities[:-1], -8).mean() - _UNLIKELY, 0)
    strength = (focus - _CHANCE_FOCUS) / (_CLEAR_FOCUS - _CHANCE_FOCUS) + surprise / 8
    return float(strength * _singable(trace.times))


def _singable(times: Seconds) -> float:
    """Return 1, or less if the tokens are crowded into less time than it takes to sing them."""
    steps = len(times) - 2
    return min(float(times[-2] - times[0]) / (steps * _FASTEST_TOKEN_S), 1) if steps else 1


def exact_match(trace: Trace) -> Match:
    weight = min((len(trace.times) - 1) / _FULL_TOKENS, 1)
    return Match(trace.times, _strength(trace) * weight, trace)


def with_support(matches: Sequence[Match]) -> list[Match]:
    """Add to each exact match of a line the score of the transcript's match that overlaps it."""
    rough = [match for match in matches if match.trace is None]

    def supported(match: Match) -> Match:
        middle = np.median(match.times[:-1])
        here = (each for each in rough if each.start - 0.2 <= middle <= each.last_word + 0.2)
        if (best := max(here, key=lambda each: each.score, default=None)) is None:
            return match
        times = match.times.copy()
        # A first word that was fed too soon is found on the words before it.
        if min(best.start, times[1]) - times[0] > _EARLY_S:
            times[0] = min(best.start, times[1])
        return replace(match, times=times, score=match.score + best.score, support=best.score)

    return _distinct([*rough, *(supported(match) for match in matches if match.trace)])


def _distinct(matches: Sequence[Match]) -> list[Match]:
    """Keep the best match of each place, since a chain costs the square of their number."""
    kept: list[Match] = []
    for match in sorted(matches, key=lambda each: -each.score):
        if not any(
            abs(match.start - other.start) < _OVERLAP_S
            and other.last_word < match.last_word + _OVERLAP_S
            for other in kept
        ):
            kept.append(match)
    return kept


def transcript_matches(sound: str, tokens: int, heard: str, times: Seconds) -> Iterator[Match]:
    """Yield each passage of `heard` that sounds like a line. `times` has one for each letter."""
    while 0 < len(sound) <= len(heard) and (
        found := partial_ratio_alignment(sound, heard, score_cutoff=_MIN_SIMILARITY)
    ):
        start, end = found.dest_start, found.dest_end
        similarity = (found.score - 50) / 50
        score = _TRANSCRIPT_WEIGHT * similarity * min(len(sound) / _FULL_LETTERS, 1)
        spread = times[np.linspace(start, end - 1, tokens).round().astype(int)]
        yield Match(spread, score * _singable(spread))
        heard = heard[:start] + " " * (end - start) + heard[end:]


def best_chain(
    matches: Sequence[Sequence[Match]], lengths: Seconds, file_starts: Seconds | None
) -> list[Match | None]:
    """Choose at most one of each line's matches, in order of time and with the best total score.

    `lengths` is how long each line should take: to pass over lines that have no room to be sung
    has a cost. Two lines that lie as far apart as in `file_starts` get a bonus.
    """
    options = [(line, match) for line, each in enumerate(matches) for match in each]
    chosen: list[Match | None] = [None] * len(matches)
    if not options:
        return chosen
    lines = np.array([line for line, _ in options])
    starts = np.array([match.start for _, match in options])
    ends = np.array([max(match.last_word, match.start + 2 * _OVERLAP_S) for _, match in options])
    before = np.concatenate([[0], np.cumsum(lengths)])
    totals = np.array([match.score for _, match in options])
    previous = np.full(len(options), -1)
    for at, line in enumerate(lines):
        earlier = np.flatnonzero((lines < line) & (ends - _OVERLAP_S <= starts[at]))
        gap = starts[at] - ends[earlier]
        needed = before[line] - before[lines[earlier] + 1]
        gains = totals[earlier] - _OMISSION_COST * (gap < needed / 2 - _OVERLAP_S)
        gains -= _PAUSE_COST * np.log1p(np.maximum(gap - needed, 0) / _PAUSE_S)
        if file_starts is not None:
            apart = file_starts[line] - file_starts[lines[earlier]]
            gains += _FILE_BONUS * (abs(starts[at] - starts[earlier] - apart) < 0.5 + 0.03 * apart)
        alone = -_OMISSION_COST * (starts[at] < before[line] / 2)
        if len(earlier) and gains.max() > alone:
            previous[at] = earlier[gains.argmax()]
        totals[at] += gains.max(initial=alone)
    at = int(totals.argmax())
    while at >= 0:
        chosen[lines[at]] = options[at][1]
        at = previous[at]
    return chosen
