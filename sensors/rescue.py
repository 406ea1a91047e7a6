"""The rescue sensor: no item waits for a worker that is dead or frozen."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core import recovery
from pipelines.core.kind import Kind
from sensors.work_in_runs import sensor_with_job


def rescue_sensor(kinds: Sequence[Kind]) -> dg.SensorDefinition:
    return sensor_with_job(
        "rescue",
        "rescue_items",
        "Closes dead runs, frees their slots, and hands their items back to dispatch.",
        find=lambda home, instance: recovery.needs_rescue(home, instance, kinds),
        do=lambda home, instance: [
            f"Freed {item_id}." for item_id in recovery.rescue_all(home, instance, kinds)
        ],
        runs_here_if_late=True,
    )
