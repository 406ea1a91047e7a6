"""Judging the user's own test command, by its runs on the base and on the change."""

from collections.abc import Collection

from pipelines.agent_org.evidence.faults import about, failure, shows_nothing
from pipelines.agent_org.evidence.findings import Assessment, Finding
from pipelines.agent_org.evidence.missing_tests import losses, successors
from pipelines.agent_org.evidence.runs import Outcome, TestRun


def assess_suite(before: TestRun, after: TestRun, may_change: Collection[str]) -> Assessment:
    if empty := shows_nothing(before, after):
        return Assessment(faults=(empty,))
    now_named = successors(before, after)
    excused = {
        now_named[test]
        for test in before.failing
        # A file that used to load and no longer does is news, whatever failed in it before.
        if test in now_named and after.tests[now_named[test]] is before.tests[test]
    }
    faults = [failure(after, test) for test in after.failing if test not in excused]
    notes = [
        Finding(code="failed_before", message=f"{test} fails, as it did before.", subject=test)
        for test in after.failing
        if test in excused
    ]
    if not (faults or after.passed) and (doubt := _hidden_by_old_failures(before, after)):
        faults.append(doubt)
    if not after.cut_short:
        faults += losses(before, after, may_change)
    if after.passed and after.counts is None:
        notes.append(about(after, "not_counted", "exited 0, but its tests could not be counted."))
    return Assessment(faults=tuple(faults), notes=tuple(notes))


def _hidden_by_old_failures(before: TestRun, after: TestRun) -> Finding | None:
    """A run that fails is accepted only if old failures explain it, and all the rest ran."""
    if before.passed:
        return about(after, "command_failed", f"passed before, and now fails ({after.summary}).")
    advice = "Mend the old failure, or give a test command that gets past it."
    if not (after.counts and after.failing):
        why = f"it names no failing test ({after.summary})"
    elif after.cut_short:
        why = after.cut_short
    elif not after.counts.passed and Outcome.FAILED not in after.tests.values():
        why = "no test could be loaded"
    elif not after.counts.passed:
        why = "no test passes"
    elif before.counts and _unnamed(after) > _unnamed(before):
        return about(after, "command_failed", f"went from {before.summary} to {after.summary}.")
    else:
        return None
    says = f"failed before too, and nothing shows that the whole suite ran: {why}. {advice}"
    return about(after, "suite_hidden", says)


def _unnamed(run: TestRun) -> int:
    return max((run.counts.failed if run.counts else 0) - len(run.failing), 0)
