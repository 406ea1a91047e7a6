"""Whose fault a new failure is, given how each commit behaves when it is run again."""

import random
from collections import Counter
from itertools import chain, repeat

import pytest

from pipelines.agent_org.evidence.assessment import assess_suite
from pipelines.agent_org.evidence.reruns import EnvironmentChanged, assess_with_reruns
from pipelines.agent_org.evidence.runs import Counts, Outcome, TestRun


def run_of(fails, seconds=1):
    tests = {"t.py::a": Outcome.PASSED, "t.py::b": Outcome.FAILED if fails else Outcome.PASSED}
    counts = Counts.of(tests.values())
    return TestRun(command="t", exit_code=int(fails), tests=tests, counts=counts, seconds=seconds)


def decide(on_change, on_base, seconds=1):
    """Return the outcome's code and the number of reruns. Each side yields whether it fails."""
    runs = []

    def rerun(side):
        runs.append(run_of(next(side), seconds))
        return runs[-1]

    try:
        found = assess_with_reruns(
            lambda run: assess_suite(run_of(False), run, ()),
            run_of(True, seconds),
            is_old=lambda test: True,
            on_change=lambda: rerun(on_change),
            on_base=lambda: rerun(on_base),
        )
    except EnvironmentChanged:
        return "environment", len(runs)
    (finding,) = (*found.faults, *found.notes)
    assert (finding in found.notes) == (finding.code == "flaky")
    return finding.code, len(runs)


def pattern(text):
    """`x` fails and `.` passes. The last mark repeats."""
    return (mark == "x" for mark in chain(text, repeat(text[-1])))


@pytest.mark.parametrize(
    ("on_change", "on_base", "outcome"),
    [
        ("x", ".", ("test_failed", 4)),
        (".", ".", ("flaky", 10)),
        ("x.", "x.", ("flaky", 4)),
        ("...x.", "......x.", ("flaky", 11)),
        (".x.", ".", ("made_flaky", 26)),
        ("x", "x.", ("test_failed", 10)),
        ("x", "x", ("environment", 16)),
    ],
)
def test_the_cause_follows_from_the_reruns(on_change, on_base, outcome):
    assert decide(pattern(on_change), pattern(on_base)) == outcome


def test_a_slow_suite_is_rerun_less():
    assert decide(pattern("."), pattern("."), seconds=500) == ("flaky", 4)


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.5])
def test_chance_is_rarely_blamed_on_the_change_and_the_change_is_usually_caught(rate):
    chance = random.Random(rate)

    def tally(on_base):
        def side(its_rate):
            return iter(lambda: chance.random() < its_rate, None)

        return Counter(decide(side(rate), side(on_base))[0] for _ in range(300))

    assert tally(rate)["flaky"] > 0.85 * 300
    assert tally(0)["flaky"] < 300 * ((1 - rate) ** 8 + 0.1)
