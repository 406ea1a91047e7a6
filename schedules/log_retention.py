"""Old logs are purged every night."""

import dagster as dg

from pipelines.upkeep.definitions import purge_logs
from resources.clock import zone_name

log_retention_schedule = dg.ScheduleDefinition(
    name="log_retention",
    job=purge_logs,
    cron_schedule="0 4 * * *",
    execution_timezone=zone_name(),
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
