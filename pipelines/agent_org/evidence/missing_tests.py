"""Matches the tests of two runs, to find those that ran before and no longer do."""

from collections.abc import Callable, Collection, Iterator

from pipelines.agent_org.evidence.paths import (
    is_declared,
    is_test_path,
    may_hold_tests,
    split_id,
    without_case,
)
from pipelines.agent_org.evidence.runs import Finding, Outcome, TestRun, run_finding

_RAN = (Outcome.PASSED, Outcome.FAILED)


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
            unmatched: dict[tuple[str, Outcome | None], list[str]] = {}
            for test, now in fresh.items():
                if now in _RAN:
                    unmatched.setdefault((key(test), now if same_outcome else None), []).append(
                        test
                    )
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
        if was is Outcome.SKIPPED or is_declared(test, may_change):
            continue
        if now is Outcome.SKIPPED:
            lost = True
            message = f"{test} is now skipped or expected to fail. It has to run and pass."
            yield Finding(code="test_skipped", message=message, subject=test)
        elif now is None and after.names_every_test and not _accounted_for(test, was, after):
            lost = True
            message = f"{test} was in the run before the change, and is missing from it now."
            yield Finding(code="test_missing", message=message, subject=test)
    tests_may_go = any(map(may_hold_tests, may_change))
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
        yield run_finding(after, "test_skipped", f"{change}: more tests are skipped.")
    elif after.counts.passed + _failing(after) < before.counts.passed + _failing(before):
        yield run_finding(after, "test_missing", f"{change}: fewer tests ran.")


def _failing(run: TestRun) -> int:
    """Several failures may come from one test."""
    return len({without_case(test) for test in run.failing})
