"""The inbox sensor: a file that is dropped into the home becomes an item."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.inbox import Inbox, take_new_files
from resources.home import Home
from sensors.ticks import every_tick


def inbox_sensor(inboxes: Sequence[Inbox]) -> dg.SensorDefinition:
    @every_tick("inbox")
    def inbox(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
        """Queues each new file of the inbox, once it has stopped growing."""
        taken = [file for each in inboxes for file in take_new_files(home, each)]
        news = [file.problem or f"{file.name} is queued as {file.item_id}." for file in taken]
        return dg.SensorResult(skip_reason=" ".join(news) or "No new file.")

    return inbox
