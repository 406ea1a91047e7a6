"""The report is ready every morning."""

import dagster as dg

from pipelines.upkeep.definitions import write_report
from resources.clock import zone_name

daily_report_schedule = dg.ScheduleDefinition(
    name="daily_report",
    job=write_report,
    cron_schedule="0 6 * * *",
    execution_timezone=zone_name(),
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
