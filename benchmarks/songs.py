"""Songs against bare calls: time as a ratio, and peak memory.

A loopback provider answers each call after 0.5 s. Backline runs first, in a new home; then
`bare_calls.py` sends the very same requests. Exits 1 when a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tests.fakes.model_server import KEY, ModelServer, Request

CALL_SECONDS = 0.5
GIVE_UP_SECONDS = 150
_PHRASES = (
    "夢は今もめぐりて",
    "雨に風につけても",
    "いつの日にか帰らん",
    "思いいずる故郷",
    "志を果たして",
)


@dataclass(frozen=True)
class Case:
    """One song is judged on its line calls, a library on the whole command."""

    songs: int
    lines: int
    ratio: float
    megabytes: int


CASES = {
    "60": Case(1, 60, 1.5, 400),
    "600": Case(1, 600, 1.3, 400),
    "library": Case(50, 30, 1.5, 500),
}


@dataclass(frozen=True)
class Timing:
    calls: float
    process: float
    megabytes: float


def write_songs(folder: Path, case: Case) -> None:
    folder.mkdir()
    for song in range(case.songs):
        lines = (
            f"[{n * 3 // 60:02}:{n * 3 % 60:02}.00]{song * case.lines + n}番の{_PHRASES[n % 5]}\n"
            for n in range(case.lines)
        )
        (folder / f"song-{song}.lrc").write_text("".join(lines), encoding="utf-8")


def measure(server: ModelServer, command: list[str], env: dict[str, str]) -> Timing:
    server.behave()
    started = time.monotonic()
    process = subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    watchdog = threading.Timer(GIVE_UP_SECONDS, process.kill)
    watchdog.start()
    _, status, usage = os.wait4(process.pid, 0)
    watchdog.cancel()
    if status:
        sys.exit(f"{command[0]} failed with wait status {status}")
    lines: list[Request] = [request for request in server.requests if request.line]
    calls = max(request.answered or 0 for request in lines) - min(r.arrived for r in lines)
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timing(calls, time.monotonic() - started, megabytes)


def run(case: Case) -> tuple[Timing, Timing]:
    with tempfile.TemporaryDirectory() as scratch, ModelServer(CALL_SECONDS) as server:
        folder = Path(scratch)
        write_songs(folder / "songs", case)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("BACKLINE_", "OPENAI_"))}
        env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY, "BACKLINE_TO": "en"}
        env["BACKLINE_HOME"] = str(folder / "home")
        backline = str(Path(sys.executable).with_name("backline"))
        ours = measure(server, [backline, "song", str(folder / "songs")], env)
        assert len(server.requests) == case.songs * (case.lines + 1)
        (folder / "requests.json").write_text(json.dumps([r.body for r in server.requests]))
        script = str(Path(__file__).with_name("bare_calls.py"))
        return ours, measure(server, [sys.executable, script, str(folder / "requests.json")], env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="|".join(CASES))
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    arguments = parser.parse_args()
    missed = False
    for name in arguments.cases or CASES:
        case = CASES[name]
        rounds = [run(case) for _ in range(arguments.rounds)]
        calls = statistics.median(ours.calls / bare.calls for ours, bare in rounds)
        process = statistics.median(ours.process / bare.process for ours, bare in rounds)
        megabytes = max(ours.megabytes for ours, _ in rounds)
        missed |= (calls if case.songs == 1 else process) > case.ratio or megabytes > case.megabytes
        print(
            f"{name}: line calls {calls:.2f}x, whole command {process:.2f}x, {megabytes:.0f} MB "
            f"(bare: {rounds[0][1].calls:.1f} s and {rounds[0][1].process:.1f} s)"
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
