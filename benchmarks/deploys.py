"""What a steady client sees of deploys, and how often a healthy release is rolled back.

python -m benchmarks.deploys
"""

import os
import random
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from pipelines.deploys.signals import BASELINE_SIZE, Signals, Tally, anomaly
from tests.support.driver import Backline
from tests.support.supervised_site import Site, SteadyClient

WINDOW_TASKS = 20
ROUNDS = 3
STEPS_PER_ROUND = 3
ERROR_RATE = 0.01


def rolled_back(usual: float, now: float, releases: int = 10_000) -> float:
    """The share of simulated releases with an anomaly, looked for after every verdict."""
    chance = random.Random(0).random

    def hits(tries: int, rate: float) -> int:
        return sum(chance() < rate for _ in range(tries))

    def has_anomaly() -> bool:
        size = BASELINE_SIZE
        baseline = Tally(
            work=size, errors=hits(size, ERROR_RATE), verdicts=size, approved=hits(size, usual)
        )
        verdicts = approved = errors = 0
        for _task in range(WINDOW_TASKS):
            for _round in range(ROUNDS):
                verdicts, passed = verdicts + 1, hits(1, now)
                approved, errors = approved + passed, errors + hits(STEPS_PER_ROUND, ERROR_RATE)
                window = Tally(
                    work=verdicts * STEPS_PER_ROUND,
                    errors=errors,
                    verdicts=verdicts,
                    approved=approved,
                )
                if anomaly(Signals(exits=0, failed_probes=0, window=window, baseline=baseline)):
                    return True
                if passed:
                    break
        return False

    return sum(has_anomaly() for _ in range(releases)) / releases


def under_a_client(folder: Path) -> bool:
    os.environ |= {"BACKLINE_HOME": str(folder / "home"), "DAGSTER_DISABLE_TELEMETRY": "1"}
    site, failures = Site(backline := Backline(folder), folder), 0
    try:
        site.configure(window_seconds=5)
        site.supervise()
        for name, release in (("good deploy", "v2"), ("path A", "v3 forgets")):
            with SteadyClient(site, "/note") as client:
                state = site.deploy(release).item["state"]
            pause = max(b - a for (a, _), (b, _) in pairwise(client.answers))
            failures += len(client.failures)
            failed = f"{len(client.failures)} of {len(client.answers)} requests failed"
            print(f"{name}: {state}, {failed}, longest {pause:.2f} s")
        site.begin("v4", "monitoring")
        site.flag("v4-crashes")
        crashed_at = time.monotonic()
        while site.get() != "v2":
            pass
        restored = time.monotonic() - crashed_at
        print(f"path B: served again {restored:.2f} s after the first crash")
    finally:
        backline.close()
    return not failures and restored < 15


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        is_met = under_a_client(Path(folder))
    for rate in (0.3, 0.5, 0.7, 0.8, 0.9, 0.97):
        print(
            f"healthy, approving {rate:.0%}: {(share := rolled_back(rate, rate)):.2%} rolled back"
        )
        is_met &= share < 0.02
    for usual, now in ((0.8, 0.5), (0.8, 0.3), (0.6, 1.0)):
        print(f"from {usual:.0%} to {now:.0%}: {rolled_back(usual, now, 2000):.0%} rolled back")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
