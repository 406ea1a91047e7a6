"""Reporting a step's outcome to Dagster, and releasing the lease after a run's last step."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg

from pipelines.core.dagster import run_tags
from pipelines.core.kind import Kind
from pipelines.core.run_lease import RunLease, RunStopped
from pipelines.core.steps import RetryStep, StepFailed
from resources.runtime.control import StopReason

# Ops pass no data, since the store holds it: an op only follows another, and may be skipped.
AFTER = {"after": dg.In(dg.Nothing)}
MAYBE = dg.Out(dg.Nothing, is_required=False)
# Attempts are counted in the step's row, where they survive the run.
_UNCOUNTED = 10**6


def partitions_of(kind: Kind) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=kind.partitions)


def item_checks(kind: Kind, asset: str, checks: Mapping[str, str]) -> list[dg.AssetCheckSpec]:
    """Declare an asset's checks by name and description. Each item gets its own results."""
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(
                name, asset=asset, description=description, partitions_def=partitions_of(kind)
            )
            for name, description in checks.items()
        ]


def item_job(
    kind: Kind, assets: list[dg.AssetsDefinition], description: str, name: str | None = None
) -> Any:
    """Define the job that works on one item, within its kind's slots."""
    assert kind.runs
    tags = run_tags.of_job(kind)
    return dg.define_asset_job(name or kind.runs.job, assets, description=description, tags=tags)


def execute(
    context: dg.OpExecutionContext,
    lease: RunLease,
    step: Callable[[], object],
    *,
    optional: bool = False,
    is_last: Callable[[], bool] = lambda: False,
) -> bool:
    """Run a step that no other runs beside, and return True if it succeeded.

    A failure ends the run, unless the step is `optional`. The lease is released when the run is
    ending, or when `is_last` says so after a success.
    """
    done = False
    try:
        done = execute_parallel(context, lease, step)
    except dg.Failure as failure:
        if not optional:
            lease.control.end(StopReason.FAILED, failure.description or "")
        raise
    finally:
        if lease.stopping() or (done and is_last()):
            lease.release()
    return done


def execute_parallel(
    context: dg.OpExecutionContext, lease: RunLease, step: Callable[[], object]
) -> bool:
    """Run one step of a fan-out, and return True if it succeeded. The lease is kept."""
    control = lease.control
    try:
        with lease.stopping_on_errors():
            step()
    except RetryStep as wait:
        context.log.warning(f"{wait} Trying again in {wait.seconds:.1f} s.")
        raise dg.RetryRequested(_UNCOUNTED, wait.seconds) from None
    except StepFailed as error:
        raise dg.Failure(str(error), {"reason": error.failure.reason}) from error.__cause__
    except RunStopped:
        if control.stop_reason not in (StopReason.STALLED, StopReason.PARKED):
            raise dg.Failure(control.message) from None
        context.log.info(control.message)
        if control.managed:  # The thread executor shows the step as waiting, then as skipped.
            raise dg.RetryRequested(_UNCOUNTED) from None
        return False
    return True
