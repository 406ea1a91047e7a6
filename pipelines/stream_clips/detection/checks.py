"""Checks each song that was found: what is doubtful about it, and whether it is only a record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.fingerprint import fingerprint
from pipelines.stream_clips.detection.holes import Hole, seconds_outside
from pipelines.stream_clips.detection.kinds import QUIET, SINGING, TALK
from pipelines.stream_clips.detection.matching import Music, harmony_match
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.restarts import Restart, stopped_seconds
from pipelines.stream_clips.detection.segmentation import (
    MIN_SONG_S,
    SAME_EDGE_S,
    Edge,
    Span,
    sung_seconds,
)
from pipelines.stream_clips.detection.texture import Texture, mean_over, runs_of
from pipelines.stream_clips.doubts import Doubt, DoubtCode
from pipelines.stream_clips.songs import StreamSong

_SURE_EDGE, _MIN_BREAK_ODDS = 0.8, -3.5
# A few words over an opening are usual. More may be talk before the song, or after it.
_EDGE_S, _MAX_EDGE_TALK_S = 25, 13
_MIN_STOP_S = 5
_SAME_EDGE_MS = SAME_EDGE_S * 1000

_SHORT_S = 30
# A song under this length may be a false start, if the next one follows soon and opens like it.
_ATTEMPT_S, _ATTEMPT_GAP_S, _SAME_OPENING = 120, 60, 0.45
_MIN_SUNG_SHARE = 0.33
_MAX_TALK_SHARE = 0.4

# A record is played more quietly than the streamer sings, and is cut short.
_RECORD_DB = 5
_RECORD_LENGTH, _MAX_RECORD_S = 0.65, 90
_MIN_SONGS_COMPARED = 2
_MIN_TALK_S = 5


@dataclass(frozen=True)
class Checks:
    """The songs of a recording, and what is known of it. In `heard`, rap is still talk."""

    songs: Sequence[Span]
    kinds: Floats
    heard: Floats
    texture: Texture
    holes: Sequence[Hole]
    restarts: Sequence[Restart]

    def is_record(self, span: Span) -> bool:
        """Whether the span is surely a record on a waiting or ending screen."""
        return self._is_outside_the_show(span) and self._is_faint_and_short(span)

    def doubts(self, span: Span, song: StreamSong) -> Iterator[Doubt]:
        """Yield the doubts about a span, each at a time inside the song that is cut from it."""
        edges_ms = {span.start: song.start_ms, span.end: song.end_ms}
        for code, second in (
            *self._at_recording_edge(span),
            *self._at_start(span),
            *self._at_end(span),
            *self._inside(span),
        ):
            yield Doubt(code=code, at_ms=edges_ms.get(second, second * 1000))
        for hole in self.holes:
            # Silence at an edge is usual. It counts only if it may hide much of the song.
            is_telling = hole.is_abrupt and hole.end_ms - hole.start_ms > _SAME_EDGE_MS
            reach_ms = _SAME_EDGE_MS if is_telling else -_SAME_EDGE_MS
            if song.start_ms - reach_ms < hole.end_ms and hole.start_ms < song.end_ms + reach_ms:
                at_ms = min(max(hole.start_ms, song.start_ms), song.end_ms)
                yield Doubt(code=DoubtCode.HOLE, at_ms=at_ms)
        if self._is_unlike_a_song(span):
            yield Doubt(code=DoubtCode.UNSURE_SONG)

    def _at_recording_edge(self, span: Span) -> Iterator[tuple[DoubtCode, int]]:
        first, last = self._show
        if span.start <= first:
            yield DoubtCode.RECORDING_EDGE, span.start
        if span.end >= last:
            yield DoubtCode.RECORDING_EDGE, span.end

    def _at_start(self, span: Span) -> Iterator[tuple[DoubtCode, int]]:
        talk = self.heard[span.start :, TALK]
        for restart in self.restarts:
            if restart.opens(span) and not restart.is_sure:
                yield DoubtCode.RESTART, max(restart.start, span.start)
        if talk[:_EDGE_S].sum() > _MAX_EDGE_TALK_S:
            yield DoubtCode.TALK_AT_START, span.start
        elif _is_unsure(span.opening):
            # Without a break, the music was playing under the talk before it.
            is_talk = talk[:SAME_EDGE_S].mean() > 0.5 or span.opening.break_odds < _MIN_BREAK_ODDS
            code = DoubtCode.TALK_AT_START if is_talk else DoubtCode.UNSURE_START
            yield code, span.start

    def _at_end(self, span: Span) -> Iterator[tuple[DoubtCode, int]]:
        talk_s = self.heard[: span.end, TALK][-_EDGE_S:].sum()
        if talk_s > _MAX_EDGE_TALK_S or _is_unsure(span.closing):
            yield DoubtCode.UNSURE_END, span.end

    def _inside(self, span: Span) -> Iterator[tuple[DoubtCode, int]]:
        if any(self._is_attempt_at(span, song) for song in self.songs):
            yield DoubtCode.RESTART, span.end
        if span.joint:
            yield DoubtCode.TWO_SONGS, span.joint
        # The music stops for talk, as at a false start that was sung too differently to match.
        inner = slice(span.start + SAME_EDGE_S * 2, span.end - MIN_SONG_S)
        is_stopped = stopped_seconds(inner, slice(span.start, span.end), self.heard, self.texture)
        is_stopped &= (self.kinds[inner, TALK] + self.kinds[inner, QUIET] > 0.5) & ~self._lost[
            inner
        ]
        for start, end in runs_of(is_stopped.astype(np.intp)):
            if end - start >= _MIN_STOP_S and is_stopped[start]:
                yield DoubtCode.RESTART, inner.start + end
                return

    def _is_unlike_a_song(self, span: Span) -> bool:
        return bool(
            span.seconds < _SHORT_S
            or sung_seconds(span, self.kinds) < _MIN_SUNG_SHARE * span.seconds
            or self.heard[span.start : span.end, TALK].mean() > _MAX_TALK_SHARE
        )

    def _is_attempt_at(self, span: Span, song: Span) -> bool:
        """Whether the span may be a false start at another tempo or key, which restarts miss."""
        is_soon = 0 <= song.start - span.end <= _ATTEMPT_GAP_S
        if not is_soon or span.seconds >= min(_ATTEMPT_S, song.seconds):
            return False
        attempt, opening = (
            Music(fingerprint(self.texture.pitches[each.start :][: span.seconds]))
            for each in (span, song)
        )
        return harmony_match(attempt, opening) >= _SAME_OPENING

    def _is_outside_the_show(self, span: Span) -> bool:
        first, last = self._show
        return span.start <= first or span.end >= last

    def _is_faint_and_short(self, span: Span) -> bool:
        others = [other for other in self.songs if not self._is_outside_the_show(other)]
        if len(others) < _MIN_SONGS_COMPARED or span.seconds > _MAX_RECORD_S:
            return False
        return bool(
            self._level(span) < np.median([self._level(other) for other in others]) - _RECORD_DB
            and span.seconds < _RECORD_LENGTH * np.median([other.seconds for other in others])
        )

    def _level(self, span: Span) -> float:
        return float(np.quantile(self.texture.loudness[span.start : span.end], 0.75))

    @cached_property
    def _show(self) -> tuple[int, int]:
        """The first and last second of talk between songs, or else of any sound."""
        voice = self.heard[:, TALK].copy()
        for span in self.songs:
            voice[span.start : span.end] = 0
        talk = np.flatnonzero(mean_over(voice, -2, 3) > 0.5)
        if len(talk) >= _MIN_TALK_S:
            return int(talk[0]), int(talk[-1]) + 1
        sound = np.flatnonzero(self.heard[:, QUIET] < 0.5)
        return int(sound[0]) + SAME_EDGE_S, int(sound[-1]) - SAME_EDGE_S

    @cached_property
    def _lost(self) -> NDArray[np.bool_]:
        is_lost = np.ones(len(self.kinds), bool)
        is_lost[seconds_outside(self.holes, len(is_lost))] = False
        return is_lost


def _is_unsure(edge: Edge) -> bool:
    return edge.probability < _SURE_EDGE or edge.break_odds < _MIN_BREAK_ODDS


def confidence(span: Span, kinds: Floats) -> float:
    """Score a span by much singing, little talk and sure edges. It is not calibrated."""
    singing, talk = kinds[span.start : span.end, [SINGING, TALK]].sum(axis=0)
    enough = 1 - 0.5 ** (singing / MIN_SONG_S * 2)
    edges = span.opening.probability * span.closing.probability
    return round(float(enough * edges * singing / (singing + talk)), 2)
