"""Produce the video packets of a segment, by stream copy or by re-encoding with ffmpeg."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av

from resources.errors import WorkError
from resources.media.ffmpeg import reading, run_ffmpeg, url
from resources.media.index import scan
from resources.media.planning import CutSegment, is_playable
from resources.media.tracks import PictureTrack, Shape
from resources.progress import ProgressCallback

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
class Picture:
    time: float
    data: bytes
    is_key: bool


@dataclass(frozen=True)
class Target:
    """The codec, shape and frame rate that encoded frames must match."""

    codec: str
    shape: Shape
    rate: Fraction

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
        yield from _spread(made, piece.start, piece.end)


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
        yield from _spread(made, start, end)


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
    count = max(round(seconds * target.rate), 1)
    run_ffmpeg(
        [
            *source[:-1],
            f"{source[-1]},setsar={shape.pixel_aspect}",
            *("-frames:v", str(count), "-r", str(target.rate)),
            *("-pix_fmt", shape.pixels if is_playable(target.codec, shape) else "yuv420p"),
            *_ENCODERS[target.codec],
            *("-preset", PRESET, "-crf", CRF, "-f", "mp4", url(out)),
        ],
        about,
        seconds,
        on_progress,
    )
    return scan(out, lambda _: on_progress(1))[1]


def _spread(made: PictureTrack, start: float, end: float) -> Iterator[Picture]:
    ranks = made.times.argsort().argsort()
    for number, packet in made.read(0, len(ranks)):
        time = start + (end - start) * int(ranks[number]) / len(ranks)
        yield Picture(time, made.data(number, packet), number in made.keyframes)
