"""Plan which of an excerpt's video is copied and which is re-encoded, and produce its packets."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import av
import numpy as np

from resources.errors import WorkError
from resources.media.ffmpeg import reading, run_ffmpeg, url
from resources.media.index import scan
from resources.media.tracks import Keyframe, PictureTrack, Shape
from resources.progress import ProgressCallback

# An edge this near a keyframe, or the picture's end, moves there and saves an encoder run.
_SNAP_SECONDS = 0.1
_END_SNAP_SECONDS = 0.25
# Beside an exact edge at least this much is encoded, so that no frame is shown too briefly.
_FITTING_SECONDS = 0.5
# A frame that lasts longer is a gap, and sites reject uploads that have one.
_LONGEST_STILL_SECONDS = 0.3
_PLAYABLE_PIXELS = {"h264": ("yuv420p", "yuvj420p"), "hevc": ("yuv420p", "yuvj420p", "yuv420p10le")}
USUAL_RATE = Fraction(30)

PRESET = "veryfast"
CRF = "18"
# The most that either encoder reorders pictures.
ENCODER_REORDERING = 2
TICK = Fraction(1, 90_000)
_ENCODERS = {
    # An id of its own lets our parameter sets stand in the MP4's header beside the recording's.
    "h264": ["-c:v", "libx264", "-x264-params", "sps-id=7"],
    "hevc": ["-c:v", "libx265", "-x265-params", "log-level=error:open-gop=0:info=0"],
}
_UPRIGHT = {90: "transpose=cclock", 180: "hflip,vflip", 270: "transpose=clock"}
# Pictures that are shown before a keyframe can be stored after it, up to this many.
_LEADING_PICTURES = 16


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
    """An excerpt's segments. `shape` is the one that encoded pictures get."""

    pieces: list[CutSegment]
    rate: Fraction
    shape: Shape


def is_playable(codec: str, shape: Shape) -> bool:
    """Whether pictures of this shape play everywhere as they are."""
    return shape.pixels in _PLAYABLE_PIXELS.get(codec, ()) and not shape.rotation


def plan(
    track: PictureTrack,
    start: float,
    end: float,
    codec: str,
    one_shape: bool | Shape,
    exact: tuple[bool, bool] = (False, False),
) -> CutPlan:
    """Split the excerpt into contiguous segments.

    The start and the end move by a few frames at most, unless they are `exact`. `one_shape` gives
    all pictures that shape, or if it is true the most common one.
    """
    given_start, given_end = start, end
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
    groups[0] = replace(groups[0], start=given_start if exact[0] else start)
    groups[-1] = replace(groups[-1], end=given_end if exact[1] else end)

    shapes = Counter(group.key.shape for group in groups)
    shape = one_shape if isinstance(one_shape, Shape) else shapes.most_common(1)[0][0]
    pieces: list[CutSegment] = []
    for group in groups:
        before = pieces[-1] if pieces else None
        copy = _trim_last_group(track, group, step) if group is groups[-1] else group
        if (
            track.codec == codec
            and not (exact[0] and group.start < given_start + _FITTING_SECONDS)
            and not (exact[1] and group.end > given_end - _FITTING_SECONDS)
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
    return CutPlan(pieces, rate, shape)


def reordering(track: PictureTrack, piece: CutSegment) -> int:
    """Return the segment's reorder depth: how far decoding order lags display order."""
    ranks = track.times[piece.key.number : piece.stop].argsort().argsort()
    return int((np.arange(len(ranks)) - ranks).max())


def segments(track: PictureTrack, start: float, end: float) -> Iterator[CutSegment]:
    """Yield one segment to encode for each picture size between exactly these times."""
    groups = _groups(track, start - _SNAP_SECONDS, end)
    for _, same in groupby(groups, key=lambda group: group.key.shape):
        run = list(same)
        yield replace(run[0], start=start, end=run[-1].end, stop=run[-1].stop)
        start = run[-1].end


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


@dataclass(frozen=True)
class Picture:
    time: float
    data: bytes
    is_key: bool


@dataclass(frozen=True)
class Target:
    """The codec, shape and frame rate that encoded frames must match, and the encoder's effort."""

    codec: str
    shape: Shape
    rate: Fraction
    quality: tuple[str, ...] = ("-preset", PRESET, "-crf", CRF)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.shape.width // 2 * 2, self.shape.height // 2 * 2
        return (height, width) if self.shape.rotation % 180 else (width, height)


def copied(track: PictureTrack, piece: CutSegment) -> Iterator[Picture]:
    for number, packet in track.read(piece.key.number, piece.stop):
        # Pictures shown before the first keyframe refer to others that are left behind.
        if (time := float(track.times[number])) >= piece.start:
            data = track.data(number, packet, spliced=number == piece.key.number)
            yield Picture(time, data, number in track.keyframes)


def encoded(
    track: PictureTrack,
    piece: CutSegment,
    target: Target,
    scratch: Path,
    on_progress: ProgressCallback,
) -> Iterator[Picture]:
    """Re-encode a segment at a constant rate. Gaps repeat the last frame, or are black."""
    width, height = target.size
    source = scratch / "source.nut"
    fit = (
        f"scale={width}:{height}:force_original_aspect_ratio=decrease:force_divisible_by=2,"
        f"pad={width}:{height}:-1:-1"
    )
    arguments = isolate(track, piece, target.rate, source, fit, on_progress)
    try:
        made = _encode(arguments, piece.end - piece.start, target, scratch, track.path, on_progress)
    except WorkError as error:
        if error.reason != "ffmpeg_failed":
            raise
        made = None  # Too damaged to decode. If ffmpeg itself is broken, `black` fails too.
    if made is None:
        yield from black(piece.start, piece.end, target, scratch, track.path, on_progress)
    else:
        yield from _timed(made, piece.start, target.rate)


def black(
    start: float,
    end: float,
    target: Target,
    scratch: Path,
    about: Path,
    on_progress: ProgressCallback,
) -> Iterator[Picture]:
    width, height = target.size
    arguments = ["-f", "lavfi", "-i", f"color=s={width}x{height}:r={target.rate}", "-vf", "null"]
    if made := _encode(arguments, end - start, target, scratch, about, on_progress):
        yield from _timed(made, start, target.rate)


def single_frame(
    track: PictureTrack, at: float, file: Path, then: str, on_progress: ProgressCallback
) -> list[str]:
    planned = plan(track, at, at + 0.2, track.codec, one_shape=True)
    return isolate(track, planned.pieces[0], planned.rate, file, then, on_progress)


def isolate(
    track: PictureTrack,
    piece: CutSegment,
    rate: Fraction,
    file: Path,
    then: str,
    on_progress: ProgressCallback,
) -> list[str]:
    """Write the piece's packets to `file`, so that ffmpeg has no seeking or timeline to do.

    Returns the arguments that play it from the piece's start, without end, through `then`.
    """
    first = piece.key.number
    times = track.times[first : piece.stop + _LEADING_PICTURES]
    needed = int((times < piece.end).nonzero()[0].max(initial=0)) + 1
    skipped = int(max(piece.start - times[:needed].min(), 0) * rate) + 1
    zero = piece.start - skipped / rate
    with av.open(url(file), "w", format="nut") as out:
        for number, packet in track.read(first, first + needed):
            if not out.streams:
                shape = piece.key.shape
                if track.syntax:
                    out.add_mux_stream(track.codec, width=shape.width, height=shape.height)
                else:
                    out.add_stream_from_template(packet.stream, opaque=True)
                out.streams[0].time_base = TICK
            if data := track.data(number, packet):
                copy = av.Packet(data)
                copy.stream, copy.time_base = out.streams[0], TICK
                copy.is_keyframe = number in track.keyframes
                # NUT stores no decoding times, and only asks that they rise.
                copy.dts = number - first
                copy.pts = max(round((track.times[number] - zero) / TICK), copy.dts)
                out.mux(copy)
            on_progress(0)
    upright = _UPRIGHT.get(piece.key.shape.rotation % 360, "null")
    filters = (
        f"fps={rate}:start_time=0:eof_action=pass,tpad=stop=-1:stop_mode=clone,"
        f"trim=start_frame={skipped},setpts=PTS-STARTPTS,{upright},{then}"
    )
    return ["-copyts", "-max_error_rate", "1", *reading(file, "nut"), "-vf", filters]


def _encode(
    source: list[str],
    seconds: float,
    target: Target,
    scratch: Path,
    about: Path,
    on_progress: ProgressCallback,
) -> PictureTrack | None:
    """Encode `source`, a list of input arguments that ends with its filter graph."""
    shape, out = target.shape, scratch / "encoded.mp4"
    # The last frame takes the remainder, and is shown for at most a tenth less than the others.
    count = max(int(seconds * target.rate + 0.1), 1)
    arguments = [
        *source[:-1],
        f"{source[-1]},setsar={shape.pixel_aspect}",
        *("-frames:v", str(count), "-r", str(target.rate)),
        *("-pix_fmt", shape.pixels if is_playable(target.codec, shape) else "yuv420p"),
        *_ENCODERS[target.codec],
        *(*target.quality, "-f", "mp4", url(out)),
    ]
    run_ffmpeg(arguments, about, seconds, on_progress)
    return scan(out, lambda _: on_progress(1))[1]


def _timed(made: PictureTrack, start: float, rate: Fraction) -> Iterator[Picture]:
    """Yield the pictures at exactly the rate, which players guess from the first few."""
    ranks = made.times.argsort().argsort()
    for number, packet in made.read(0, len(ranks)):
        time = start + int(ranks[number]) / float(rate)
        yield Picture(time, made.data(number, packet), number in made.keyframes)
