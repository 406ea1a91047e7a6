"""The notify sensor: the webhook hears of what finished or needs a person."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.kind import Kind
from pipelines.upkeep import notifying
from resources.home import Home
from sensors.ticks import every_tick


def notify_sensor(kinds: Sequence[Kind]) -> dg.SensorDefinition:
    @every_tick("notify")
    def notify(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Posts to BACKLINE_WEBHOOK_URL, if it is set."""
        return dg.SensorResult(skip_reason=f"Sent: {notifying.notify(home, kinds)}.")

    return notify
