"""The size of Dagster's runs and events. It loads no Dagster."""

import sqlalchemy as sa

from resources.home import Home

RUN_TABLES = ("runs", "run_tags")
EVENT_TABLES = ("event_logs", "asset_event_tags", "asset_check_executions")


def history_bytes(home: Home) -> int:
    if not home.settings.database_url:
        files = (home.dagster / "storage" / name for name in ("runs.db", "event_log.db"))
        return sum(file.stat().st_size for file in files if file.exists())
    tables = map(sa.func.to_regclass, (*RUN_TABLES, *EVENT_TABLES))
    with home.store.read() as tx:
        sizes = tx.execute(sa.select(*map(sa.func.pg_total_relation_size, tables))).one()
    return sum(filter(None, sizes))
