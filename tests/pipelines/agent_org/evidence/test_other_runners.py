"""`printed/` holds what each runner printed for a small project with one bug."""

from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.agent_org.evidence.assessment import assess_check, assess_suite, check_problem
from pipelines.agent_org.evidence.running import Scripts, parse_run, read_scripts
from pipelines.agent_org.evidence.runs import Counts, Outcome, TestRun
from resources.sandbox import CommandResult

PRINTED = {path.stem: path.read_text() for path in Path(__file__).with_name("printed").iterdir()}
GO = "example.test/calc"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def recorded(output, exit_code=1, command="check", reports=b"", makefile=""):
    ran = CommandResult(exit_code=exit_code, output=output, seconds=1)
    return parse_run(command, ran, reports, Scripts(makefile))


def codes(findings):
    return [finding.code for finding in findings]


@pytest.mark.parametrize(
    ("runner", "summary", "failing"),
    [
        ("mocha", "1 passed, 1 failed, 1 skipped", ["add sums"]),
        ("jest", "1 passed, 2 failed, 1 skipped", ["calc.test.js::add › sums", "new.test.js"]),
        ("vitest", "1 passed, 2 failed, 1 skipped", ["calc.test.js::add > sums", "new.test.js"]),
        ("node-tap", "1 passed, 2 failed, 1 skipped", ["new.test.js", "sums"]),
        ("node-spec", "1 passed, 2 failed, 1 skipped", ["new.test.js", "sums"]),
        ("cargo-all", "2 passed, 1 failed, 1 skipped", ["tests::sums"]),
        (
            "go-verbose",
            "2 passed, 3 failed, 1 skipped",
            [f"{GO}/a::TestSums", f"{GO}/a::TestSums/small", f"{GO}/c"],
        ),
    ],
)
def test_a_runner_is_counted_and_its_old_failures_are_not_blamed(runner, summary, failing):
    run = recorded(PRINTED[runner], command="check --no-fail-fast")
    assert (run.summary, run.failing) == (summary, failing)
    assert check_problem(run) is None
    assessment = assess_suite(run, run, ())
    assert (assessment.faults, [note.subject for note in assessment.notes]) == ((), failing)
    swapped = recorded(PRINTED[runner].replace("ums", "hifts"))
    assert "test_failed" in codes(assess_suite(run, swapped, ()).faults)


def test_a_terse_go_run_may_fix_one_of_two_failures():
    after = recorded(PRINTED["go"].replace("    --- FAIL: TestSums/small (0.00s)\n", ""))
    assert assess_suite(recorded(PRINTED["go"]), after, ()).faults == ()


def test_a_rust_doctest_keeps_its_id_when_its_line_moves():
    assert recorded(PRINTED["cargo-all"]).tests["src/lib.rs::add"] == "passed"


@pytest.mark.parametrize(
    "output",
    [
        f"ok  \t{GO}\t0.1s [no tests to run]\n?   \t{GO}/d\t[no test files]\n",
        "No tests found, exiting with code 0\n",
        "\n  0 passing (1ms)\n  2 pending\n",
        "TAP version 13\n1..0\n",
        "test result: ok. 0 passed; 0 failed; 0 ignored; 0 measured; 3 filtered out\n",
    ],
)
def test_success_with_no_test_is_not_a_pass(output):
    run = recorded(output, 0)
    assert codes(assess_suite(run, run, ()).faults) == ["no_tests"]
    assert codes(assess_check(run, run).faults) == ["no_tests"]


MAKE_FAILED = "make: *** [Makefile:2: unit] Error 1\n"


@pytest.mark.parametrize(
    ("output", "makefile", "hidden"),
    [
        (PRINTED["cargo"], "", True),
        ("> calc@1.0.0 test\n> mocha && tsc\n" + PRINTED["mocha"], "", True),
        ("> calc@1.0.0 test\n> mocha --bail\n" + PRINTED["mocha"], "", True),
        ("> calc@1.0.0 test\n> tsc && mocha\n" + PRINTED["mocha"], "", False),
        (PRINTED["mocha"] + MAKE_FAILED, "unit:\n\tmocha a\n\tmocha b\n", True),
        (PRINTED["mocha"] + MAKE_FAILED, "unit:\n\tmocha a\ntest: unit e2e\n", True),
        (PRINTED["mocha"] + MAKE_FAILED, "unit:\n\tmocha \\\n\ta\n\nclean:\n\trm a\n", False),
    ],
    ids=range(7),
)
def test_an_old_failure_is_excused_only_if_nothing_was_left_to_run(output, makefile, hidden):
    run = recorded(output, makefile=makefile)
    assert codes(assess_suite(run, run, ()).faults) == ["suite_hidden"] * hidden


def test_scripts_are_read_only_inside_the_worktree(tmp_path):
    (folder := tmp_path / "worktree").mkdir()
    (tmp_path / "secret").write_text("secret")
    (folder / "Makefile").symlink_to(tmp_path / "secret")
    (folder / "check.sh").write_text("pytest")
    assert read_scripts("sh ../secret; sh -e check.sh", folder) == Scripts("", ("", "pytest"))


names = st.text('abc_ <&"é', min_size=1, max_size=6).map(lambda text: f"test_{text}")
suites = st.dictionaries(names, st.sampled_from(["passed", "failed", "skipped"]), max_size=8)


def junit(suite):
    inner = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}
    cases = "".join(
        f'<testcase classname="test_a" file="test_a.py" name={quoteattr(name)}>{inner[outcome]}'
        "</testcase>"
        for name, outcome in suite.items()
    )
    return f'<?xml version="1.0"?><testsuites><testsuite>{cases}</testsuite></testsuites>'.encode()


@seeded
@given(st.lists(suites, min_size=1, max_size=3), st.integers(0, 40))
def test_reports_add_up_and_one_that_was_cut_off_is_left_out(calls, cut):
    run = recorded("", reports=b"".join(map(junit, calls)) + junit(calls[0])[:cut])
    assert run.counts == Counts.of(Outcome(each) for suite in calls for each in suite.values())
    assert run.names_every_test


@seeded
@given(suites, suites)
def test_a_suite_passes_only_if_all_that_passed_still_does_and_nothing_new_fails(old, new):
    before, after = (
        recorded("", int("failed" in suite.values()), reports=junit(suite))
        for suite in (old, old | new)
    )
    kept = all(new.get(name, "passed") == "passed" for name in old if old[name] == "passed")
    no_new = all(old.get(name) == "failed" for name in new if new[name] == "failed")
    none_dodged = not any(old.get(name) == "failed" for name in new if new[name] == "skipped")
    sound = kept and no_new and none_dodged and after.counts.passed > 0
    assert (assess_suite(before, after, ()).faults == ()) == sound


lines = st.sampled_from(sorted({line for text in PRINTED.values() for line in text.split("\n")}))


@seeded
@given(
    st.lists(lines | st.text(max_size=20), max_size=40),
    st.binary(max_size=30),
    st.text(max_size=20),
)
def test_any_output_makes_a_record_that_can_be_stored_and_judged(lines, reports, command):
    run = recorded("\n".join(lines), 1, command, b"<?xml ?><testsuite" + reports)
    assert TestRun.model_validate_json(run.model_dump_json()) == run
    assert assess_check(run, run).faults
    assert assess_suite(run, run, ()).faults or run.failing
