"""Telling Dagster how a step went."""

from collections.abc import Callable

import dagster as dg

from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RetryStep, RunStopped, StepFailed
from resources.runtime.control import StopReason

# Ops pass no data, since the store holds it: an op only follows another, and may be skipped.
AFTER = {"after": dg.In(dg.Nothing)}
MAYBE = dg.Out(dg.Nothing, is_required=False)
# Attempts are counted in the step's row, where they survive the run.
_UNCOUNTED = 10**6


def finishes(context: dg.OpExecutionContext, lease: RunLease, step: Callable[[], None]) -> bool:
    """Do a step, and tell Dagster in its own terms if the step did not succeed."""
    control = lease.control
    try:
        step()
    except RetryStep as wait:
        context.log.warning(f"{wait} Trying again in {wait.seconds:.1f} s.")
        raise dg.RetryRequested(_UNCOUNTED, wait.seconds) from None
    except StepFailed as failure:
        raise dg.Failure(str(failure), {"reason": failure.reason}) from failure.__cause__
    except RunStopped:
        if control.ending not in (StopReason.STALLED, StopReason.PARKED):
            raise dg.Failure(control.message) from None
        context.log.info(control.message)
        if control.managed:  # The thread executor shows the step as waiting, then as skipped.
            raise dg.RetryRequested(_UNCOUNTED) from None
        return False
    return True
