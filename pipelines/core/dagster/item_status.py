"""Shows each item's state in Dagster: on its partition, on its newest run, and in one table.

The store is the authority, and an item also moves with no run, as by a cancel. So a sensor
compares the two, and reports what differs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg
import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.dagster import metadata, run_tags
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Item, Kind
from pipelines.core.views import Status
from resources import clock
from resources.digest import digest
from resources.home import Home
from resources.limits import ledger
from resources.runtime import asset_events
from resources.runtime.instance import Cursor
from resources.runtime.tags import ID_TAG
from resources.store.tables import events

ITEMS = dg.AssetKey("items")
_MOVES_PER_TICK = 2000
_ITEMS_PER_TICK = 200
# Younger moves are looked at again: a run may have been ending, or a lower id uncommitted.
_SETTLED = timedelta(seconds=30)
_UNFINISHED_SHOWN, _RECENT_SHOWN = 500, 50
_COLUMNS = ("title", "state", "reason", "cost", "tokens", "kind", "id", "updated", "message")


@dataclass(frozen=True)
class KindAssets:
    """A kind's partitioned assets, upstream first. The last one is its result."""

    kind: Kind
    keys: Sequence[dg.AssetKey]

    @classmethod
    def among(cls, specs: Sequence[dg.AssetSpec], kind: Kind) -> "KindAssets":
        deps = {
            spec.key: [dep.asset_key for dep in spec.deps]
            for spec in specs
            if getattr(spec.partitions_def, "name", None) == kind.partitions
        }
        return cls(kind, [key for key in TopologicalSorter(deps).static_order() if key in deps])


def report_changes(home: Home, instance: dg.DagsterInstance, assets: Sequence[KindAssets]) -> int:
    """Bring Dagster into step with the items that have changed, and return their number."""
    moves, outputs = Cursor(instance, "backline/moves"), Cursor(instance, "backline/outputs")
    seen, newest = outputs.get(), asset_events.newest_id(instance)
    # A materialization has no state, so an observation must follow it.
    written = asset_events.partitions_changed_by_runs(instance, seen, newest) if seen else set()
    with home.store.read() as tx:
        moved, settled = _moved_since(tx, moves.get())
    changed = sum(_report_kind(home, instance, each, moved, written, newest) for each in assets)
    if changed:
        table = _items_table(home, [each.kind for each in assets])
        event = dg.AssetMaterialization(ITEMS, metadata=table)
        asset_events.replace_materialization(instance, event)
    if settled:
        moves.set(settled)
    if newest != seen:
        outputs.set(newest)
    return changed


def items_asset(kinds: Sequence[Kind]) -> dg.AssetsDefinition:
    @dg.asset(key=ITEMS, group_name="upkeep")
    def items(home: HomeResource) -> dg.MaterializeResult[None]:
        """Every unfinished item and the recent ones. The `item_status` sensor keeps it current."""
        return dg.MaterializeResult(metadata=_items_table(home.get(), kinds))

    return items


def _moved_since(tx: sa.Connection, cursor: int) -> tuple[set[str], int | None]:
    """Return the ids of items that have moved, and the last move that needs no second look.

    Of a long backlog, as after an upgrade, it takes the oldest moves and the newest.
    """
    unseen = sa.select(*events.c["id", "item_id", "at"]).where(events.c.id > cursor)
    moved: set[str] = set()
    settled = None
    for move in tx.execute(unseen.order_by(events.c.id).limit(_MOVES_PER_TICK)).all():
        if len(moved) >= _ITEMS_PER_TICK:
            break
        moved.add(move.item_id)
        settled = move.id if clock.now() - move.at > _SETTLED else settled
    newest = unseen.order_by(events.c.id.desc()).limit(_MOVES_PER_TICK).subquery()
    lately = sa.select(newest.c.item_id).where(newest.c.at > clock.now() - _SETTLED)
    return moved | set(tx.scalars(lately.distinct()) if moved else ()), settled


def _report_kind(
    home: Home,
    instance: dg.DagsterInstance,
    assets: KindAssets,
    moved: Collection[str],
    written: Collection[str],
    newest_event: int,
) -> int:
    kind, changed = assets.kind, 0
    ids = _candidates(home, kind, [*moved, *written])
    shown = instance.daemon_cursor_storage.get_cursor_values(set(map(_key, ids))) if ids else {}
    for status in _statuses(home, kind, ids):
        item_id, facts = status.item.id, metadata.of_status(home, status)
        fingerprint = digest(repr(facts), status.is_finished, status.run_id)
        if shown.get(_key(item_id)) == fingerprint and item_id not in written:
            continue
        with skipping_errors(item_id):
            if _report_item(instance, assets, status, facts, newest_event):
                instance.daemon_cursor_storage.set_cursor_values({_key(item_id): fingerprint})
            changed += 1
    return changed


def _candidates(home: Home, kind: Kind, moved: Collection[str]) -> list[str]:
    """Add the unfinished items, since a submission, a wait and a lost worker are not moves."""
    items = kind.table.c
    listed = sa.select(items.id).where(kind.listed)
    active = listed.where(items.state.in_(kind.active)).limit(_ITEMS_PER_TICK)
    with home.store.read() as tx:
        ids = set(tx.scalars(active.order_by(items.created_at)))
        if len(ids) == _ITEMS_PER_TICK:
            ids |= set(tx.scalars(active.order_by(items.created_at.desc())))
        if mine := [each for each in moved if each.startswith(f"{kind.name}-")]:
            ids |= set(tx.scalars(listed.where(items.id.in_(mine))))
    return sorted(ids)


def _statuses(home: Home, kind: Kind, ids: Sequence[str]) -> list[Status]:
    if not ids:
        return []
    with skipping_errors(f"the {kind.name}s"), home.store.read() as tx:
        return views.statuses(tx, [kind], ids)
    # One of them cannot be read.
    return [each for id_ in ids for each in _statuses(home, kind, [id_])] if ids[1:] else []


def _report_item(
    instance: dg.DagsterInstance,
    assets: KindAssets,
    status: Status,
    facts: dict[str, Any],
    newest_event: int,
) -> bool:
    """Report an item. Return False if its run has yet to end, so that it must be done again."""
    item_id, result = status.item.id, assets.keys[-1]
    instance.add_dynamic_partitions(assets.kind.partitions, [item_id])
    runs = instance.get_runs(dg.RunsFilter(tags={ID_TAG: item_id}), limit=1)
    is_running = any(not run.is_finished for run in runs)
    if runs and not is_running:  # A run that has not ended keeps its own tags.
        run_tags.put(instance, runs[0].run_id, run_tags.of_status(status))
    if not status.is_finished:
        asset_events.wipe_partition(instance, result, item_id, newest_event)
    elif not (is_running or asset_events.is_materialized(instance, result, item_id)):
        instance.report_runless_asset_event(
            dg.AssetMaterialization(result, partition=item_id, metadata=facts)
        )
    summary = f"{status.state} ({status.reason})" if status.reason else str(status.state)
    for key in assets.keys:
        observation = dg.AssetObservation(key, summary, facts, item_id)
        instance.report_runless_asset_event(observation)
    return status.is_active or not is_running


def _key(item_id: str) -> str:
    return f"backline/shown/{item_id}"


def _items_table(home: Home, kinds: Sequence[Kind]) -> dict[str, Any]:
    with home.store.read() as tx:
        found: dict[Item, Status] = {}
        for kind in kinds:
            unfinished = [*kind.active, *views.states_that_need_a_person(kind)]
            for each in views.statuses(tx, [kind], states=unfinished, limit=_UNFINISHED_SHOWN):
                found[each.item] = each
        found |= {each.item: each for each in views.statuses(tx, kinds, limit=_RECENT_SHOWN)}
        shown = sorted(
            found.values(),
            key=lambda each: (each.needs_person, each.is_unfinished, each.updated_at),
            reverse=True,
        )
        spent = ledger.spend_by_item(tx, [each.item.id for each in shown])
    rows = [_row(each, spent.get(each.item.id)) for each in shown]
    schema = dg.TableSchema([dg.TableColumn(name) for name in _COLUMNS])
    return {
        "need a person": sum(each.needs_person for each in shown),
        "unfinished": sum(each.is_unfinished for each in shown),
        "items": dg.MetadataValue.table(rows, schema),
    }


def _row(status: Status, spend: ledger.Spend | None) -> dg.TableRecord:
    values = (
        status.title,
        status.state,
        status.reason or "",
        f"${spend.usd:.4f}" if spend and spend.usd is not None else "",
        spend.total_tokens if spend else 0,
        status.item.kind.name,
        status.item.id,
        f"{status.updated_at:%Y-%m-%d %H:%M} UTC",
        status.summary or "",
    )
    return dg.TableRecord(dict(zip(_COLUMNS, values, strict=True)))
