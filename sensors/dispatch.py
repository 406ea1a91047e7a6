"""The dispatch sensor: a run for every item that is due."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.dagster.dispatching import reserve_for_sensor
from pipelines.core.kind import Kind
from resources.home import Home
from resources.system import disk
from sensors.ticks import Job, every_tick, launch


def dispatch_sensor(kinds: Sequence[Kind], jobs: Sequence[Job]) -> dg.SensorDefinition:
    @every_tick("dispatch", jobs)
    def dispatch(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Runs what is due and has no run yet. While it is off, no item starts under `up`."""
        if disk.is_full(home.path):  # A run would die at once.
            return dg.SensorResult(skip_reason=f"The disk that holds {home.path} is full.")
        return launch(reserve_for_sensor(home, context.instance, kinds), "Nothing needs a run.")

    return dispatch
