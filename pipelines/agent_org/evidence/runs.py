"""The record of one run of a test command, and the findings that the rules report about it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from pydantic import field_validator

from resources.frozen import Frozen


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"  # Expected failures too: neither kind shows that anything works.
    UNLOADED = "unloaded"  # A file or package whose tests could not be imported or built.


class Counts(Frozen):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> Self:
        seen = Counter(outcomes)
        return cls(
            passed=seen[Outcome.PASSED],
            failed=seen[Outcome.FAILED] + seen[Outcome.UNLOADED],
            skipped=seen[Outcome.SKIPPED],
        )

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            passed=self.passed + other.passed,
            failed=self.failed + other.failed,
            skipped=self.skipped + other.skipped,
        )


NamedOutcome = tuple[str, Outcome]


@dataclass(frozen=True)
class RunnerReport:
    """What one kind of runner reported, over all the times that a command called it."""

    calls: int
    counts: Counts
    tests: tuple[NamedOutcome, ...] = ()


class TestRun(Frozen):
    __test__ = False

    command: str
    exit_code: int | None
    """None when the time limit ended it."""
    output: str = ""
    seconds: float = 0.0
    tests: dict[str, Outcome] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Every test that the runner named. Some runners name only those that failed."""
    counts: Counts | None = None
    """None when no known runner reported, and the exit code is all there is."""
    cut_short: str | None = None
    """Why part of the command may never have run."""

    @property
    def passed(self) -> bool:
        """True if it exited 0 and counted no failure. A pipe can hide a runner's exit code."""
        return self.exit_code == 0 and not (self.counts and self.counts.failed)

    @property
    def failing(self) -> list[str]:
        bad = (Outcome.FAILED, Outcome.UNLOADED)
        return sorted(test for test, outcome in self.tests.items() if outcome in bad)

    @property
    def names_every_test(self) -> bool:
        return self.counts == Counts.of(self.tests.values())

    @property
    def summary(self) -> str:
        if self.exit_code is None:
            return f"ended after {self.seconds:.0f} s"
        if self.counts is None:
            return f"exit {self.exit_code}, tests not counted"
        parts = [f"{number} {word}" for word, number in self.counts if number] or ["no tests ran"]
        if self.exit_code and self.counts.ran and not self.counts.failed:
            parts.append(f"exit {self.exit_code}")
        if self.cut_short:
            parts.append("stopped early")
        return ", ".join(parts)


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
