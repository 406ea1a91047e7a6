"""Songs under `up` against the foreground command: CPU, and the time to the first call.

A loopback provider answers at once. Exits 1 when a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.songs import Case, measure, write_songs
from tests.support.fakes.model_server import KEY, ModelServer

SONGS = Case(20, 8)
ROUNDS = 5
SETTLE_SECONDS, IDLE_SECONDS = 10, 30
MOST_CPU, MOST_DELAY = 2.0, 1.0
BACKLINE = str(Path(sys.executable).with_name("backline"))


def cpu_seconds(stack: psutil.Process) -> float:
    """The CPU time of a process and all below it, also of those that have ended."""
    total = 0.0
    for process in (stack, *stack.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def seconds_to_first_call(
    server: ModelServer, song: Path, env: dict[str, str], *flags: str
) -> float:
    """Write a new song, and time its first call from the start of the command."""
    song.write_text(f"{song.stem}番の山は青きふるさと\n", encoding="utf-8")
    server.behave()
    started = time.monotonic()
    subprocess.run([BACKLINE, "song", song, *flags], env=env, check=True, capture_output=True)
    wait_for_calls(server, 2)
    return server.requests[0].arrived - started


def wait_for_calls(server: ModelServer, count: int) -> None:
    while len(server.requests) < count:
        time.sleep(0.1)


def cpu_under_up(
    server: ModelServer, stack: psutil.Process, songs: Path, env: dict[str, str]
) -> float:
    """The CPU time of queueing the songs and of the stack's work on them, less its idle share."""
    before = cpu_seconds(stack)
    time.sleep(IDLE_SECONDS)
    idle = (cpu_seconds(stack) - before) / IDLE_SECONDS
    server.behave()
    before, started = cpu_seconds(stack), time.monotonic()
    with subprocess.Popen(
        [BACKLINE, "song", songs, "--detach"], env=env, stdout=subprocess.DEVNULL
    ) as p:
        usage = os.wait4(p.pid, 0)[2]
    wait_for_calls(server, SONGS.songs * (SONGS.lines + 1))
    time.sleep(IDLE_SECONDS + 5)  # For the last runs, and for the vocabulary that follows them.
    used = cpu_seconds(stack) - before - idle * (time.monotonic() - started)
    return used + usage.ru_utime + usage.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        folder = Path(scratch)
        write_songs(songs := folder / "songs", SONGS)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("BACKLINE_", "OPENAI_"))}
        env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY, "BACKLINE_TO": "en"}
        alone, up = (env | {"BACKLINE_HOME": str(folder / name)} for name in ("alone", "up"))
        seconds_to_first_call(server, folder / "0.txt", alone)  # It makes the home.
        files = [folder / f"{n + 1}.txt" for n in range(ROUNDS)]
        cold = statistics.median(seconds_to_first_call(server, song, alone) for song in files)
        foreground = measure(server, [BACKLINE, "song", str(songs)], alone).cpu
        with subprocess.Popen(
            [BACKLINE, "up", "--port", "0"], env=up, stdout=subprocess.PIPE
        ) as stack:
            try:
                assert stack.stdout and any(b"is up" in line for line in stack.stdout)
                time.sleep(SETTLE_SECONDS)
                cpu = cpu_under_up(server, psutil.Process(stack.pid), songs, up)
                delays = []
                for song in files:
                    delays.append(seconds_to_first_call(server, song, up, "--detach"))
                    time.sleep(2.3)  # Not in step with the queue's interval.
            finally:
                stack.terminate()
    warm = statistics.median(delays)
    print(f"CPU: {cpu / foreground:.2f}x ({cpu:.1f} s against {foreground:.1f} s)")
    print(f"first call: {warm / cold:.2f}x ({warm:.2f} s against {cold:.2f} s)")
    sys.exit(cpu / foreground > MOST_CPU or warm / cold > MOST_DELAY)


if __name__ == "__main__":
    main()
