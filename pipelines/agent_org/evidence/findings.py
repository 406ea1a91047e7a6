"""Findings: the faults and notes that the rules report about a run or a change."""

from pydantic import field_validator

from pipelines.agent_org.evidence.runs import Outcome, TestRun
from resources.frozen import Frozen


class Finding(Frozen):
    code: str
    message: str
    subject: str
    """A test id, a path or a command. The same problem has the same subject in every round."""

    @field_validator("message", "subject", mode="before")
    @classmethod
    def _as_text(cls, text: str) -> str:
        """Replace surrogates, since a path in the text may be in any encoding."""
        return text.encode(errors="replace").decode()


class Assessment(Frozen):
    faults: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    """Reported, but they do not fail the change."""


def run_finding(run: TestRun, code: str, text: str) -> Finding:
    """Make a finding about a run as a whole."""
    return Finding(code=code, message=f"`{run.command}` {text}", subject=run.command)


def failure_finding(run: TestRun, test: str) -> Finding:
    how = "could not be loaded" if run.tests[test] is Outcome.UNLOADED else "fails"
    return Finding(code="test_failed", message=f"{test} {how}.", subject=test)


def inconclusive(before: TestRun, after: TestRun) -> Finding | None:
    """Return why a run is not evidence, whatever its tests reported, or None."""
    if after.exit_code is None:
        return run_finding(after, "timed_out", f"did not finish, and was {after.summary}.")
    if after.passed and after.cut_short:
        return run_finding(after, "unfinished", f"exited 0 before its end: {after.cut_short}.")
    if after.passed and after.counts is None and (before.counts or _began_tests(after)):
        text = "exited 0 without the runner's result. Something ends the process early."
        return run_finding(after, "unfinished", text)
    if after.counts and not after.counts.ran:
        return run_finding(
            after, "no_tests", f"ran no test ({after.summary}), which does not count as a pass."
        )
    return None


def _began_tests(run: TestRun) -> bool:
    return "= test session starts =" in run.output
