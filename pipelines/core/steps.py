"""`run_step`: the one function that runs a step of any kind and records its outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, NoReturn, Protocol, TypeVar

import sqlalchemy as sa

from pipelines.core import scheduling, views
from pipelines.core.errors import INTERNAL_ERROR, Action, Failure, classify_error, decide
from pipelines.core.run_lease import NotRunnable, RunLease, RunStopped
from resources import clock
from resources.errors import ErrorKind
from resources.limits.holds import Held
from resources.llm.errors import CallAborted
from resources.runtime.control import StopReason
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.store.tables import Row

ResultT = TypeVar("ResultT", contravariant=True)
T = TypeVar("T")


class RetryStep(Exception):
    """The step runs again in `seconds`, within its run."""

    def __init__(self, seconds: float, message: str) -> None:
        super().__init__(message)
        self.seconds = seconds


class StepFailed(Exception):
    """The step has failed, and its failure is stored."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class StepRecord(Protocol[ResultT]):
    """How a kind stores one step. It holds no policy. `item` is the item's locked row."""

    def claim(self, tx: sa.Connection, item: Row) -> bool:
        """Mark the step as running, or return False if it needs no work.

        Raises `NotRunnable` if the item is not ready for it, or `StepFailed` if it has failed.
        """

    def attempts(self, tx: sa.Connection) -> int:
        """Return the count that `wait` or `fail` last stored."""

    def succeed(self, tx: sa.Connection, result: ResultT) -> None: ...

    def wait(
        self, tx: sa.Connection, item: Row, failure: Failure, attempts: int, until: datetime | None
    ) -> None:
        """Record that the step will run again."""

    def fail(self, tx: sa.Connection, item: Row, failure: Failure, attempts: int) -> None: ...

    def item_failure(self, failure: Failure) -> Failure | None:
        """Return how the item fails with this step, or None if it can continue without it."""
        return failure

    def is_current(self, item: Row) -> bool:
        """Return False if a person has moved the item since the claim, so errors are void."""
        return bool(item.reason != "canceled")

    def interrupt(self, tx: sa.Connection, item: Row) -> None:
        """Record that the run stopped the step. By default that is left to `Lifecycle.recover`."""
        return


@dataclass(frozen=True)
class StepContext(Generic[ResultT]):
    """What the work of a step saves its result through."""

    lease: RunLease
    record: StepRecord[ResultT]

    def succeed(self, result: ResultT) -> None:
        with self.lease.fenced() as tx:
            self.succeed_in(tx, result)

    def succeed_in(self, tx: sa.Connection, result: ResultT) -> None:
        """Save the result in a fenced transaction, such as the one that records its cost."""
        self.record.succeed(tx, result)


def run_step(
    lease: RunLease, record: StepRecord[ResultT], work: Callable[[StepContext[ResultT]], T]
) -> T | None:
    """Claim a step and return what `work` returns, or None if the step needs no work.

    Raises `RetryStep`, `StepFailed` or `RunStopped`, each after the outcome is stored.
    """
    with lease.stopping_on_errors():
        if not _claim(lease, record):
            return None
        try:
            return work(StepContext(lease, record))
        except (LeaseLost, StoreError, RetryStep):
            raise
        except Exception as error:
            with lease.fenced_row() as (tx, item):
                outcome = _record_error(tx, lease, record, item, error)
            unexpected = (
                isinstance(outcome, StepFailed) and outcome.failure.reason == INTERNAL_ERROR
            )
            raise outcome from (error if unexpected else None)


def fail_item(lease: RunLease, error: Exception) -> NoReturn:
    """Fail the item and end the run, for an error that belongs to no one step."""
    with lease.fenced() as tx:
        outcome = _fail_item(tx, lease, classify_error(error))
    raise outcome from None


def _claim(lease: RunLease, record: StepRecord[ResultT]) -> bool:
    if not lease.stopping():
        # Errors are raised after the commit, since the transaction may have canceled the item.
        with lease.fenced_row() as (tx, item):
            try:
                if not lease.stopping():
                    return record.claim(tx, item)
            except NotRunnable as error:
                lease.stop_for_item(tx, str(error))
    raise RunStopped


def _record_error(
    tx: sa.Connection, lease: RunLease, record: StepRecord[ResultT], item: Row, error: Exception
) -> Exception:
    """Store what an error means for the step and its item, and return the exception to raise."""
    if isinstance(error, RunStopped | CallAborted | NotRunnable) or not record.is_current(item):
        record.interrupt(tx, item)
        if not lease.stopping():
            lease.stop_for_item(tx, str(error))
        return RunStopped()

    if isinstance(error, Held):  # A budget or a quota has stored the wait already.
        hold = error.hold
        record.wait(tx, item, Failure(hold.reason, hold.message), record.attempts(tx), hold.until)
        if hold.until is None:
            lease.item.kind.lifecycle.block(tx, item, hold)
        lease.control.end(StopReason.PARKED, hold.message)
        return RunStopped()

    # A step may run inside another, which then fails with it.
    failure = error.failure if isinstance(error, StepFailed) else classify_error(error)
    decision = decide(failure, record.attempts(tx), lease.home.settings)
    if decision.action is not Action.FAIL:
        until = clock.now() + timedelta(seconds=decision.seconds)
        record.wait(tx, item, failure, decision.attempts, until)
        if decision.action is Action.RETRY:
            return RetryStep(decision.seconds, failure.message)
        scheduling.delay(tx, item.id, until, failure.reason, failure.message)
        lease.control.end(StopReason.PARKED, failure.message)
        return RunStopped()

    record.fail(tx, item, failure, decision.attempts)
    fatal = failure if failure.kind is ErrorKind.FATAL else None
    if item_failure := record.item_failure(failure) or fatal:
        return _fail_item(tx, lease, item_failure)
    return StepFailed(failure)


def _fail_item(tx: sa.Connection, lease: RunLease, failure: Failure) -> Exception:
    lease.item.kind.lifecycle.fail(tx, lease.row(tx), failure)
    if views.status(tx, lease.item).is_active:  # It is blocked, and waits for a person.
        lease.control.end(StopReason.PARKED, failure.message)
        return RunStopped()
    lease.control.end(StopReason.FAILED, failure.message)
    return StepFailed(failure)
