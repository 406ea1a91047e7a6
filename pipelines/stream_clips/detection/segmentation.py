"""Finds the spans that best explain the singing, talk and breaks, and keeps the real songs.

Every score is a log odds. A span gains for the singing in it, and loses for talk, for breaks that
it crosses, and for edges where nothing changes. Dynamic programming finds the best set.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.kinds import KINDS, QUIET, SINGING, TALK, lyric_variety
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.texture import mean_over, sliding_windows
from resources.speech.cues import SpeechCue

Scores = NDArray[np.float64]

MIN_SONG_S, MAX_SONG_S = 20, 900

# The score of one second inside a song. Music costs a little, so an intro needs evidence.
_SCORES = {"singing": 0.75, "talk": -0.35, "music": -0.03, "quiet": -0.3}
# Talk that is buried in the music may be rap or a spoken intro. Plain talk costs this much more.
_PLAIN_TALK_COST = 0.5
# Few intros or interludes stray this far from any singing, so each second beyond costs more.
_NEAR_SINGING_S = 25
_IDLE_COST = 0.08
# The cost of one more song. A break must score above this to split a song in two.
_SONG_COST = 1.8
# Songs seldom meet without an outro or an intro, so a break amid singing is more often a rest.
_REST_PENALTY = 3.0
_REST_WINDOW_S = 6
# Seconds of silence separate two songs, however alike they are.
_SILENCE_ODDS = 7.0
_SILENCE_WINDOW_S = 3
# The odds against an edge, for music that does not recur on the other side and for music that does.
_RECURRENCE, _CONTINUITY_ODDS = (0.15, 0.45), (-1.0, 3.0)
# Inside one song, the odds of a break seldom rise above this, except between sung phrases.
_JOINT_ODDS = -4.0
# Lengths that cost nothing, and the cost of each halving or doubling beyond them.
_USUAL_S = (75, 300)
_UNUSUAL_COST = 3.5
# Without a break, a song may start where talk ends, or end where talk starts.
# The costs are for talk that is buried in music, and for plain talk.
_TALK_EDGE_COSTS = (4.5, 1.5)
_TALK_WINDOW_S = 4
_VAGUE_EDGE_COST = 3.0
# Recurring music counts this many times against such an edge, so a talked-over opening is kept.
_TALK_OVER_SONG = 3.0

# Less than this is humming, a quoted line, or an instrument that sounds like a voice.
_MIN_SUNG_S = 15
# A karaoke track's backing vocals fill about a third of it, and most songs are sung for more.
_MIN_SHARE_BY_SOUND = 0.38
# Backing vocals repeat a few words, and a choir may have none. So where the transcript can be
# trusted a song needs a line, and the share that must be sung falls as that grows to a verse.
_LINE_LETTERS, _VERSE_LETTERS = 30, 120
_MIN_SHARES = (0.48, 0.2)
# More wordless singing than this is blamed on the transcript, unless most singing has words.
_MAX_WORDLESS_SHARE = 0.1

# An edge this near to another needs no edit.
SAME_EDGE_S = 4
# Neighbouring seconds are not independent evidence, so scores overstate the odds by this factor.
_TEMPERATURE = 1.5


@dataclass(frozen=True)
class Edge:
    """How probable an edge is against all others.

    `break_odds` is low if the edge lies where talk starts or ends, but the music goes on.
    """

    probability: float
    break_odds: float


@dataclass(frozen=True)
class Span:
    """A possible song, in whole seconds. `end` is exclusive.

    `joint` is a break inside it that was too weak to split it, but may be where two songs meet.
    """

    start: int
    end: int
    opening: Edge
    closing: Edge
    joint: int | None = None

    @property
    def seconds(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class Evidence:
    """What is known of each second. `breaks` holds log odds, and the others run from 0 to 1."""

    kinds: Floats
    breaks: Floats
    prominence: Floats
    recurrence: Floats


def find_spans(evidence: Evidence) -> list[Span]:
    kinds = evidence.kinds
    continuity = np.interp(evidence.recurrence, _RECURRENCE, _CONTINUITY_ODDS).astype(np.float32)
    breaks = _adjust_breaks(evidence.breaks - continuity, kinds)
    plain_talk = kinds[:, TALK] * evidence.prominence
    opening, closing = _edge_costs(breaks, kinds[:, TALK], plain_talk, continuity.clip(0))
    crossing = _crossing_costs(breaks)
    score_by_second = _scores(kinds) - _PLAIN_TALK_COST * plain_talk - crossing
    earned = np.append(0, np.cumsum(score_by_second, dtype=np.float64))
    # A span scores `entry[start] + leaving[end]`, less its length's cost. It does not cross the
    # break that it starts on.
    entry, leaving = np.append(crossing, 0) - opening - earned, earned - closing
    before, starts = _best_scores(entry, leaving)
    after = _best_scores(leaving[::-1], entry[::-1])[0][::-1]
    nearest_break = np.append(sliding_windows(breaks, -2, 3).max(axis=1), np.inf)
    nearest_break[0] = np.inf
    joints = np.where(_singing_across(kinds) < 0.5, breaks, -np.inf)
    return [
        Span(
            start,
            end,
            *_edges(start, end, before + entry, leaving + after, nearest_break),
            joint=_joint(start, end, joints),
        )
        for start, end in _backtrack(starts, len(kinds))
    ]


def _adjust_breaks(breaks: Floats, kinds: Floats) -> Floats:
    silence = mean_over(kinds[:, QUIET], -_SILENCE_WINDOW_S, 0)
    odds: Floats = breaks - _REST_PENALTY * _singing_across(kinds) + _SILENCE_ODDS * silence
    return odds


def _singing_across(kinds: Floats) -> Floats:
    """Return how much is sung on the less sung side of each second."""
    singing = kinds[:, SINGING]
    before, after = mean_over(singing, -_REST_WINDOW_S, 0), mean_over(singing, 0, _REST_WINDOW_S)
    return np.minimum(before, after)


def _joint(start: int, end: int, breaks: Floats) -> int | None:
    inner = breaks[start + MIN_SONG_S : end - MIN_SONG_S]
    is_found = inner.max(initial=-np.inf) > _JOINT_ODDS
    return start + MIN_SONG_S + int(inner.argmax()) if is_found else None


def _scores(kinds: Floats) -> Floats:
    sung = (mean_over(kinds[:, SINGING], -2, 3) > 0.5).astype(np.float32)
    idle = mean_over(sung, -_NEAR_SINGING_S, _NEAR_SINGING_S + 1) == 0
    score_by_second: Floats = kinds @ np.array([_SCORES[kind] for kind in KINDS], np.float32)
    score_by_second[idle] -= _IDLE_COST
    return score_by_second


def _edge_costs(
    breaks: Floats, talk: Floats, plain_talk: Floats, continuity: Floats
) -> tuple[Floats, Floats]:
    """Return the cost of starting and of ending at each second, and at the recording's end."""
    at_break = np.logaddexp(0, -breaks)
    before, after = (-_TALK_WINDOW_S, 0), (0, _TALK_WINDOW_S)
    costs = []
    for outside, inside in ((before, after), (after, before)):
        change = (mean_over(talk, *outside) - mean_over(talk, *inside)).clip(1e-3)
        plainness = mean_over(plain_talk, *outside)
        at_talk = np.interp(plainness, (0, 1), _TALK_EDGE_COSTS) - _VAGUE_EDGE_COST * np.log(change)
        at_talk += _TALK_OVER_SONG * continuity
        costs.append(np.append(np.minimum(at_break, at_talk), 0).astype(np.float32))
    opening, closing = costs
    opening[0] = 0
    return opening, closing


def _crossing_costs(breaks: Floats) -> Floats:
    """Return the cost of crossing each second. A break is charged once, at its peak."""
    peak = sliding_windows(breaks, -3, 4).argmax(axis=1) == 3
    costs: Floats = np.logaddexp(0, breaks) * peak
    return costs


def _best_scores(entry: Scores, leaving: Scores) -> tuple[Scores, dict[int, int]]:
    """Return the best score up to each second, and the start of each span that ends such a set."""
    by_length = _length_costs(np.arange(MAX_SONG_S, MIN_SONG_S - 1, -1, dtype=np.float32))
    best = np.zeros(len(entry))
    starts: dict[int, int] = {}
    for end in range(MIN_SONG_S, len(entry)):
        choices = slice(max(end - MAX_SONG_S, 0), end - MIN_SONG_S + 1)
        scores = best[choices] + entry[choices] - by_length[choices.start - choices.stop :]
        score = scores.max() + leaving[end]
        best[end] = max(score, best[end - 1])
        if score > best[end - 1]:
            starts[end] = choices.start + int(scores.argmax())
    return best, starts


def _edges(
    start: int, end: int, entry: Scores, leaving: Scores, breaks: Scores
) -> tuple[Edge, Edge]:
    """Compare a span with all that cover its middle. The scores include the best other spans."""
    middle = (start + end) // 2
    starts = np.arange(max(end - MAX_SONG_S, 0), middle + 1)
    ends = np.arange(middle + 1, min(start + MAX_SONG_S + 1, len(leaving)))
    lengths = (ends - starts[:, None]).astype(np.float32)
    scores = entry[starts, None] + leaving[ends] - _length_costs(lengths)
    return _edge(start, starts, scores.max(axis=1), breaks), _edge(
        end, ends, scores.max(axis=0), breaks
    )


def _edge(chosen: int, seconds: NDArray[np.intp], scores: Scores, breaks: Scores) -> Edge:
    odds = np.exp((scores - scores.max()) / _TEMPERATURE)
    is_near = np.abs(seconds - chosen) <= SAME_EDGE_S
    return Edge(float(odds[is_near].sum() / odds.sum()), float(breaks[chosen]))


def _length_costs(lengths: Floats) -> Floats:
    doublings = np.abs(np.log2(lengths / lengths.clip(*_USUAL_S)))
    costs: Floats = _SONG_COST + _UNUSUAL_COST * doublings
    return costs


def _backtrack(starts: dict[int, int], end: int) -> list[tuple[int, int]]:
    spans = []
    while end > 0:
        if end in starts:
            spans.append((starts[end], end))
        end = starts.get(end, end - 1)
    return spans[::-1]


@dataclass(frozen=True)
class _ScoredSpan:
    span: Span
    sung_s: int
    letters: int

    def sounds_like_a_song(self) -> bool:
        return self.sung_s >= _MIN_SHARE_BY_SOUND * self.span.seconds

    def reads_like_a_song(self) -> bool:
        share = float(np.interp(self.letters, (_LINE_LETTERS, _VERSE_LETTERS), _MIN_SHARES))
        return self.letters >= _LINE_LETTERS and self.sung_s >= share * self.span.seconds


def sung_seconds(span: Span, kinds: Floats) -> int:
    return int(np.sum(kinds[span.start : span.end, SINGING] > 0.5))


def is_sung(span: Span, kinds: Floats) -> bool:
    return sung_seconds(span, kinds) >= _MIN_SUNG_S


def select_songs(spans: Sequence[Span], kinds: Floats, cues: Sequence[SpeechCue]) -> list[Span]:
    candidates = [
        _ScoredSpan(
            span, sung_seconds(span, kinds), lyric_variety(cues, kinds, span.start, span.end)
        )
        for span in spans
        if is_sung(span, kinds)
    ]
    trusted = bool(cues) and not _transcript_misses_singing(candidates, len(kinds))
    return [
        each.span
        for each in candidates
        if each.reads_like_a_song() or (not trusted and each.sounds_like_a_song())
    ]


def _transcript_misses_singing(candidates: Sequence[_ScoredSpan], recording_s: int) -> bool:
    """True if the transcript misses most singing, as with a weak model or a speech filter."""
    sung = [each for each in candidates if each.sounds_like_a_song()]
    wordless_s = sum(each.span.seconds for each in sung if each.letters < _LINE_LETTERS)
    worded_s = sum(each.span.seconds for each in sung) - wordless_s
    return wordless_s > max(worded_s, _MAX_WORDLESS_SHARE * recording_s)
