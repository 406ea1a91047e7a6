"""The ways in which any run after a change can fall short of a pass."""

from pipelines.agent_org.evidence.findings import Finding
from pipelines.agent_org.evidence.runs import Outcome, TestRun


def about(run: TestRun, code: str, says: str) -> Finding:
    """A finding about a run as a whole."""
    return Finding(code=code, message=f"`{run.command}` {says}", subject=run.command)


def failure(run: TestRun, test: str) -> Finding:
    how = "could not be loaded" if run.tests[test] is Outcome.UNLOADED else "fails"
    return Finding(code="test_failed", message=f"{test} {how}.", subject=test)


def shows_nothing(before: TestRun, after: TestRun) -> Finding | None:
    """Why a run is no evidence, whatever its tests said."""
    if after.exit_code is None:
        return about(after, "timed_out", f"did not finish, and was {after.summary}.")
    if after.passed and after.cut_short:
        return about(after, "unfinished", f"exited 0 before its end: {after.cut_short}.")
    if after.passed and after.counts is None and (before.counts or _began_tests(after)):
        says = "exited 0 without the runner's result. Something ends the process early."
        return about(after, "unfinished", says)
    if after.counts and not after.counts.ran:
        return about(after, "no_tests", f"ran no test ({after.summary}), which is no pass.")
    return None


def _began_tests(run: TestRun) -> bool:
    return "= test session starts =" in run.output
