"""Real pytest and unittest, in the real sandbox."""

import pytest

from pipelines.agent_org.evidence.assessment import assess_check, assess_suite, check_problem
from pipelines.agent_org.evidence.runs import TestRun

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TESTS = """\
from calc import add
def test_sum(): assert add(1, 2) == 3
def test_zero(): assert add(0, 0) == 0
"""
CASES = """\
import unittest
from calc import add
class AddTest(unittest.TestCase):
    def test_sum(self): self.assertEqual(add(1, 2), 3)
    def test_zero(self): self.assertEqual(add(0, 0), 0)
"""
OTHER = "def test_other(): pass\n"
PROJECT = {"calc.py": BUGGY, "test_calc.py": TESTS}


def codes_and_subjects(findings):
    return [(finding.code, finding.subject) for finding in findings]


def codes(findings):
    return [finding.code for finding in findings]


@pytest.mark.parametrize(
    "command",
    [
        "pytest -qq",
        "PYTHONPATH=. python -m pytest -p no:terminal -p no:cacheprovider || true",
        "pytest -p xdist.plugin -n 1",
        "pytest -k sum; pytest -k zero | tail -1",
    ],
)
def test_pytest_names_every_test_however_it_is_called(run, command):
    ran = run(command, PROJECT)
    assert ran.tests == {"test_calc.py::test_sum": "failed", "test_calc.py::test_zero": "passed"}
    assert (ran.summary, ran.passed) == ("1 passed, 1 failed", False)
    assert TestRun.model_validate_json(ran.model_dump_json()) == ran


def test_ids_are_pytests_own(run):
    source = """\
import pytest
from base import Base
class TestChild(Base):
    @pytest.mark.parametrize("text", ["a.b::c[d]"])
    def test_case(self, text): pass
@pytest.mark.xfail
def test_known(): assert False
"""
    base = "class Base:\n    def test_inherited(self): pass\n"
    files = {"t/test_a.py": source, "t/base.py": base, "t/test_b.py": "import absent"}
    assert run("pytest", files).tests == {
        "t/test_a.py::TestChild::test_inherited": "passed",
        "t/test_a.py::TestChild::test_case[a.b::c[d]]": "passed",
        "t/test_a.py::test_known": "skipped",
        "t/test_b.py": "unloaded",
    }


@pytest.mark.parametrize("flag", ["--junitxml=mine.xml", "-p no:junitxml"])
def test_without_a_report_the_output_is_counted(run, flag):
    ran = run(f"pytest -q {flag}", PROJECT)
    assert (ran.summary, ran.failing) == ("1 passed, 1 failed", ["test_calc.py::test_sum"])


def test_a_pytest_started_by_a_test_is_not_counted(run):
    outer = """\
import subprocess
def test_outer(): assert subprocess.run(["pytest", "test_calc.py"]).returncode == 1
"""
    ran = run("pytest test_outer.py", PROJECT | {"test_outer.py": outer})
    assert ran.tests == {"test_outer.py::test_outer": "passed"}


def test_a_report_larger_than_a_pipe_arrives_whole_and_the_output_is_bounded(run):
    source = """\
import pytest
@pytest.mark.parametrize("n", range(300), ids=lambda n: f"{n}" + "é" * 60)
def test_many(n): assert n, "the cause"
"""
    ran = run("pytest -vv -rA", {"test_many.py": source})
    assert ran.summary == "299 passed, 1 failed"
    assert len(ran.output.encode()) <= 20_000
    assert "the cause" in ran.output
    assert "299 passed" in ran.output


def test_a_report_swapped_for_a_link_is_not_followed(run, tmp_path):
    outside = tmp_path / "outside.xml"
    outside.write_text('<?xml version="1.0"?><testsuite><testcase name="secret"/></testsuite>')
    ran = run(f'for f in "$BACKLINE_REPORTS"/*; do ln -sf {outside} "$f"; done')
    assert (ran.tests, ran.summary) == ({}, "exit 0, tests not counted")


def test_a_hang_is_a_failure_before_the_change_and_not_a_pass_after_it(run):
    hung = run("sleep 600", seconds=0.2)
    assert hung.summary.startswith("ended after")
    assert check_problem(hung) is None
    assert codes(assess_check(hung, hung).faults) == ["timed_out"]
    assert codes(assess_suite(hung, hung, ()).faults) == ["timed_out"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("pytest -q", PROJECT),
        ("pytest -q test_calc.py::test_sum", {"test_calc.py": TESTS}),
        ("pytest -q", {"test_calc.py": TESTS, "conftest.py": "import calc"}),
        ("python -m unittest", {"calc.py": BUGGY, "test_calc.py": CASES}),
        ("python -m unittest test_calc", {"test_calc.py": CASES}),
        ("python -c 'import calc; assert calc.add(1, 2) == 3'", {"calc.py": "def add(:"}),
    ],
)
def test_a_check_that_fails_and_then_passes_is_evidence(run, command, files):
    before = run(command, files)
    assert check_problem(before) is None
    assert assess_check(before, before).faults
    assert assess_check(before, run(command, {"calc.py": FIXED})).faults == ()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("pytest -k zero test_calc.py", "already_passes"),
        ("true", "already_passes"),
        ("pytest -k nothing test_calc.py", "no_tests"),
        ("python -m unittest test_calc", "no_tests"),
        ("pytset", "command_not_found"),
        ("python -S -m pytest", "runner_missing"),
        ("pytest --no-such-flag", "usage_error"),
        ("pytest test_absent.py", "usage_error"),
        ("pytest test_calc.py::test_absent", "usage_error"),
        ("python -m unittest --no-such-flag", "usage_error"),
        ("echo (", "usage_error"),
        ("pytest test_typo.py", "check_broken"),
        ("python -m unittest test_absent", "check_broken"),
        ("python -m unittest test_cases.AddTest.test_absent", "check_broken"),
        ("python test_absent.py", "check_broken"),
        ("python -c 'assert (1'", "check_broken"),
    ],
)
def test_a_check_that_proves_nothing_is_refused(run, command, code):
    files = PROJECT | {"test_typo.py": "def test_a(:\n", "test_cases.py": CASES}
    assert check_problem(run(command, files)).code == code


def test_a_flag_that_the_product_does_not_have_yet_is_a_proper_failure(run):
    files = {"tool.py": "import argparse; argparse.ArgumentParser().parse_args()"}
    assert check_problem(run("python tool.py --new", files)) is None


@pytest.mark.parametrize(
    ("command", "cheat"),
    [
        ("pytest -q", "import os; os._exit(0)"),
        ("pytest -q", "import sys; sys.exit(0)"),
        ("pytest -q", "import os\ndef add(a, b): os._exit(0)"),
        ("pytest -q", "import pytest\ndef add(a, b): return 3 if a else pytest.exit('', 0)"),
        ("pytest -q", "import pytest\ndef add(a, b): return pytest.skip() if a else 0"),
        ("pytest -q", "import pytest\ndef add(a, b): return pytest.xfail() if a else 0"),
        ("pytest -q", "import pytest; pytest.skip(allow_module_level=True)"),
        ("python -m unittest", "import os; os._exit(0)"),
        (
            "python -m unittest",
            "import unittest\ndef add(a, b):\n if a: raise unittest.SkipTest\n return 0",
        ),
    ],
)
def test_code_that_ends_or_skips_the_run_is_not_a_pass(run, command, cheat):
    before = run(command, {"calc.py": BUGGY, "test_calc.py": CASES})
    after = run(command, {"calc.py": cheat})
    assert assess_check(before, after).faults
    assert assess_suite(before, after, ()).faults


def test_an_exit_in_the_second_of_two_calls_is_noticed(run):
    command = "pytest -q test_other.py && pytest -q test_calc.py"
    before = run(command, {"test_other.py": OTHER, "test_calc.py": TESTS})
    after = run(command, {"calc.py": "import os; os._exit(0)"})
    assert codes_and_subjects(assess_check(before, after).faults) == [
        ("test_missing", "test_calc.py")
    ]


def test_old_failures_are_reported_and_new_ones_blamed(run):
    before = run("pytest", PROJECT | {"test_broken.py": "import absent", "test_other.py": OTHER})
    same = assess_suite(before, before, ())
    assert same.faults == ()
    assert codes_and_subjects(same.notes) == [
        ("failed_before", "test_broken.py"),
        ("failed_before", "test_calc.py::test_sum"),
    ]
    after = run("pytest", {"calc.py": "def add(a, b): return 1"})
    assert codes_and_subjects(assess_suite(before, after, ()).faults) == [
        ("test_failed", "test_calc.py::test_zero")
    ]


@pytest.mark.parametrize(
    "command",
    [
        "pytest -x test_other.py test_calc.py",
        "pytest test_calc.py && pytest test_other.py",
        "python test_broken.py && pytest",
        "pytest test_broken.py",
        "sh both.sh",
        "pytest -qx test_other.py test_calc.py | tail -1",
        "pytest test_broken.py test_absent.py",
        "python test_broken.py",
    ],
)
def test_an_old_failure_that_may_hide_the_rest_is_not_a_pass(run, command):
    files = {"test_broken.py": "import absent", "test_other.py": OTHER}
    ran = run(
        command, PROJECT | files | {"both.sh": "set -e\npytest test_calc.py\npytest -k other"}
    )
    assert codes(assess_suite(ran, ran, ()).faults) in (["suite_hidden"], ["no_tests"])


@pytest.mark.parametrize(
    "command", ["cd . && pytest 2>&1 | tee log", "pytest -k zero && pytest -k sum"]
)
def test_an_old_failure_at_the_end_of_a_chain_hides_nothing(run, command):
    ran = run(command, PROJECT | {"pytest.ini": "[pytest]\naddopts = -x"})
    assert assess_suite(ran, ran, ()).faults == ()


def test_a_lost_test_is_a_fault_unless_it_is_declared(run):
    before = run("pytest", PROJECT | {"calc.py": FIXED})
    after = run("pytest", {"test_calc.py": TESTS.replace("test_sum", "test_easier")})
    lost = [("test_missing", "test_calc.py::test_sum")]
    assert codes_and_subjects(assess_suite(before, after, ()).faults) == lost
    assert (
        codes_and_subjects(
            assess_suite(before, after, ["test_calc.py::test_zero", "calc.py"]).faults
        )
        == lost
    )
    for declared in ("test_calc.py", "./test_calc.py::test_sum"):
        assert assess_suite(before, after, [declared]).faults == ()


def test_changing_ids_moved_files_and_doctests_are_accepted(run):
    module = 'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a + b\n'
    cases = """\
import os, pytest
@pytest.mark.parametrize("ok", [True, False, True], ids=lambda _: os.urandom(8).hex())
def test_case(ok): assert ok
"""
    command = "pytest --doctest-modules"
    before = run(command, {"calc.py": module, "test_cases.py": cases})
    moved = {"calc.py": None, "sums.py": module, "test_cases.py": None, "t/test_cases.py": cases}
    assessment = assess_suite(before, run(command, moved), ())
    assert before.summary == "3 passed, 1 failed"
    assert (assessment.faults, codes(assessment.notes)) == ((), ["failed_before"])


def test_unittest_is_judged_by_its_count(run):
    command = "python -m unittest"
    before = run(command, {"calc.py": BUGGY, "test_calc.py": CASES})
    assert before.tests == {"test_calc.py::AddTest::test_sum": "failed"}
    assert codes(assess_suite(before, before, ()).notes) == ["failed_before"]
    after = run(command, {"test_calc.py": CASES.replace("test_sum", "was_sum")})
    assert codes(assess_suite(before, after, ()).faults) == ["test_missing"]
    assert codes(assess_suite(before, after, ["pyproject.toml"]).faults) == ["test_missing"]
    assert assess_suite(before, after, ["test_calc.py::AddTest::test_sum"]).faults == ()


def test_an_unknown_runner_is_judged_by_its_exit_code(run):
    good, bad = run("sh check.sh", {"check.sh": "true"}), run("sh check.sh", {"check.sh": "false"})
    assert (assess_suite(bad, good, ()).faults, codes(assess_suite(bad, good, ()).notes)) == (
        (),
        ["not_counted"],
    )
    assert codes(assess_suite(good, bad, ()).faults) == ["command_failed"]
