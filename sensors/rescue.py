"""The rescue sensor: no item waits for a worker that is dead or frozen."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.kind import Kind
from pipelines.core.recovery import rescue_all
from resources.home import Home
from sensors.ticks import every_tick


def rescue_sensor(kinds: Sequence[Kind]) -> dg.SensorDefinition:
    @every_tick("rescue")
    def rescue(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Closes dead runs, frees their slots, and hands their items back to dispatch."""
        freed = rescue_all(home, context.instance, kinds)
        return dg.SensorResult(
            skip_reason=f"Freed {', '.join(freed)}." if freed else "All is well."
        )

    return rescue
