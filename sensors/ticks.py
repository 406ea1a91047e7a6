"""What the sensors have in common: their pace, and how they ask for runs."""

from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Kind
from pipelines.core.scheduling import Due, due
from resources.home import Home, foreign_instance_message, open_home

TICK_SECONDS = 5
# For each kind. The rest wait in our store, where they cost Dagster nothing.
_RUNS_PER_TICK = 20

Job = Any  # Dagster does not export the type of an asset job.
Tick = Callable[[dg.SensorEvaluationContext, Home], dg.SensorResult]


def every_tick(name: str, launches: Sequence[Job] = ()) -> Callable[[Tick], dg.SensorDefinition]:
    """Define a sensor that is on by default, and may launch the given jobs."""

    def define(tick: Tick) -> dg.SensorDefinition:
        def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
            if refusal := foreign_instance_message(context.instance.root_directory):
                return dg.SensorResult(skip_reason=refusal)
            return tick(context, open_home())

        return dg.SensorDefinition(
            name=name,
            evaluation_fn=evaluate,
            description=tick.__doc__,
            jobs=launches or None,
            minimum_interval_seconds=TICK_SECONDS,
            default_status=dg.DefaultSensorStatus.RUNNING,
        )

    return define


def find_due(home: Home, kinds: Sequence[Kind], *, probes: bool) -> list[Due]:
    """Return the oldest due items of each kind, so that no kind's backlog delays another."""
    found = []
    for kind in kinds:
        with skipping_errors(kind.name), home.store.read() as tx:
            wanted = [each for each in due(tx, kind) if (each.probe_of is not None) == probes]
            found += wanted[:_RUNS_PER_TICK]
    return found


def launch(work: Sequence[Due], otherwise: str) -> dg.SensorResult:
    if not work:
        return dg.SensorResult(skip_reason=otherwise)
    return dg.SensorResult(
        run_requests=[
            dg.RunRequest(
                each.run_key,
                job_name=each.job_name,
                partition_key=each.item.id,
                tags=each.tags,
            )
            for each in work
        ],
        dynamic_partitions_requests=[
            dg.AddDynamicPartitionsRequest(
                name, [each.item.id for each in work if each.partitions_name == name]
            )
            for name in {each.partitions_name for each in work}
        ],
    )
