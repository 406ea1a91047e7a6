"""Finds false starts: a song begins, the music stops, and the song begins again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.fingerprint import fingerprint
from pipelines.stream_clips.detection.kinds import QUIET, SINGING, TALK
from pipelines.stream_clips.detection.network import Floats
from pipelines.stream_clips.detection.segmentation import SAME_EDGE_S, Span
from pipelines.stream_clips.detection.texture import FRAMES_PER_S, Texture

_ATTEMPT_S = (6, 120)
_GAP_S = (1, 45)
# Frames of other music are about 0 alike, and those of the same backing track 0.4 or more.
_SAME_MUSIC = 0.2
# The song lasts this many times as long as its false start. Otherwise it was sung twice.
_MIN_LENGTH_RATIO = 1.3
# With more singing than this before it, what is repeated is not the song's opening.
_MAX_SUNG_BEFORE_S = 8
# A short repeat under so much talk is a loop of background music.
_MAX_TALK_SHARE, _LONGEST_LOOP_S = 0.8, 25
# Without music, the level between syllables falls by this much.
_STOPPED_DB = 8
_SURE_STOP_S = 1.5
# A gap this brief may hold only a word or two, which are easily taken for singing.
_BRIEF_GAP_S, _SILENT_DB = 6, 20
# Silence of this length is no stop. Two fragments often leave it where they are joined.
_DROPOUT_TICKS = 2


@dataclass(frozen=True)
class Restart:
    """The seconds at which the false start begins and ends, and the song begins again.

    Unless `is_sure`, nobody talks in between, so this may be a rest before the second verse.
    """

    attempt_start: int
    attempt_end: int
    start: int
    is_sure: bool

    def opens(self, span: Span) -> bool:
        return span.start <= self.start + SAME_EDGE_S < span.end


def find_restart(
    span: Span, earliest: int, kinds: Floats, heard: Floats, texture: Texture
) -> Restart | None:
    """Return the false start that opens the span, or lies between `earliest` and its start.

    `heard` is `kinds` as the network gave it, in which rap is still talk.
    """
    reach = _ATTEMPT_S[1] + _GAP_S[1]
    start, end, first = span.start, span.end, max(span.start - reach, earliest)
    frames = fingerprint(texture.pitches[first : min(start + reach + _ATTEMPT_S[1], end)])
    for earlier, later, length in _repeats(frames):
        attempt = slice(first + round(earlier), first + round(earlier + length))
        gap = slice(attempt.stop, max(first + round(later), attempt.stop + 1))
        if (
            gap.stop + length / 2 <= start
            or end - gap.stop < _MIN_LENGTH_RATIO * length
            or kinds[start : attempt.start, SINGING].sum() > _MAX_SUNG_BEFORE_S
            or (kinds[attempt, TALK].mean() > _MAX_TALK_SHARE and length < _LONGEST_LOOP_S)
        ):
            continue
        is_stopped = stopped_seconds(gap, attempt, heard, texture)
        if is_stopped.mean() >= 0.5:
            is_sure = heard[gap, [TALK, QUIET]].sum() >= _SURE_STOP_S and is_stopped[-3:].any()
            return Restart(attempt.start, gap.start, gap.stop, bool(is_sure))
        lowest = np.sort(texture.loudness[gap.start : gap.stop + 1], axis=None)[_DROPOUT_TICKS]
        is_brief = gap.stop - gap.start <= _BRIEF_GAP_S and attempt.start <= start + SAME_EDGE_S
        if is_brief and lowest < texture.loudness[attempt].min(axis=1).mean() - _SILENT_DB:
            return Restart(attempt.start, gap.start, gap.stop, is_sure=False)
    return None


def _repeats(frames: Floats) -> list[tuple[float, float, float]]:
    """Return the music that is repeated after a short gap, clearest first.

    Each is the second where it plays first, the second where it plays again, and its length.
    """
    alike = frames @ frames.T - _SAME_MUSIC
    longest_lag = min((_ATTEMPT_S[1] + _GAP_S[1]) * FRAMES_PER_S, len(frames))
    found = []
    for lag in range(_ATTEMPT_S[0] * FRAMES_PER_S, longest_lag):
        totals = np.append(0, np.diagonal(alike, lag).cumsum())
        gains = totals - np.minimum.accumulate(totals)
        end = int(gains.argmax())
        start = int(totals[: end + 1].argmin())
        length, gap = (end - start) / FRAMES_PER_S, (lag - end + start) / FRAMES_PER_S
        is_clear = gains[end] >= _SAME_MUSIC / 2 * (end - start)
        if is_clear and length >= _ATTEMPT_S[0] and _GAP_S[0] <= gap <= _GAP_S[1]:
            found.append((gains[end], start / FRAMES_PER_S, (start + lag) / FRAMES_PER_S, length))
    return [repeat[1:] for repeat in sorted(found, reverse=True)]


def stopped_seconds(
    seconds: slice, music: slice, heard: Floats, texture: Texture
) -> NDArray[np.bool_]:
    """Return which of `seconds` lack the music that plays in `music`, and are not sung."""
    is_faint = texture.floor[seconds] < np.median(texture.floor[music]) - _STOPPED_DB
    is_talk = heard[seconds, TALK] * texture.prominence[seconds] > 0.5
    is_stopped: NDArray[np.bool_] = (is_faint & (heard[seconds, SINGING] < 0.5)) | is_talk
    return is_stopped
