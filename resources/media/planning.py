"""Plan which parts of an excerpt can be stream-copied, and which must be re-encoded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from resources.media.tracks import Keyframe, PictureTrack, Shape

# An edge this near a keyframe, or the picture's end, moves there and saves an encoder run.
_SNAP_SECONDS = 0.1
_END_SNAP_SECONDS = 0.25
# A frame that lasts longer is a gap, and sites reject uploads that have one.
_LONGEST_STILL_SECONDS = 0.3
_PLAYABLE_PIXELS = {"h264": ("yuv420p", "yuvj420p"), "hevc": ("yuv420p", "yuvj420p", "yuv420p10le")}
USUAL_RATE = Fraction(30)


@dataclass(frozen=True)
class CutSegment:
    """The video from `start` to `end`, made from the packets from `key` up to `stop`."""

    start: float
    end: float
    key: Keyframe
    stop: int
    copied: bool


@dataclass(frozen=True)
class CutPlan:
    """An excerpt's segments. `main` is a keyframe with the excerpt's most common shape."""

    pieces: list[CutSegment]
    rate: Fraction
    main: Keyframe


def is_playable(codec: str, shape: Shape) -> bool:
    """Whether pictures of this shape play everywhere as they are."""
    return shape.pixels in _PLAYABLE_PIXELS.get(codec, ()) and not shape.rotation


def plan(track: PictureTrack, start: float, end: float, codec: str, one_shape: bool) -> CutPlan:
    """Split the excerpt into contiguous segments. The edges move by a few frames at most."""
    if abs(end - track.end) < _END_SNAP_SECONDS and track.end > start + _SNAP_SECONDS:
        end = track.end
    groups = list(_groups(track, start, end))
    rate = _frame_rate(track, groups[0].key.number, groups[-1].stop)
    step = float(1 / rate)
    key_time = float(track.times[groups[0].key.number])
    if abs(start - key_time) < _SNAP_SECONDS and key_time < groups[0].end:
        start = key_time
    elif step < _SNAP_SECONDS:
        start = key_time + round((start - key_time) / step) * step
    groups[0] = replace(groups[0], start=start)

    shape = Counter(group.key.shape for group in groups).most_common(1)[0][0]
    pieces: list[CutSegment] = []
    for group in groups:
        before = pieces[-1] if pieces else None
        copy = _trim_last_group(track, group, step) if group is groups[-1] else group
        if (
            track.codec == codec
            and is_playable(codec, group.key.shape)
            and (group.key.shape == shape or not one_shape)
            and (group.key.is_entry or (before is not None and before.copied))
            and _is_unbroken(track, copy, step)
        ):
            group = replace(copy, copied=True)
        if before and (before.copied, before.key.shape) == (group.copied, group.key.shape):
            pieces[-1] = replace(before, end=group.end, stop=group.stop)
        else:
            pieces.append(group)
    return CutPlan(pieces, rate, next(g.key for g in groups if g.key.shape == shape))


def reordering(track: PictureTrack, piece: CutSegment) -> int:
    """Return the segment's reorder depth: how far decoding order lags display order."""
    ranks = track.times[piece.key.number : piece.stop].argsort().argsort()
    return int((np.arange(len(ranks)) - ranks).max())


def _groups(track: PictureTrack, start: float, end: float) -> Iterator[CutSegment]:
    """Yield one segment for each group of pictures (GOP) between these times."""
    keys = list(track.keyframes.values())
    numbers = [*track.keyframes, len(track.times)]
    times = np.maximum.accumulate(track.times[numbers[:-1]])
    first = max(int(np.searchsorted(times, start + _SNAP_SECONDS)) - 1, 0)
    last = max(int(np.searchsorted(times, end - _SNAP_SECONDS)) - 1, first)
    for n in range(first, last + 1):
        until = end if n == last else float(times[n + 1])
        yield CutSegment(float(times[n]), until, keys[n], numbers[n + 1], copied=False)


def _frame_rate(track: PictureTrack, first: int, stop: int) -> Fraction:
    steps = np.diff(np.unique(track.times[max(first - 8, 0) : stop]))
    if not len(steps):
        return USUAL_RATE
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    # A mean, because FLV and MKV round every time to a millisecond.
    rate = min(max(1 / float(steps[abs(steps - usual) < usual / 4].mean()), 1), 120)
    return Fraction(rate).limit_denominator(1 if abs(rate - round(rate)) < 0.02 else 1001)


def _trim_last_group(track: PictureTrack, group: CutSegment, step: float) -> CutSegment:
    """Trim the last group at its end, or slightly later so that no frame is missing."""
    times = track.times[group.key.number : group.stop]
    count = int(np.flatnonzero(times < group.end - step / 2).max(initial=0)) + 1
    while count < len(times) and times[count] < times[:count].max():
        count += 1
    end = float(times[:count].max()) + step
    if abs(end - group.end) > _LONGEST_STILL_SECONDS:
        return group
    return replace(group, end=end, stop=group.key.number + count)


def _is_unbroken(track: PictureTrack, group: CutSegment, step: float) -> bool:
    times = track.times[group.key.number : group.stop]
    if times[0] != group.start or not track.damaged.isdisjoint(range(group.key.number, group.stop)):
        return False
    steps = np.diff([*np.sort(times), group.end])
    return bool(steps.min() > 0.001 and steps.max() <= max(_LONGEST_STILL_SECONDS, 2.5 * step))
