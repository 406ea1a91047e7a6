"""Cutting and joining clips against encoding the same clips again: time as a ratio.

The recording is a generated 1080p FLV at 30 frames a second and 6 Mbit/s, in H.264 with B-frames
and a keyframe every 2 s, with motion and grain all over. Each clip begins half-way between two
keyframes. Backline's time includes indexing the recording, and the join, which the other side
is spared. Exits 1 when the target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from resources.media.containers import probe
from resources.media.cutting import cut, join
from resources.media.pictures import CRF, PRESET
from tests.support.recordings import ffmpeg

TARGET = 0.2
LOOP_SECONDS = 4
PAUSE_SECONDS = 4
_SCENE = f"testsrc2=s=1920x1080:r=30:d={LOOP_SECONDS},noise=alls=8:allf=t"


@dataclass(frozen=True)
class Timing:
    cpu: float
    wall: float


def make_recording(folder: Path, seconds: int) -> Path:
    """A short loop is repeated by copy. An encoder cannot tell, and it takes far less time."""
    loop, recording = folder / "loop.mp4", folder / "stream.flv"
    live = ("-b:v", "6M", "-maxrate", "6M", "-bufsize", "6M", "-g", "60", "-sc_threshold", "0")
    ffmpeg("-f", "lavfi", "-i", _SCENE, "-c:v", "libx264", "-preset", "veryfast", *live, loop)
    ffmpeg(
        *("-stream_loop", "-1", "-i", loop, "-f", "lavfi", "-i", "anoisesrc=c=pink:r=48000"),
        *("-c:v", "copy", "-c:a", "aac", "-ac", "2", "-b:a", "192k", "-t", str(seconds), recording),
    )
    return recording


def split(path: Path, spans: list[tuple[int, int]]) -> None:
    recording = probe(path)
    clips = [cut(recording, a * 1000, b * 1000, path.with_name(f"cut-{a}")) for a, b in spans]
    join(clips, path.with_name("songs"))


def encode(path: Path, spans: list[tuple[int, int]]) -> None:
    for start, end in spans:
        ffmpeg(
            *("-ss", str(start), "-i", path, "-t", str(end - start), "-c:a", "copy"),
            *("-c:v", "libx264", "-preset", PRESET, "-crf", CRF, path.with_name(f"{start}.mp4")),
            timeout=None,
        )


def measure(work: Callable[[], None]) -> Timing:
    """CPU time counts this process and its children."""
    cpu, wall = sum(os.times()[:4]), time.monotonic()
    work()
    return Timing(sum(os.times()[:4]) - cpu, time.monotonic() - wall)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=40, help="the length of each clip")
    arguments = parser.parse_args()
    every = arguments.seconds // 2 * 2 + PAUSE_SECONDS
    spans = [(1 + n * every, 1 + n * every + arguments.seconds) for n in range(arguments.clips)]
    with tempfile.TemporaryDirectory() as scratch:
        path = make_recording(Path(scratch), spans[-1][1] + PAUSE_SECONDS)
        ours, plain = measure(lambda: split(path, spans)), measure(lambda: encode(path, spans))
    cpu, wall = ours.cpu / plain.cpu, ours.wall / plain.wall
    print(
        f"{arguments.clips} clips of {arguments.seconds} s: CPU {cpu:.3f}x, wall {wall:.3f}x "
        f"(cut and join: {ours.cpu:.1f} s and {ours.wall:.1f} s; "
        f"x264 {PRESET}, CRF {CRF}: {plain.cpu:.1f} s and {plain.wall:.1f} s)"
    )
    sys.exit(max(cpu, wall) >= TARGET)


if __name__ == "__main__":
    main()
