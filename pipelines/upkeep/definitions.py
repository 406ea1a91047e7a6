"""The daily duties as Dagster assets."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import dagster as dg

from pipelines.core.dagster import metadata
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Kind
from pipelines.upkeep import leftovers, pruning, retention
from resources.errors import BacklineError
from resources.home import foreign_instance_message
from resources.settings import load_settings

GROUP = "upkeep"


def log_retention(kinds: Sequence[Kind]) -> dg.AssetsDefinition:
    @dg.asset(group_name=GROUP)
    def log_retention(
        context: dg.AssetExecutionContext, home: HomeResource
    ) -> dg.MaterializeResult[None]:
        """Deletes old log files, what a kill has left, and, with BACKLINE_RUN_DAYS, old runs."""
        sweep = retention.sweep(home.get())
        freed = sum(log.size for log in sweep.purged)
        facts = {"files purged": len(sweep.purged), "bytes freed": freed}
        removed, problems = leftovers.remove(home.get(), kinds)
        for path in removed:
            context.log.info(f"Removed {path}, which a stopped worker had left.")
        facts["leftovers removed"] = len(removed)
        if (days := home.get().settings.run_days) is not None:
            pruned = pruning.prune(home.get(), context.instance, kinds, days)
            facts |= {name.replace("_", " "): count for name, count in asdict(pruned).items()}
        if problems := [*sweep.problems, *problems]:
            reason = sweep.outcome if sweep.problems else retention.Retention.PARTIAL
            raise dg.Failure(" ".join(problems[:20]), {"reason": reason.value, **facts})
        return dg.MaterializeResult(metadata=facts)

    return log_retention


@dg.asset(group_name=GROUP)
def nightly_backup(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
    """A verified backup of the database. The last BACKLINE_BACKUPS_KEPT are kept."""
    from pipelines.upkeep.nightly_backup import back_up_and_prune

    # It takes no `home` resource, which a damaged database would fail before anyone is told.
    if refusal := foreign_instance_message(context.instance.root_directory):
        raise dg.Failure(refusal)
    try:
        path, deleted = back_up_and_prune(load_settings())
    except BacklineError as error:
        raise dg.Failure(str(error), {"reason": "backup_failed"}) from None
    facts = {"bytes": path.stat().st_size, "older ones deleted": len(deleted)}
    return dg.MaterializeResult(metadata={"file": dg.MetadataValue.path(path), **facts})


def daily_report(kinds: Sequence[Kind]) -> dg.AssetsDefinition:
    @dg.asset(group_name=GROUP, kinds={"pandas"})
    def daily_report(home: HomeResource) -> dg.MaterializeResult[None]:
        """What needs a person, items by state, time per step, and tokens and cost."""
        from pipelines.upkeep.report import as_markdown, build_report, tokens_chart

        report = build_report(home.get(), kinds)
        shown: dict[str, Any] = {"waiting for a person": len(report.needs_a_person)}
        if not (cost := report.cost_by_day_and_model).empty:
            picture = as_markdown(tokens_chart(cost), "Tokens by day and model")
            shown["tokens by day"] = dg.MetadataValue.md(picture)
        for name, table in report.tables().items():
            shown[name.replace("_", " ")] = metadata.table(table)
        return dg.MaterializeResult(metadata=shown)

    return daily_report


purge_logs = dg.define_asset_job(
    "purge_logs", selection="log_retention", description="Deletes old log files and runs now."
)
write_report = dg.define_asset_job(
    "write_report", selection="daily_report", description="Writes the daily report now."
)
back_up_database = dg.define_asset_job(
    "back_up_database", selection="nightly_backup", description="Makes a nightly backup now."
)
defs = dg.Definitions(assets=[nightly_backup], jobs=[purge_logs, write_report, back_up_database])
