"""Keeping Dagster's runs and events small and quick, for which it has no public calls."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import cast

import dagster as dg
import sqlalchemy as sa
from dagster._core.events import PIPELINE_EVENTS
from dagster._core.storage.event_log.schema import (
    AssetCheckExecutionsTable,
    SqlEventLogStorageTable,
)
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from dagster._core.storage.runs.sql_run_storage import SqlRunStorage

from resources.runtime.history_size import EVENT_TABLES, RUN_TABLES
from resources.store.database import BUSY_SECONDS

_events, _checks = SqlEventLogStorageTable.c, AssetCheckExecutionsTable.c
_Type = dg.DagsterEventType
_KEPT = (*PIPELINE_EVENTS, _Type.ASSET_CHECK_EVALUATION, _Type.ASSET_CHECK_EVALUATION_PLANNED)
# A log message has no type.
_IS_STEP_EVENT = _events.asset_key.is_(None) & sa.func.coalesce(
    _events.dagster_event_type, ""
).not_in([each.value for each in _KEPT])
_INDEXED = "backline/indexed"
_RUNS_AT_ONCE = 100
# With less of it unused, a table is not rewritten: the next day's runs fill that space.
_UNUSED_SHARE = 0.1


def add_indexes(instance: dg.DagsterInstance) -> None:
    """Index a run's tags and a partition's checks. Dagster reads everyone's to find one's."""
    if instance.daemon_cursor_storage.get_cursor_values({_INDEXED}):
        return
    create = "CREATE INDEX IF NOT EXISTS"
    with _run_storage(instance) as db:
        db.exec_driver_sql(f"{create} backline_run_tags ON run_tags (run_id, key)")
    with _event_storage(instance) as db:
        columns = "asset_key, check_name, partition"
        db.exec_driver_sql(f"{create} backline_checks ON asset_check_executions ({columns})")
    instance.daemon_cursor_storage.set_cursor_values({_INDEXED: "1"})


def newest_first(instance: dg.DagsterInstance) -> Iterator[Sequence[dg.RunRecord]]:
    """Yield all runs in batches. The caller may delete those of the batch that it has."""
    batch = instance.get_run_records(limit=_RUNS_AT_ONCE)
    while batch:
        older = instance.get_run_records(limit=_RUNS_AT_ONCE, cursor=batch[-1].dagster_run.run_id)
        yield batch
        batch = older


def runs_shown_on_assets(instance: dg.DagsterInstance) -> set[str]:
    """Return the runs that the status, metadata or checks of an asset or a partition come from."""
    events = sa.select(sa.func.max(_events.id)).where(_events.asset_key.is_not(None))
    events = events.group_by(*_events["asset_key", "dagster_event_type", "partition"])
    checks = sa.select(sa.func.max(_checks.id))
    checks = checks.group_by(*_checks["asset_key", "check_name", "partition"])
    shown = sa.union(
        sa.select(_events.run_id).where(_events.id.in_(events.correlate(None))),
        sa.select(_checks.run_id).where(_checks.id.in_(checks.correlate(None))),
    )
    with _event_storage(instance) as db:
        return set(db.scalars(shown))


def count_step_events(instance: dg.DagsterInstance, run_ids: Collection[str]) -> dict[str, int]:
    """Return the number of step events of each run that has any."""
    counts = sa.select(_events.run_id, sa.func.count()).group_by(_events.run_id)
    with _event_storage(instance) as db:
        return dict(db.execute(counts.where(_events.run_id.in_(run_ids), _IS_STEP_EVENT)).all())


def delete_step_events(instance: dg.DagsterInstance, run_id: str) -> None:
    """Delete all but the events of the run itself, of its assets and of their checks."""
    with _event_storage(instance) as db:
        db.execute(SqlEventLogStorageTable.delete().where(_events.run_id == run_id, _IS_STEP_EVENT))


def delete_runs(instance: dg.DagsterInstance, run_ids: Collection[str]) -> None:
    """Delete each run after its events, so that a kill leaves none without a run."""
    if run_ids:
        with _event_storage(instance) as db:
            db.execute(AssetCheckExecutionsTable.delete().where(_checks.run_id.in_(run_ids)))
    for run_id in run_ids:
        instance.event_log_storage.delete_events(run_id)
        instance.run_storage.delete_run(run_id)


def give_space_back(instance: dg.DagsterInstance, deleted_runs: int, deleted_events: int) -> None:
    """Rewrite the tables of which much is unused. Other writers wait meanwhile."""
    with _run_storage(instance) as db:
        _vacuum(db, RUN_TABLES, deleted_runs)
    with _event_storage(instance) as db:
        _vacuum(db, EVENT_TABLES, deleted_events)


def _vacuum(db: sa.Connection, tables: Sequence[str], deleted_rows: int) -> None:
    def number(query: str) -> int:
        return int(db.exec_driver_sql(query).scalar_one())

    if db.dialect.name == "sqlite":
        if number("PRAGMA freelist_count") > _UNUSED_SHARE * number("PRAGMA page_count"):
            db.exec_driver_sql("VACUUM")
        db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
    elif deleted_rows > _UNUSED_SHARE * number(f"SELECT count(*) FROM {tables[0]}"):
        # While it waits for a long reader, such as a backup, every writer waits behind it.
        db.exec_driver_sql(f"SET lock_timeout = '{BUSY_SECONDS}s'")
        try:
            db.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(tables)}")
        finally:
            db.exec_driver_sql("RESET lock_timeout")


def _run_storage(instance: dg.DagsterInstance) -> AbstractContextManager[sa.Connection]:
    return cast(SqlRunStorage, instance.run_storage).connect()


def _event_storage(instance: dg.DagsterInstance) -> AbstractContextManager[sa.Connection]:
    return cast(SqlEventLogStorage, instance.event_log_storage).index_connection()
