"""The database is backed up every night."""

import dagster as dg

from pipelines.upkeep.definitions import back_up_database
from resources.clock import zone_name

nightly_backup_schedule = dg.ScheduleDefinition(
    name="nightly_backup",
    job=back_up_database,
    cron_schedule="0 3 * * *",
    execution_timezone=zone_name(),
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
