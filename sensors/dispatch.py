"""The dispatch sensor: a run for every item that is due."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.kind import Kind
from pipelines.core.scheduling import due
from resources.home import Home
from resources.system import disk
from sensors.ticks import Job, every_tick, launch


def dispatch_sensor(kinds: Sequence[Kind], jobs: Sequence[Job]) -> dg.SensorDefinition:
    @every_tick("dispatch", jobs)
    def dispatch(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Runs what is queued, rescued or released from a wait."""
        if disk.is_full(home.path):  # A run would die at once, and count against its item.
            return dg.SensorResult(skip_reason=f"The disk that holds {home.path} is full.")
        with home.store.read() as tx:
            found = [each for kind in kinds for each in due(tx, kind)]
        return launch([each for each in found if each.probe_of is None], "Nothing is due.")

    return dispatch
