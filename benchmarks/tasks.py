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
from tests.support.fakes import scripted_agents
from tests.support.fakes.model_server import KEY, ModelServer
from tests.support.repositories import make_repository

REPEATS = 5
# The user's command before and after, the Benchmark before and after, and the Coder's own.
TEST_RUNS = 5


def once(folder: Path) -> tuple[float, float, int]:
    """The agents take one action to a reply, as a careful model would, and answer at once."""
    repo = make_repository(folder / "repo", scripted_agents.FILES)
    read = [scripted_agents.step({"tool": "read", "path": path}) for path in scripted_agents.FILES]
    run = scripted_agents.step({"tool": "run", "command": scripted_agents.TESTS})
    with ModelServer() as server:
        agents = scripted_agents.ScriptedAgents(server)
        agents.script("Plan", *read, scripted_agents.plans())
        agents.script(
            "Handover",
            scripted_agents.step(scripted_agents.FIX),
            run,
            scripted_agents.coder_reply(),
        )
        env = {"BACKLINE_HOME": str(folder), "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
        command = [
            COMMAND,
            "task",
            scripted_agents.GOAL,
            "--repo",
            repo,
            "--test",
            scripted_agents.TESTS,
            "--json",
        ]
        began = time.perf_counter()
        done = subprocess.run(command, env=os.environ | env, capture_output=True, check=True)
        whole = time.perf_counter() - began
    began = time.perf_counter()
    for _ in range(TEST_RUNS + 1):
        subprocess.run(scripted_agents.TESTS.split(), cwd=repo, capture_output=True, check=True)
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
