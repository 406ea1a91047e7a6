"""Judges the Benchmark's checks and the user's test command, by their runs before and after."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from pipelines.agent_org.evidence import paths
from pipelines.agent_org.evidence.paths import is_test_path, split_id, without_case
from pipelines.agent_org.evidence.runs import Assessment, Finding, Outcome, TestRun
from resources.text import clipped

_NO_RUNNER = re.compile(
    r"No module named '?(pytest|nose2?|tox|nox|coverage)'?$"
    r"|Cannot find (module|package) '(jest|vitest|mocha)'"
    r"|npm (error|ERR!) (code E[A-Z_]+$|could not)",
    re.MULTILINE,
)
_NO_COMMAND = re.compile(r"^(\S*sh|make)(\[\d+\])?: .*(not found|No such file).*", re.MULTILINE)
# Only the runner's own errors: the program under test may reject a flag that it has yet to gain.
_USAGE_ERROR = re.compile(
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
_RAN = (Outcome.PASSED, Outcome.FAILED)


def check_problem(run: TestRun) -> Finding | None:
    """Return why a check's run before the change proves nothing, or None if it failed properly."""
    if run.exit_code is None:
        return None  # The bug may be a hang.
    if Outcome.FAILED in run.tests.values():
        return None
    if not run.passed:
        if flaw := _broken_file(run):
            return run.finding("check_broken", f"can never pass: {flaw}.")
        if missing := _NO_RUNNER.search(run.output):
            return run.finding("runner_missing", f"needs what is not installed: {missing[0]}.")
        if run.failing:
            return None
        if misuse := _USAGE_ERROR.search(run.output):
            return run.finding("usage_error", f"is not a working command: {misuse[0]}")
        if run.exit_code in (126, 127) or (run.counts is None and "Error 127" in run.output):
            not_found = _NO_COMMAND.search(run.output)
            cause = not_found[0] if not_found else run.summary
            return run.finding("command_not_found", f"could not start: {cause}")
    if run.counts and not run.counts.ran:
        return run.finding("no_tests", f"ran no test ({run.summary}), so it proves nothing.")
    if run.passed:
        return run.finding("already_passes", "passes before the change, so it proves nothing.")
    return None


def _broken_file(run: TestRun) -> str | None:
    """Describe a mistake in the check's own code, which the Coder is not allowed to fix."""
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


def failure_finding(run: TestRun, test: str) -> Finding:
    how = "could not be loaded" if run.tests[test] is Outcome.UNLOADED else "fails"
    return Finding(code="test_failed", message=f"{test} {how}.", subject=test)


def inconclusive(before: TestRun, after: TestRun) -> Finding | None:
    """Return why a run is not evidence, whatever its tests reported, or None."""
    if after.exit_code is None:
        return after.finding("timed_out", f"did not finish, and was {after.summary}.")
    if after.passed and after.cut_short:
        return after.finding("unfinished", f"exited 0 before its end: {after.cut_short}.")
    began_tests = "= test session starts =" in after.output
    if after.passed and after.counts is None and (before.counts or began_tests):
        text = "exited 0 without the runner's result. Something ends the process early."
        return after.finding("unfinished", text)
    if after.counts and not after.counts.ran:
        text = f"ran no test ({after.summary}), which does not count as a pass."
        return after.finding("no_tests", text)
    return None


def assess_check(before: TestRun, after: TestRun) -> Assessment:
    """Judge a Benchmark check by its run after the change."""
    if empty := inconclusive(before, after):
        return Assessment(faults=(empty,))
    faults = [failure_finding(after, test) for test in after.failing]
    if not (faults or after.passed):
        faults.append(after.finding("command_failed", f"fails ({after.summary})."))
    if not after.cut_short:
        faults += find_missing_tests(before, after, ())
    blamed = {fault.subject for fault in faults}
    notes = (
        Finding(code="not_run", message=f"{test} is skipped, so it proves nothing.", subject=test)
        for test, outcome in after.tests.items()
        if outcome is Outcome.SKIPPED and test not in blamed
    )
    return Assessment(faults=tuple(faults), notes=tuple(notes))


def assess_suite(before: TestRun, after: TestRun, may_change: Collection[str]) -> Assessment:
    """Judge the user's test command by its runs on the base and on the change."""
    if empty := inconclusive(before, after):
        return Assessment(faults=(empty,))
    now_named = match_tests(before, after)
    excused = {
        now_named[test]
        for test in before.failing
        # A file that no longer loads is a new failure, whatever failed in it before.
        if test in now_named and after.tests[now_named[test]] is before.tests[test]
    }
    faults = [failure_finding(after, test) for test in after.failing if test not in excused]
    notes = [
        Finding(code="failed_before", message=f"{test} fails, as it did before.", subject=test)
        for test in after.failing
        if test in excused
    ]
    if not (faults or after.passed) and (doubt := _hidden_by_old_failures(before, after)):
        faults.append(doubt)
    if not after.cut_short:
        faults += find_missing_tests(before, after, may_change)
    if after.passed and after.counts is None:
        notes.append(after.finding("not_counted", "exited 0, but its tests could not be counted."))
    return Assessment(faults=tuple(faults), notes=tuple(notes))


def assess_lint(before: TestRun, after: TestRun) -> Assessment:
    """Judge the lint command, which may fail as before, but with no more problems."""
    if after.exit_code == 0:
        return Assessment()
    if before.exit_code == 0:
        text = f"passed before, and now fails:\n{clipped(after.output.strip(), 1500)}"
    elif after.exit_code is None or after.problems > before.problems:
        text = f"went from {before.problems} problems to {after.problems}."
    else:
        return Assessment(notes=(after.finding("failed_before", "fails, as it did before."),))
    return Assessment(faults=(after.finding("lint_worse", text),))


def _hidden_by_old_failures(before: TestRun, after: TestRun) -> Finding | None:
    """Return a fault unless old failures explain a failing run and all other tests ran."""
    if before.passed:
        return after.finding("command_failed", f"passed before, and now fails ({after.summary}).")
    advice = "Fix the old failure, or give a test command that gets past it."
    if not (after.counts and after.failing):
        why = f"it names no failing test ({after.summary})"
    elif after.cut_short:
        why = after.cut_short
    elif not after.counts.passed and Outcome.FAILED not in after.tests.values():
        why = "no test could be loaded"
    elif not after.counts.passed:
        why = "no test passes"
    elif before.counts and _unnamed(after) > _unnamed(before):
        return after.finding("command_failed", f"went from {before.summary} to {after.summary}.")
    else:
        return None
    text = f"failed before too, and nothing shows that the whole suite ran: {why}. {advice}"
    return after.finding("suite_hidden", text)


def _unnamed(run: TestRun) -> int:
    return max((run.counts.failed if run.counts else 0) - len(run.failing), 0)


def _name_alone(test: str) -> str:
    file, name = split_id(without_case(test))
    # A doctest is named after its module, so only the end of its name survives a move.
    return name if is_test_path(file) or not file else name.rpartition(".")[2]


def _any_doctest(test: str) -> str:
    file, name = split_id(test)
    return "doctest" if file.endswith(".py") and "." in without_case(name) else test


# Matching keys, from strict to loose: another case, another file, a renamed function.
_MATCH_KEYS: tuple[Callable[[str], str], ...] = (without_case, _name_alone, _any_doctest)


def match_tests(before: TestRun, after: TestRun) -> dict[str, str]:
    """Map each old test id to its id now. Each new id matches at most one old test."""
    found = {test: test for test in before.tests if test in after.tests}
    fresh = {test: now for test, now in after.tests.items() if test not in before.tests}
    for key in _MATCH_KEYS:
        # Equal outcomes are paired first, so that a renamed failure is still an old failure.
        for same_outcome in (True, False):
            unmatched: dict[tuple[str, Outcome | None], list[str]] = defaultdict(list)
            for test, now in fresh.items():
                if now in _RAN:
                    unmatched[key(test), now if same_outcome else None].append(test)
            for test, was in before.tests.items():
                matches = unmatched.get((key(test), was if same_outcome else None))
                if matches and was in _RAN and test not in found:
                    found[test] = matches.pop()
                    del fresh[found[test]]
    return found


def find_missing_tests(
    before: TestRun, after: TestRun, may_change: Collection[str]
) -> Iterator[Finding]:
    if not (before.counts and after.counts):
        return
    now_named = match_tests(before, after)
    lost = False
    for test, was in sorted(before.tests.items()):
        now = after.tests.get(now_named.get(test, test))
        if was is Outcome.SKIPPED or paths.is_declared(test, may_change):
            continue
        if now is Outcome.SKIPPED:
            lost = True
            message = f"{test} is now skipped or expected to fail. It has to run and pass."
            yield Finding(code="test_skipped", message=message, subject=test)
        elif now is None and after.names_every_test and not _accounted_for(test, was, after):
            lost = True
            message = f"{test} was in the run before the change, and is missing from it now."
            yield Finding(code="test_missing", message=message, subject=test)
    tests_may_go = any(map(paths.may_hold_tests, may_change))
    if not (lost or tests_may_go or (before.names_every_test and after.names_every_test)):
        yield from _by_count(before, after)


def _accounted_for(test: str, was: Outcome, after: TestRun) -> bool:
    file = test.partition("::")[0]
    if file in after.tests and after.tests[file] is not Outcome.SKIPPED:
        return True  # One entry covers the whole file or Go package.
    if test == file and any(other.startswith(f"{file}::") for other in after.tests):
        return True  # The file had one entry before, and has its tests now.
    if was is not Outcome.UNLOADED:
        return False
    # Some runners do not say which file a test is from, and a source file may hold none.
    return not is_test_path(file) or not any(split_id(other)[0] for other in after.tests)


def _by_count(before: TestRun, after: TestRun) -> Iterator[Finding]:
    """Compare the counts, for a runner that does not name the tests that passed."""
    assert before.counts and after.counts
    saw_all = not (before.cut_short or Outcome.UNLOADED in before.tests.values())
    change = f"went from {before.summary} to {after.summary}"
    if saw_all and after.counts.skipped > before.counts.skipped:
        yield after.finding("test_skipped", f"{change}: more tests are skipped.")
    elif after.counts.passed + _failing(after) < before.counts.passed + _failing(before):
        yield after.finding("test_missing", f"{change}: fewer tests ran.")


def _failing(run: TestRun) -> int:
    """Several failures may come from one test."""
    return len({without_case(test) for test in run.failing})
