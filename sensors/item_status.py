"""The item_status sensor: Dagster's partitions and run tags follow every move of an item."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.dagster.item_status import KindAssets, report_changes
from resources.home import Home
from sensors.ticks import every_tick


def item_status_sensor(assets: Sequence[KindAssets]) -> dg.SensorDefinition:
    @every_tick("item_status")
    def item_status(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Reports each item's state on its partition and in `items`. It never needs a run."""
        changed = report_changes(home, context.instance, assets)
        return dg.SensorResult(skip_reason=f"No run is needed. Items that changed: {changed}.")

    return item_status
