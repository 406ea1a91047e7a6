"""Tells a new failure's cause by running the command again, on the change and before it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from pipelines.agent_org.evidence.runs import Assessment, Finding, TestRun

FLAKY = "flaky"
# The faults that chance or the environment can cause.
_BY_CHANCE = ("test_failed", "command_failed", "timed_out")
# A failure that repeats this often on the change, and never before it, is the change's.
_CONFIRMING_RUNS = 2
_MOST_RUNS = 8
# Blaming the change for flakiness takes this many times as many clean runs before it.
_CLEAN_RUNS_FACTOR = 3
_SECONDS_FOR_EACH_SIDE = 120

Rerun = Callable[[], TestRun]


class EnvironmentChanged(Exception):
    """The code before the change now fails too, although it did not at first."""


class _Cause(Enum):
    CHANGE = auto()
    CHANGE_MADE_IT_FLAKY = auto()
    FLAKY = auto()
    ENVIRONMENT = auto()


@dataclass
class _Side:
    """The assessments of one commit's runs."""

    rerun: Callable[[], Assessment]
    runs: list[Assessment] = field(default_factory=list)

    def extend_to(self, count: int, unless: Callable[[], bool] = lambda: False) -> None:
        while len(self.runs) < count and not unless():
            self.runs.append(self.rerun())

    def failures(self, fault: Finding) -> int:
        return sum(any(_is_same(each, fault) for each in run.faults) for run in self.runs)

    def always_fails(self, fault: Finding) -> bool:
        return self.failures(fault) == len(self.runs)


def assess_with_reruns(
    assess: Callable[[TestRun], Assessment],
    run: TestRun,
    *,
    is_old: Callable[[str], bool],
    on_change: Rerun,
    on_base: Rerun,
) -> Assessment:
    """Assess a run, and turn the failures that the change did not cause into notes.

    `is_old` says whether a test, or the whole command, passed before the change. Raises
    `EnvironmentChanged`.
    """
    first = assess(run)
    suspects = [each for each in first.faults if each.code in _BY_CHANCE and is_old(each.subject)]
    if not suspects:
        return first
    change, base = _Side(lambda: assess(on_change()), [first]), _Side(lambda: assess(on_base()))
    # One rerun is enough after a hang, since each takes the whole time limit.
    change.extend_to(1 + (1 if run.exit_code is None else _CONFIRMING_RUNS))
    base.extend_to(1 if run.exit_code is None else _CONFIRMING_RUNS)
    causes = {fault: _cause(fault, change, base, most_reruns(run)) for fault in suspects}
    if broken := [fault.message for fault, cause in causes.items() if cause is _Cause.ENVIRONMENT]:
        raise EnvironmentChanged(" ".join(broken[:5]))

    # A flaky failure may have cut its run short, so the fullest run stands for the change.
    best = min(change.runs, key=lambda each: len(each.faults))
    faults = [each for each in best.faults if not any(_is_same(each, x) for x in suspects)]
    faults += [each for each in first.faults if each.code in _BY_CHANCE and each not in suspects]
    notes = list(best.notes)
    for fault, cause in causes.items():
        tally = (
            f"it failed {change.failures(fault)} of {len(change.runs)} runs with the change, and "
            f"{base.failures(fault)} of {len(base.runs)} without it."
        )
        if cause is _Cause.CHANGE:
            faults.append(fault)
        elif cause is _Cause.FLAKY:
            message = f"{fault.subject} is flaky: {tally}"
            notes.append(Finding(code=FLAKY, message=message, subject=fault.subject))
        else:
            message = f"The change made {fault.subject} flaky: {tally}"
            faults.append(Finding(code="made_flaky", message=message, subject=fault.subject))
    return Assessment(faults=tuple(dict.fromkeys(faults)), notes=tuple(notes))


def most_reruns(run: TestRun) -> int:
    """Return how often a command may be run again. A slow one gets fewer runs."""
    affordable = int(_SECONDS_FOR_EACH_SIDE / max(run.seconds, 1))
    return min(max(affordable, _CONFIRMING_RUNS), _MOST_RUNS)


def _cause(fault: Finding, change: _Side, base: _Side, most: int) -> _Cause:
    """Decide one failure's cause, with as many more runs as that needs."""
    if change.always_fails(fault) and not base.failures(fault):
        return _Cause.CHANGE
    if base.failures(fault):
        change.extend_to(1 + most, unless=lambda: not change.always_fails(fault))
        if not change.always_fails(fault):
            return _Cause.FLAKY
        base.extend_to(most, unless=lambda: not base.always_fails(fault))
        return _Cause.ENVIRONMENT if base.always_fails(fault) else _Cause.CHANGE
    change.extend_to(1 + most, unless=lambda: change.failures(fault) > 1)
    if change.failures(fault) == 1:
        return _Cause.FLAKY
    base.extend_to(_CLEAN_RUNS_FACTOR * most, unless=lambda: base.failures(fault) > 0)
    return _Cause.FLAKY if base.failures(fault) else _Cause.CHANGE_MADE_IT_FLAKY


def _is_same(one: Finding, other: Finding) -> bool:
    return one.code in _BY_CHANCE and one.subject == other.subject
