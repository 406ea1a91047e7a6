"""The notify sensor: the webhook hears of what finished or needs a person."""

from collections.abc import Sequence

import dagster as dg

from pipelines.core.kind import Kind
from pipelines.upkeep import notifying
from sensors.work_in_runs import sensor_with_job


def notify_sensor(kinds: Sequence[Kind]) -> dg.SensorDefinition:
    return sensor_with_job(
        "notify",
        "send_notifications",
        "Posts what has finished or needs a person to BACKLINE_WEBHOOK_URL, if it is set.",
        find=lambda home, _instance: notifying.pending(home, kinds),
        do=lambda home, _instance: notifying.notify(home, kinds),
    )
