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
        failed = seen[Outcome.FAILED] + seen[Outcome.UNLOADED]
        return cls(passed=seen[Outcome.PASSED], failed=failed, skipped=seen[Outcome.SKIPPED])

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: count + getattr(other, name) for name, count in self})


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
    over_limit: str | None = None
    """The limit on memory, processes or disk that ended it."""
    problems: int = 0
    """If it is a linter: the lines of its whole output that name a place, or else all of them."""

    @property
    def passed(self) -> bool:
        """True if it exited 0 and counted no failure. A pipe can hide a runner's exit code."""
        return self.exit_code == 0 and not (self.counts and self.counts.failed)

    @property
    def failing(self) -> list[str]:
        bad = (Outcome.FAILED, Outcome.UNLOADED)
        return sorted(test for test, outcome in self.tests.items() if outcome in bad)

    @property
    def skipped(self) -> list[str]:
        return sorted(test for test, outcome in self.tests.items() if outcome is Outcome.SKIPPED)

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

    def finding(self, code: str, text: str) -> "Finding":
        """Make a finding about the run as a whole."""
        return Finding(code=code, message=f"`{self.command}` {text}", subject=self.command)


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
