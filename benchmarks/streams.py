"""The whole `backline stream` command against plain faster-whisper, on one file and one model.

Usage: python -m benchmarks.streams RECORDING [--longer]. With --longer it also runs the recording
ten times over, for its memory. Exits 1 when a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from resources.media.ffmpeg import find_ffmpeg
from resources.speech.models import folder_of
from resources.speech.sources import TINY

MOST_RATIO, MOST_MEGABYTES = 0.6, 1500
_PLAIN = """
import sys
from faster_whisper import WhisperModel
model = WhisperModel(sys.argv[1], compute_type="int8")
list(model.transcribe(sys.argv[2], beam_size=int(sys.argv[3]))[0])
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(*command: object, **env: str) -> Cost:
    """Memory is that of the process and all its children together, sampled five times a second."""
    started, before, megabytes = time.monotonic(), os.times(), 0.0
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("BACKLINE_", "OPENAI_"))}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([*map(str, command)], env=kept | env, **quiet) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = (process, *process.children(recursive=True))
                megabytes = max(megabytes, sum(each.memory_info().rss for each in family) / 2**20)
            time.sleep(0.2)
    if process.returncode:
        sys.exit(f"{command[0]} exited with {process.returncode}")
    return Cost(time.monotonic() - started, sum(os.times()[2:4]) - sum(before[2:4]), megabytes)


def backline(recording: Path) -> Cost:
    with tempfile.TemporaryDirectory() as home:
        command = Path(sys.executable).with_name("backline")
        return measure(command, "stream", recording, BACKLINE_HOME=home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--beam", type=int, default=5, help="5 is faster-whisper's default")
    parser.add_argument("--longer", action="store_true")
    arguments = parser.parse_args()
    model = folder_of(TINY)  # Converted now, so that neither side pays for it.
    ours = backline(arguments.recording)
    plain = measure(sys.executable, "-c", _PLAIN, model, arguments.recording, arguments.beam)
    ratio, megabytes = ours.seconds / plain.seconds, ours.megabytes
    print(f"time {ratio:.2f}x, CPU {ours.cpu_seconds / plain.cpu_seconds:.2f}x\n{ours=}\n{plain=}")
    if arguments.longer:
        with tempfile.TemporaryDirectory() as scratch:
            longer = Path(scratch, "longer.mkv")
            loop = ["-v", "error", "-stream_loop", "9", "-i", arguments.recording, "-c", "copy"]
            subprocess.run([find_ffmpeg() or "ffmpeg", *loop, longer], check=True)
            print(f"ten times as long: {(cost := backline(longer))}")
        megabytes = max(megabytes, cost.megabytes)
    sys.exit(ratio > MOST_RATIO or megabytes > MOST_MEGABYTES)


if __name__ == "__main__":
    main()
