"""What the engine adds to a one-line fix: its time beside the test runs, and its model calls.

python -m benchmarks.tasks
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.driver import COMMAND
from tests.support.fakes import crew
from tests.support.fakes.model_server import KEY, ModelServer
from tests.support.repositories import make_repository

REPEATS = 5
# The user's command before and after, the Benchmark before and after, and the Coder's own.
TEST_RUNS = 5


def once(folder: Path) -> tuple[float, float, int]:
    """The agents take one action to a reply, as a careful model would, and answer at once."""
    repo = make_repository(folder / "repo", crew.FILES)
    read = [crew.step({"tool": "read", "path": path}) for path in crew.FILES]
    run = crew.step({"tool": "run", "command": crew.TESTS})
    with ModelServer() as server:
        agents = crew.Crew(server)
        agents.script("Plan", *read, crew.plans())
        agents.script("Handover", crew.step(crew.FIX), run, crew.hands_over())
        env = {"BACKLINE_HOME": str(folder), "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
        command = [COMMAND, "task", crew.GOAL, "--repo", repo, "--test", crew.TESTS, "--json"]
        began = time.perf_counter()
        done = subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
        whole = time.perf_counter() - began
    began = time.perf_counter()
    for _ in range(TEST_RUNS + 1):
        subprocess.run(crew.TESTS.split(), cwd=repo, capture_output=True, check=True)
    return whole, time.perf_counter() - began, json.loads(done.stdout)["usage"]["calls"]


def main() -> None:
    results = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            results.append(once(Path(folder)))
    whole, tests, calls = map(statistics.median, zip(*results, strict=True))
    print(f"whole command {whole:.1f} s, its test runs alone {tests:.1f} s ({whole / tests:.1f}x)")
    print(f"overhead {whole - tests:.1f} s, {calls} model calls")


if __name__ == "__main__":
    main()
