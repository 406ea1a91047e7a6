"""The dispatch sensor: a run for every item that is due."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.kind import Kind
from resources.home import Home
from resources.system import disk
from sensors.ticks import Job, every_tick, find_due, launch


def dispatch_sensor(kinds: Sequence[Kind], jobs: Sequence[Job]) -> dg.SensorDefinition:
    @every_tick("dispatch", jobs)
    def dispatch(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Runs what is queued, rescued or released from a wait."""
        if disk.is_full(home.path):  # A run would die at once.
            return dg.SensorResult(skip_reason=f"The disk that holds {home.path} is full.")
        return launch(find_due(home, kinds, probes=False), "Nothing is due.")

    return dispatch
