"""Judging a Benchmark check: it has to fail before the change, and pass after it."""

import re

from pipelines.agent_org.evidence.faults import about, failure, shows_nothing
from pipelines.agent_org.evidence.findings import Assessment, Finding
from pipelines.agent_org.evidence.missing_tests import losses
from pipelines.agent_org.evidence.paths import is_test_path
from pipelines.agent_org.evidence.runs import Outcome, TestRun

_NO_RUNNER = re.compile(
    r"No module named '?(pytest|nose2?|tox|nox|coverage)'?$"
    r"|Cannot find (module|package) '(jest|vitest|mocha)'"
    r"|npm (error|ERR!) (code E[A-Z_]+$|could not)",
    re.MULTILINE,
)
_NO_COMMAND = re.compile(r"^(\S*sh|make)(\[\d+\])?: .*(not found|No such file).*", re.MULTILINE)
# The runner's own complaints only: the program under test may well refuse a flag it is to learn.
_MISUSE = re.compile(
    r"^ERROR: (usage:|file or directory not found|not found:).*|^.*-m unittest.*: error: .*"
    r"|^ImportError: Start directory is not importable.*|^make: \*\*\* No (rule|targets).*"
    r"|^npm (error|ERR!) Missing script.*|^\S*sh: (-c: )?(line )?\d+: [Ss]yntax error.*"
    r"|^node: bad option.*|^Could not find '.*|^error: no test target named.*"
    r"|^Error: No test files found.*",
    re.MULTILINE,
)
_BAD_FILE = re.compile(
    r'File "([^"\n]+)", line \d+\n(?:.*\n){0,2}(?:E +)?(?:Syntax|Indentation)Error'
    r"|can't open file '([^'\n]+)'"
)


def fails_for_a_reason(run: TestRun) -> Finding | None:
    """None if the check failed as it should before the change. Else why it proves nothing."""
    if run.exit_code is None:
        return None  # The bug may be a hang.
    if Outcome.FAILED in run.tests.values():
        return None
    if not run.passed:
        if flaw := _broken_file(run):
            return about(run, "check_broken", f"can never pass: {flaw}.")
        if missing := _NO_RUNNER.search(run.output):
            return about(run, "runner_missing", f"needs what is not installed: {missing[0]}.")
        if run.failing:
            return None
        if misuse := _MISUSE.search(run.output):
            return about(run, "usage_error", f"is not a working command: {misuse[0]}")
        if run.exit_code in (126, 127) or (run.counts is None and "Error 127" in run.output):
            said = _NO_COMMAND.search(run.output)
            return about(
                run, "command_not_found", f"could not start: {said[0] if said else run.summary}"
            )
    if run.counts and not run.counts.ran:
        return about(run, "no_tests", f"ran no test ({run.summary}), so it proves nothing.")
    if run.passed:
        return about(run, "already_passes", "passes before the change, so it proves nothing.")
    return None


def _broken_file(run: TestRun) -> str | None:
    """A mistake in the check's own code, which the Coder is not allowed to mend."""
    for unparsed, absent in _BAD_FILE.findall(run.output):
        # Only the name counts: the path is absolute, and any folder above may be called `test`.
        name = (unparsed or absent).rpartition("/")[2]
        if is_test_path(name) or (name == "<string>" and "Traceback" not in run.output):
            return f"{name} has a syntax error" if unparsed else f"{name} does not exist"
    if typo := re.search(r"unittest\.loader\._FailedTest.*\n-+\nAttributeError: (.*)", run.output):
        return typo[1]
    for module in re.findall(r"No module named '([\w.]+)'", run.output):
        if (file := module.replace(".", "/") + ".py") in run.failing:
            return f"{file} does not exist"
    return None


def assess_check(before: TestRun, after: TestRun) -> Assessment:
    if empty := shows_nothing(before, after):
        return Assessment(faults=(empty,))
    faults = [failure(after, test) for test in after.failing]
    if not (faults or after.passed):
        faults.append(about(after, "command_failed", f"fails ({after.summary})."))
    if not after.cut_short:
        faults += losses(before, after, ())
    blamed = {fault.subject for fault in faults}
    notes = (
        Finding(code="not_run", message=f"{test} is skipped, so it proves nothing.", subject=test)
        for test, outcome in after.tests.items()
        if outcome is Outcome.SKIPPED and test not in blamed
    )
    return Assessment(faults=tuple(faults), notes=tuple(notes))
