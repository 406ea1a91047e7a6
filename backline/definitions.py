"""Everything that Dagster loads."""

import dagster as dg

from backline.registry import INBOXES, KINDS
from pipelines.agent_org.definitions import task_assets, task_jobs
from pipelines.agent_org.jobs import report_bug, submit_task
from pipelines.core.dagster.jobs import item_jobs
from pipelines.core.dagster.resources import HomeResource
from pipelines.deploys.definitions import deployment_signals
from pipelines.song_analysis.definitions import analyse_song, song_analysis, song_vocabulary
from pipelines.song_analysis.jobs import submit_song
from pipelines.stream_clips.definitions import clip_stream, step_assets
from pipelines.stream_clips.jobs import submit_stream
from pipelines.upkeep.definitions import daily_report, log_retention, purge_logs, write_report
from resources.llm.resource import ModelResource
from resources.runtime.executor import thread_executor
from schedules.daily_report import daily_report_schedule
from schedules.log_retention import log_retention_schedule
from sensors.deploy_monitor import deploy_monitor
from sensors.dispatch import dispatch_sensor
from sensors.inbox import inbox_sensor
from sensors.notify import notify_sensor
from sensors.quota_wait import quota_wait_sensor
from sensors.rescue import rescue_sensor
from sensors.self_repair import mend


def build_definitions(executor: dg.ExecutorDefinition = thread_executor) -> dg.Definitions:
    """Dagster's stock executors work too, at their own cost per step."""
    work = [analyse_song, clip_stream, *task_jobs]
    commands = [submit_song, submit_stream, submit_task, report_bug, *item_jobs(KINDS)]
    return dg.Definitions(
        assets=[
            song_analysis,
            song_vocabulary,
            *step_assets,
            *task_assets,
            deployment_signals,
            log_retention,
            daily_report(KINDS),
        ],
        jobs=[*work, *commands, purge_logs, write_report],
        sensors=[
            inbox_sensor(INBOXES),
            dispatch_sensor(KINDS, work),
            rescue_sensor(KINDS),
            quota_wait_sensor(KINDS, work),
            notify_sensor(KINDS),
            deploy_monitor,
            mend,
        ],
        schedules=[log_retention_schedule, daily_report_schedule],
        resources={"home": HomeResource(), "model": ModelResource()},
        executor=executor,
    )


defs = build_definitions()
