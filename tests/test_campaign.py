"""A slice of the crash campaign. docs/internals/crashes.md has the whole."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from resources.fault_points import Point
from tests.campaign.plan import DATABASES, FAULTS, KINDS, UP_CASES, case_of
from tests.support.shared_data import shared_data

ROOT = Path(__file__).resolve().parent.parent
SEED, SLICE = 2, (2, 4, 15, 0)


@pytest.mark.timeout(900)
def test_every_kind_of_item_comes_through_its_faults():
    cases = [case_of(SEED, number) for number in SLICE]
    assert {case.kind for case in cases} == set(KINDS)
    assert {case.database for case in cases} == set(DATABASES)
    command = [
        sys.executable,
        "-m",
        "tests.campaign",
        "--seed",
        SEED,
        "--lanes",
        2,
        "--case",
        *SLICE,
    ]

    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for case in cases:
        (line,) = (line for line in done.stdout.splitlines() if line.startswith(f"{case}: "))
        assert any(str(fault) in line for fault in case.faults)


@pytest.mark.timeout(1200)
def test_many_items_under_up_come_through_their_faults():
    shared_data("data/audio/song")
    options = ("--seed", "1", "--database", "sqlite", "--faults", "25")
    command = [sys.executable, "-m", "tests.campaign.many", *options]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) of them among 20 items or more", done.stdout)[1]) >= 25


def test_the_plans_of_a_seed_cover_every_fault_and_both_sides_of_every_point():
    faults = [
        fault for number in (*UP_CASES, *range(400)) for fault in case_of(SEED, number).faults
    ]

    assert {fault.name for fault in faults} == set(FAULTS)
    places = {f"{side} {point}" for side in ("before", "after") for point in Point}
    assert places <= {fault.place for fault in faults}
    assert case_of(SEED, 3) == case_of(SEED, 3) != case_of(SEED + 1, 3)
