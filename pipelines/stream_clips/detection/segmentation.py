"""Finds the spans that best explain the singing, talk and breaks, and keeps the real songs.

Every score is a log odds. A span gains for the singing in it, and loses for talk, for breaks that
it crosses, and for edges where nothing changes. Dynamic programming finds the best set.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipelines.stream_clips.detection.kinds import KINDS, QUIET, SINGING, TALK, lyric_variety
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.texture import mean_over, sliding_windows
from resources.speech.cues import SpeechCue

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
# Lengths that cost nothing, and the cost of each halving or doubling beyond them.
_USUAL_S = (75, 300)
_UNUSUAL_COST = 3.5
# Without a break, a song may start where talk ends, or end where talk starts.
# The costs are for talk that is buried in music, and for plain talk.
_TALK_EDGE_COSTS = (4.5, 1.5)
_TALK_WINDOW_S = 4
_VAGUE_EDGE_COST = 3.0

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
# Edges that cost this much together halve the confidence.
_HALVING_EDGE_COST = 14


@dataclass(frozen=True)
class Span:
    """A possible song, in whole seconds. `end` is exclusive."""

    start: int
    end: int
    edge_cost: float


def find_spans(kinds: Floats, breaks: Floats, prominence: Floats) -> list[Span]:
    """Find the best spans. Each array has a row per second; `breaks` holds log odds."""
    breaks = _adjust_breaks(breaks, kinds)
    plain_talk = kinds[:, TALK] * prominence
    opening, closing = _edge_costs(breaks, kinds[:, TALK], plain_talk)
    score_by_second = _scores(kinds) - _PLAIN_TALK_COST * plain_talk
    return [
        Span(start, end, float(opening[start] + closing[end]))
        for start, end in _best_spans(score_by_second, _crossing_costs(breaks), opening, closing)
    ]


def _adjust_breaks(breaks: Floats, kinds: Floats) -> Floats:
    singing = kinds[:, SINGING]
    before, after = mean_over(singing, -_REST_WINDOW_S, 0), mean_over(singing, 0, _REST_WINDOW_S)
    silence = mean_over(kinds[:, QUIET], -_SILENCE_WINDOW_S, 0)
    odds: Floats = breaks - _REST_PENALTY * np.minimum(before, after) + _SILENCE_ODDS * silence
    return odds


def _scores(kinds: Floats) -> Floats:
    sung = (mean_over(kinds[:, SINGING], -2, 3) > 0.5).astype(np.float32)
    idle = mean_over(sung, -_NEAR_SINGING_S, _NEAR_SINGING_S + 1) == 0
    score_by_second: Floats = kinds @ np.array([_SCORES[kind] for kind in KINDS], np.float32)
    score_by_second[idle] -= _IDLE_COST
    return score_by_second


def _edge_costs(breaks: Floats, talk: Floats, plain_talk: Floats) -> tuple[Floats, Floats]:
    """Return the cost of starting and of ending at each second, and at the recording's end."""
    at_break = np.logaddexp(0, -breaks)
    before, after = (-_TALK_WINDOW_S, 0), (0, _TALK_WINDOW_S)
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
    """Return the cost of crossing each second. A break is charged once, at its peak."""
    peak = sliding_windows(breaks, -3, 4).argmax(axis=1) == 3
    costs: Floats = np.logaddexp(0, breaks) * peak
    return costs


def _best_spans(
    score_by_second: Floats, crossing: Floats, opening: Floats, closing: Floats
) -> list[tuple[int, int]]:
    earned = np.append(0, np.cumsum(score_by_second - crossing, dtype=np.float64))
    # A span does not cross the break that it starts on.
    entry = np.append(crossing, 0) - opening - earned
    by_length = _length_costs(np.arange(MAX_SONG_S, MIN_SONG_S - 1, -1, dtype=np.float32))
    best = np.zeros(len(earned))
    starts: dict[int, int] = {}
    for end in range(MIN_SONG_S, len(earned)):
        choices = slice(max(end - MAX_SONG_S, 0), end - MIN_SONG_S + 1)
        scores = best[choices] + entry[choices] - by_length[choices.start - choices.stop :]
        score = scores.max() + earned[end] - closing[end]
        best[end] = max(score, best[end - 1])
        if score > best[end - 1]:
            starts[end] = choices.start + int(scores.argmax())
    return _backtrack(starts, len(score_by_second))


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

    @property
    def seconds(self) -> int:
        return self.span.end - self.span.start

    def sounds_like_a_song(self) -> bool:
        return self.sung_s >= _MIN_SHARE_BY_SOUND * self.seconds

    def reads_like_a_song(self) -> bool:
        share = float(np.interp(self.letters, (_LINE_LETTERS, _VERSE_LETTERS), _MIN_SHARES))
        return self.letters >= _LINE_LETTERS and self.sung_s >= share * self.seconds


def select_songs(spans: Sequence[Span], kinds: Floats, cues: Sequence[SpeechCue]) -> list[Span]:
    candidates = [
        _ScoredSpan(span, sung_s, lyric_variety(cues, kinds, span.start, span.end))
        for span in spans
        if (sung_s := int(np.sum(kinds[span.start : span.end, SINGING] > 0.5))) >= _MIN_SUNG_S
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
    wordless_s = sum(each.seconds for each in sung if each.letters < _LINE_LETTERS)
    worded_s = sum(each.seconds for each in sung) - wordless_s
    return wordless_s > max(worded_s, _MAX_WORDLESS_SHARE * recording_s)


def span_confidence(span: Span, kinds: Floats) -> float:
    """Score a span by much singing, little talk and clear edges. It is not calibrated."""
    singing, talk = kinds[span.start : span.end, [SINGING, TALK]].sum(axis=0)
    enough = 1 - 0.5 ** (singing / _MIN_SUNG_S)
    edges = 0.5 ** (span.edge_cost / _HALVING_EDGE_COST)
    return round(float(enough * edges * singing / (singing + talk)), 2)
