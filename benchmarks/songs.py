"""Songs against bare calls and two peers: time as a ratio, and peak memory.

A loopback provider answers each call after 0.5 s. Backline runs first, in a new home; then
`bare_calls.py`, and the peers, send the very same requests. Exits 1 when a target is missed.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from tests.support.fakes.model_server import KEY, ModelServer, Request
from tests.support.postgres import own_server

CALL_SECONDS = 0.5
GIVE_UP_SECONDS = 600
_PHRASES = (
    "夢は今もめぐりて",
    "雨に風につけても",
    "いつの日にか帰らん",
    "思いいずる故郷",
    "志を果たして",
)


@dataclass(frozen=True)
class Case:
    """`calls` and `process` are the ratios that it must reach."""

    songs: int
    lines: int
    calls: float = math.inf
    process: float = math.inf
    megabytes: float = math.inf


CASES = {
    "60": Case(1, 60, calls=1.08, process=1.6, megabytes=400),
    "600": Case(1, 600, calls=1.1, megabytes=400),
    "6000": Case(1, 6000),
    "library": Case(50, 30, process=1.5, megabytes=500),
}


@dataclass(frozen=True)
class Timing:
    calls: float
    process: float
    megabytes: float
    cpu: float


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
    return Timing(calls, time.monotonic() - started, megabytes, usage.ru_utime + usage.ru_stime)


def run(case: Case, peers: list[str], database_url: str | None) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as scratch, ModelServer(CALL_SECONDS) as server:
        folder, here = Path(scratch), Path(__file__).parent
        write_songs(folder / "songs", case)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("BACKLINE_", "OPENAI_"))}
        env |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY, "BACKLINE_TO": "en"}
        env |= {"BACKLINE_HOME": str(folder / "home"), "BACKLINE_DATABASE_URL": database_url or ""}
        backline = str(Path(sys.executable).with_name("backline"))
        timings = {"backline": measure(server, [backline, "song", str(folder / "songs")], env)}
        assert len(server.requests) == case.songs * (case.lines + 1)
        (requests := folder / "requests.json").write_text(
            json.dumps([r.body for r in server.requests])
        )
        scripts = {"bare": [here / "bare_calls.py"], **{p: [here / "peers.py", p] for p in peers}}
        for name, script in scripts.items():
            timings[name] = measure(server, [sys.executable, *map(str, script), str(requests)], env)
        return timings


def report(name: str, case: Case, rounds: list[dict[str, Timing]]) -> bool:
    """Print the medians, and say whether the case's targets are met."""
    bare, lines, is_met = rounds[0]["bare"], case.songs * case.lines, True
    print(f"{name} (bare: {bare.calls:.1f} s of calls, {bare.process:.1f} s in all)")
    for who in (each for each in rounds[0] if each != "bare"):
        calls = statistics.median(each[who].calls / each["bare"].calls for each in rounds)
        process = statistics.median(each[who].process / each["bare"].process for each in rounds)
        megabytes = max(each[who].megabytes for each in rounds)
        seconds = zip(*((r[who].calls, r[who].process, r[who].cpu) for r in rounds), strict=True)
        per_line = (f"{statistics.median(each) * 1000 / lines:.1f}" for each in seconds)
        print(f"  {who:9} line calls {calls:.2f}x, whole {process:.2f}x, {megabytes:.0f} MB")
        print(f"{'':12}ms a line (calls, whole, CPU): {', '.join(per_line)}")
        if who == "backline":
            is_met = calls <= case.calls and process <= case.process and megabytes <= case.megabytes
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="|".join(CASES), default=["60", "600"])
    parser.add_argument("--rounds", type=int, default=3, help="the median round is reported")
    parser.add_argument("--peer", action="append", choices=["dbos", "dagster"], default=[])
    parser.add_argument("--postgres", action="store_true", help="on a server of its own")
    arguments = parser.parse_args()
    met = []
    for name in arguments.cases:
        rounds = []
        for _ in range(arguments.rounds):
            with own_server(durable=True) if arguments.postgres else nullcontext() as url:
                rounds.append(run(CASES[name], arguments.peer, url))
        met.append(report(name, CASES[name], rounds))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
