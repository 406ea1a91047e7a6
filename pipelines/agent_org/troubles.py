"""Sorting what goes wrong in a step: a wait, a matter for a person, or a failed attempt."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines.agent_org.agents.protocol import AgentFailed
from pipelines.core.errors import classify_error, is_a_bug
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RetryStep, RunStopped, StepFailed
from resources.limits.holds import Held, Hold
from resources.llm.errors import CallAborted, ErrorKind, ModelError
from resources.runtime.control import StopReason
from resources.store.database import StoreError
from resources.store.leases import LeaseLost
from resources.text import storable


@contextmanager
def sorting_errors(lease: RunLease) -> Iterator[None]:
    """Park or block the item for what is not the work's fault. The rest becomes `StepFailed`."""
    try:
        yield
    except (StepFailed, RunStopped, RetryStep, CallAborted, LeaseLost, StoreError):
        raise
    except Held as error:
        raise _park(lease, error.hold) from None
    except AgentFailed as error:
        raise StepFailed(error.reason, storable(str(error))) from None
    except Exception as error:
        problem = classify_error(error)
        is_the_requests = isinstance(error, ModelError) and error.kind is not ErrorKind.FATAL
        if is_a_bug(error) or is_the_requests:
            raise StepFailed(problem.reason, str(problem)) from (error if is_a_bug(error) else None)
        raise _park(lease, Hold(problem.reason, str(problem))) from None


def _park(lease: RunLease, hold: Hold) -> RunStopped:
    if hold.until is None:
        with lease.fenced_row() as (tx, row):
            lease.item.kind.block(tx, row, hold)
    lease.control.end(StopReason.PARKED, hold.message)
    return RunStopped()
