"""Matching the tests of two runs, to find those that ran before and no longer do."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from pipelines.agent_org.evidence.findings import Finding
from pipelines.agent_org.evidence.paths import is_declared, is_test_path, split_id, without_case
from pipelines.agent_org.evidence.runs import Outcome, TestRun

_RAN = (Outcome.PASSED, Outcome.FAILED)


def _name_alone(test: str) -> str:
    file, name = split_id(without_case(test))
    # A doctest is named after its module, so only the end of its name survives a move.
    return name if is_test_path(file) or not file else name.rpartition(".")[2]


def _any_doctest(test: str) -> str:
    file, name = split_id(test)
    return "doctest" if file.endswith(".py") and "." in without_case(name) else test


# From the closest likeness to the loosest: another case, another file, a renamed function.
_LIKENESSES: tuple[Callable[[str], str], ...] = (without_case, _name_alone, _any_doctest)


def successors(before: TestRun, after: TestRun) -> dict[str, str]:
    """For each test that ran before, its id now. Each id stands for at most one old test."""
    found = {test: test for test in before.tests if test in after.tests}
    fresh = {test: now for test, now in after.tests.items() if test not in before.tests}
    for likeness in _LIKENESSES:
        # Like outcomes are paired first, so that a renamed failure is still an old failure.
        for same_outcome in (True, False):
            offers: dict[tuple[str, Outcome | None], list[str]] = {}
            for test, now in fresh.items():
                if now in _RAN:
                    offers.setdefault((likeness(test), now if same_outcome else None), []).append(
                        test
                    )
            for test, was in before.tests.items():
                offer = offers.get((likeness(test), was if same_outcome else None))
                if offer and was in _RAN and test not in found:
                    found[test] = offer.pop()
                    del fresh[found[test]]
    return found


def losses(before: TestRun, after: TestRun, may_change: Collection[str]) -> Iterator[Finding]:
    if not (before.counts and after.counts):
        return
    now_named = successors(before, after)
    lost: Counter[str] = Counter()
    for test, was in sorted(before.tests.items()):
        now = after.tests.get(now_named.get(test, test))
        if was is Outcome.SKIPPED or is_declared(test, may_change):
            continue
        if now is Outcome.SKIPPED:
            lost[test] += 1
            message = f"{test} is now skipped or expected to fail. It has to run and pass."
            yield Finding(code="test_skipped", message=message, subject=test)
        elif now is None and after.names_every_test and not _accounted_for(test, was, after):
            lost[test] += 1
            message = f"{test} was in the run before the change, and is missing from it now."
            yield Finding(code="test_missing", message=message, subject=test)
    if not (lost or may_change or (before.names_every_test and after.names_every_test)):
        yield from _by_count(before, after)


def _accounted_for(test: str, was: Outcome, after: TestRun) -> bool:
    file = split_id(test)[0] or test
    if after.tests.get(file) in (Outcome.UNLOADED, Outcome.PASSED):
        return True  # One entry speaks for the whole file or Go package.
    if test == file and any(other.startswith(f"{file}::") for other in after.tests):
        return True  # And here it is the other way round.
    if was is not Outcome.UNLOADED:
        return False
    # Some runners do not say which file a test is from, and a source file may hold none.
    return not is_test_path(file) or not any(split_id(other)[0] for other in after.tests)


def _by_count(before: TestRun, after: TestRun) -> Iterator[Finding]:
    """All that can be said of a runner that does not name the tests that passed."""
    assert before.counts and after.counts
    unloaded = Outcome.UNLOADED in before.tests.values()
    # Several failures may come from one test, so only each failing test's name is sure.
    at_least = before.counts.passed + len({without_case(test) for test in before.failing})
    change = f"`{after.command}` went from {before.summary} to {after.summary}"
    if after.counts.skipped > before.counts.skipped and not (unloaded or before.cut_short):
        yield Finding(
            code="test_skipped", message=f"{change}: more are skipped.", subject=after.command
        )
    elif after.counts.ran < min(at_least, before.counts.ran) and not after.counts.failed:
        yield Finding(
            code="test_missing", message=f"{change}: fewer tests ran.", subject=after.command
        )
    elif after.counts.passed < before.counts.passed and after.failing == before.failing:
        yield Finding(
            code="test_missing", message=f"{change}: fewer tests ran.", subject=after.command
        )
