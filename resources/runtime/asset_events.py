"""Queries and changes of Dagster's asset events for which it has no public call."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import cast

import dagster as dg
import sqlalchemy as sa
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluation,
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.event_log.schema import (
    AssetCheckExecutionsTable,
    AssetEventTagsTable,
    SqlEventLogStorageTable,
)
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage

_events = SqlEventLogStorageTable.c
_MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION.value
_PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED.value


def newest_id(instance: dg.DagsterInstance) -> int:
    with _connect(instance) as connection:
        return connection.scalar(sa.select(sa.func.max(_events.id))) or 0


def partitions_changed_by_runs(instance: dg.DagsterInstance, after: int, until: int) -> set[str]:
    """Return the partitions that a run has planned or materialized, between two event ids."""
    changed = sa.select(_events.partition).where(
        _events.dagster_event_type.in_([_MATERIALIZED, _PLANNED]),
        _events.id.between(after + 1, until),
        _events.partition.is_not(None),
        _events.run_id != "",
    )
    with _connect(instance) as connection:
        return set(connection.scalars(changed.distinct()))


def is_materialized(instance: dg.DagsterInstance, asset: dg.AssetKey, partition: str) -> bool:
    """Return True if the partition has a materialization, and no run has planned one since."""
    newest = (
        sa.select(_events.dagster_event_type)
        .filter_by(asset_key=asset.to_string(), partition=partition)
        .where(_events.dagster_event_type.in_([_MATERIALIZED, _PLANNED]))
        .order_by(_events.id.desc())
    )
    with _connect(instance) as connection:
        return bool(connection.scalar(newest.limit(1)) == _MATERIALIZED)


def update_checks(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partition: str, passes: Mapping[str, bool]
) -> None:
    """Report each evaluated check again if its result, or the materialization, has changed."""
    keys = [dg.AssetCheckKey(asset, name) for name in passes]
    newest = dg.AssetRecordsFilter(asset, asset_partitions=[partition])
    target = None
    for made in instance.fetch_materializations(newest, limit=1).records:
        target = AssetCheckEvaluationTargetMaterializationData(
            storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp
        )
    storage = instance.event_log_storage
    for info in storage.get_asset_check_partition_info(keys, partition_keys=[partition]):
        name = info.check_key.name
        passed = {"SUCCEEDED": True, "FAILED": False}.get(info.latest_execution_status.value)
        if passed is not None and (passed != passes[name] or (target and not info.is_current)):
            evaluation = AssetCheckEvaluation(
                asset,
                name,
                passes[name],
                target_materialization_data=target,
                severity=dg.AssetCheckSeverity.WARN,
                partition=partition,
            )
            # Dagster has room for only one evaluation that has no run.
            earlier = AssetCheckExecutionsTable.delete().filter_by(
                asset_key=asset.to_string(), check_name=name, partition=partition, run_id=""
            )
            with _connect(instance) as connection:
                connection.execute(earlier)
            instance.report_runless_asset_event(evaluation)


def wipe_partition(
    instance: dg.DagsterInstance, asset: dg.AssetKey, partition: str, until: int
) -> None:
    """Take a partition's materializations up to an event id off its asset. Runs keep them."""
    made = sa.select(_events.id).filter_by(
        asset_key=asset.to_string(), partition=partition, dagster_event_type=_MATERIALIZED
    )
    with _connect(instance) as connection:
        if not (ids := connection.scalars(made.where(_events.id <= until)).all()):
            return
        _delete_tags(connection, ids)
        detach = SqlEventLogStorageTable.update().where(_events.id.in_(ids))
        connection.execute(detach.values(asset_key=None, partition=None))
    instance.event_log_storage.wipe_asset_cached_status(asset)


def reserve_ids(instance: dg.DagsterInstance) -> None:
    """Add an event before the newest are deleted. SQLite would use their ids again, unseen."""
    entry = dg.EventLogEntry(  # type: ignore[no-untyped-call]
        None, logging.DEBUG, "Events were deleted.", "", time.time()
    )
    instance.event_log_storage.store_event(entry)


def forget_partition(instance: dg.DagsterInstance, partition: str, until: int) -> None:
    """Take a partition's events up to an id off every asset. Those that have no run are deleted."""
    for asset in instance.all_asset_keys():
        its = sa.select(_events.id).filter_by(asset_key=asset.to_string(), partition=partition)
        with _connect(instance) as connection:
            if not (ids := connection.scalars(its.where(_events.id <= until)).all()):
                continue
            _delete_tags(connection, ids)
            found = _events.id.in_(ids)
            connection.execute(SqlEventLogStorageTable.delete().where(found, _events.run_id == ""))
            detach = SqlEventLogStorageTable.update().where(found)
            connection.execute(detach.values(asset_key=None, partition=None))
        instance.event_log_storage.wipe_asset_cached_status(asset)


def replace_materialization(instance: dg.DagsterInstance, event: dg.AssetMaterialization) -> None:
    """Report a materialization that has no run, and delete the earlier ones that had none."""
    earlier = sa.select(_events.id).filter_by(
        asset_key=event.asset_key.to_string(), dagster_event_type=_MATERIALIZED
    )
    # Not `= ''`, for which SQLite would go through the events of every asset that have no run.
    earlier = earlier.where(sa.func.length(_events.run_id) == 0)
    with _connect(instance) as connection:
        ids = connection.scalars(earlier).all()
    instance.report_runless_asset_event(event)
    with _connect(instance) as connection:
        _delete_tags(connection, ids)
        connection.execute(SqlEventLogStorageTable.delete().where(_events.id.in_(ids)))


def _delete_tags(connection: sa.Connection, ids: Collection[int]) -> None:
    connection.execute(AssetEventTagsTable.delete().where(AssetEventTagsTable.c.event_id.in_(ids)))


@contextmanager
def _connect(instance: dg.DagsterInstance) -> Iterator[sa.Connection]:
    with cast(SqlEventLogStorage, instance.event_log_storage).index_connection() as connection:
        yield connection
