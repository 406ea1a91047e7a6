"""What the sensors have in common: their pace, and how they ask for runs."""

from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from pipelines.core.scheduling import Due
from resources.home import Home, foreign_instance_message, open_home

TICK_SECONDS = 5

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
                name, [each.item.id for each in work if each.item.kind.partitions == name]
            )
            for name in {each.item.kind.partitions for each in work}
        ],
    )
