"""Everything that Dagster loads: each pipeline's definitions, and those that they share."""

import warnings
from collections.abc import Mapping

import dagster as dg

from backline import registry
from pipelines.core.dagster.item_status import KindAssets, items_asset
from pipelines.core.dagster.jobs import item_jobs
from pipelines.core.dagster.resources import HomeResource
from pipelines.upkeep.definitions import daily_report, log_retention
from resources.llm.resource import ModelResource
from resources.runtime.executor import thread_executor
from resources.runtime.tags import SLOTS_TAG
from schedules.daily_report import daily_report_schedule
from schedules.log_retention import log_retention_schedule
from schedules.nightly_backup import nightly_backup_schedule
from sensors.clip_subtitles import clip_subtitles
from sensors.deploy_monitor import deploy_monitor
from sensors.dispatch import dispatch_sensor
from sensors.inbox import inbox_sensor
from sensors.item_status import item_status_sensor
from sensors.notify import notify_sensor
from sensors.quota_wait import quota_wait_sensor
from sensors.rescue import rescue_sensor
from sensors.self_repair import self_repair
from sensors.song_links import SongPipeline

# Dagster passes this to itself, for each sensor whose job it gives resources.
warnings.filterwarnings("ignore", "Parameter `owners` of initializer", dg.BetaWarning)


def build_definitions(
    executor: dg.ExecutorDefinition = thread_executor, resources: Mapping[str, object] = {}
) -> dg.Definitions:
    """Merge the definitions. `resources` replaces `home` or `model`, or adds to them.

    Dagster's stock executors work too, at their own cost per step.
    """
    kinds = registry.kinds()
    pipelines = dg.Definitions.merge(*(each.defs for each in registry.modules("definitions")))
    work = [job for job in pipelines.jobs or () if SLOTS_TAG in (job.tags or {})]
    if missing := {kind.runs.job for kind in kinds if kind.runs} - {job.name for job in work}:
        raise ValueError(f"The job {min(missing)} must be made by `item_job` and be in `defs`.")
    specs = [
        spec
        for asset in pipelines.assets or ()
        for spec in (asset.specs if isinstance(asset, dg.AssetsDefinition) else [asset])
        if isinstance(spec, dg.AssetSpec)
    ]
    shared = dg.Definitions(
        assets=[log_retention(kinds), daily_report(kinds), items_asset(kinds)],
        jobs=item_jobs(kinds),
        sensors=[
            inbox_sensor(kinds),
            dispatch_sensor(kinds, work),
            rescue_sensor(kinds),
            quota_wait_sensor(kinds, work),
            notify_sensor(kinds),
            item_status_sensor([KindAssets.among(specs, kind) for kind in kinds]),
            dg.AutomationConditionSensorDefinition(
                "refresh_assets",
                target=[spec.key for spec in specs if spec.automation_condition],
                description="Materializes the assets whose automation condition is met.",
                default_status=dg.DefaultSensorStatus.RUNNING,
            ),
            clip_subtitles,
            deploy_monitor,
            self_repair,
        ],
        schedules=[nightly_backup_schedule, log_retention_schedule, daily_report_schedule],
        resources={
            "home": HomeResource.as_set(),
            "model": ModelResource.as_set(),
            "analyser": SongPipeline(),
            **resources,
        },
        executor=executor,
    )
    return dg.Definitions.merge(pipelines, shared)


defs = build_definitions()
