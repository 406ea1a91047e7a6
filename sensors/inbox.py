"""The inbox sensor: a file that is dropped into the home becomes an item."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.errors import skipping_errors
from pipelines.core.inbox import take_new_files
from pipelines.core.kind import Kind
from resources.home import Home
from sensors.ticks import every_tick


def inbox_sensor(kinds: Sequence[Kind]) -> dg.SensorDefinition:
    @every_tick("inbox")
    def inbox(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Queues each new file of the inbox, once it has stopped growing."""
        taken = []
        for each in (kind.inbox for kind in kinds if kind.inbox):
            with skipping_errors(f"the inbox folder {each.name}"):
                taken += take_new_files(home, each)
        news = [file.problem or f"{file.name} is queued as {file.item_id}." for file in taken]
        return dg.SensorResult(skip_reason=" ".join(news) or "No new file.")

    return inbox
