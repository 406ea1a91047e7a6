"""Shows each item's state in Dagster: on its partition, on its newest run, and in one table.

The store is the authority, and an item also moves with no run, as by a cancel. So a sensor
compares the two, and reports what differs.
"""

import json
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg
import sqlalchemy as sa

from pipelines.core import search, views
from pipelines.core.dagster import metadata, run_tags
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.deletion import finish_deletions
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
_SEARCH_SECONDS = 0.3
# Younger moves are looked at again: a run may have been ending, or a lower id uncommitted.
_SETTLED = timedelta(seconds=30)
# The items to report again when their runs have ended.
_AWAITED = "backline/awaited"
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
    stored = instance.daemon_cursor_storage.get_cursor_values({_AWAITED})
    before = set(json.loads(stored.get(_AWAITED, "[]")))
    awaited = {item_id for item_id in before if _has_open_run(instance, item_id)}
    written |= before - awaited
    with home.store.read() as tx:
        moved, settled = _moved_since(tx, moves.get())
    changed, kinds = [], [each.kind for each in assets]
    for each in assets:
        for status in _changed(home, instance, each.kind, moved, written):
            changed.append(status.item.id)
            awaited.add(status.item.id)
            with skipping_errors(status.item.id):
                if _report_item(home, instance, each, status, newest):
                    awaited.remove(status.item.id)
    if awaited != before:
        instance.daemon_cursor_storage.set_cursor_values({_AWAITED: json.dumps(sorted(awaited))})
    if finish_deletions(home, instance, kinds) or changed:
        table = _items_table(home, kinds)
        event = dg.AssetMaterialization(ITEMS, metadata=table)
        asset_events.replace_materialization(instance, event)
    with skipping_errors("the search index"):
        search.refresh(home, kinds, _SEARCH_SECONDS)
    if settled:
        moves.set(settled)
    if newest != seen:
        outputs.set(newest)
    return len(changed)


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
    moved.update(tx.scalars(lately.distinct()) if moved else ())
    return set(filter(None, moved)), settled  # Not every event is an item's.


def _changed(
    home: Home,
    instance: dg.DagsterInstance,
    kind: Kind,
    moved: Collection[str],
    written: Collection[str],
) -> list[Status]:
    ids = _candidates(home, kind, [*moved, *written])
    shown = instance.daemon_cursor_storage.get_cursor_values(set(map(_key, ids))) if ids else {}
    return [
        status
        for status in _statuses(home, kind, ids)
        if status.item.id in written or shown.get(_key(status.item.id)) != _fingerprint(status)
    ]


def _fingerprint(status: Status) -> str:
    facts = status.title, status.state, status.reason, status.message, dict(status.files)
    flags = status.needs_attention, status.is_finished
    return digest(*facts, *flags, status.run_id, status.created_at.isoformat())


def _candidates(home: Home, kind: Kind, moved: Collection[str]) -> list[str]:
    """Add the items that may have changed with no move, as by a wait, a submission or an export.

    Of a long queue, each tick takes its start and a random part of the rest.
    """
    items = kind.table.c
    listed = sa.select(items.id).where(kind.listed)
    newest = listed.where(items.updated_at > clock.now() - _SETTLED).order_by(
        items.updated_at.desc()
    )
    with home.store.read() as tx:
        queue = listed.where(items.state.in_(kind.active)).order_by(items.created_at)
        active = tx.scalars(queue).all()
        ids = {*active[:_ITEMS_PER_TICK], *tx.scalars(newest.limit(_ITEMS_PER_TICK))}
        if parts := len(active) // _ITEMS_PER_TICK:
            ids.update(active[random.randrange(parts) :: parts])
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
    home: Home, instance: dg.DagsterInstance, assets: KindAssets, status: Status, newest_event: int
) -> bool:
    """Report an item. Return False if it has ended and its run has not, so that more may follow."""
    item_id, result, facts = status.item.id, assets.keys[-1], metadata.of_status(home, status)
    instance.add_dynamic_partitions(assets.kind.partitions, [item_id])
    is_running = _has_open_run(instance, item_id)
    for run in instance.get_runs(dg.RunsFilter(tags={ID_TAG: item_id}), limit=1):
        if run.is_finished:  # One that is not keeps its own tags.
            run_tags.put(instance, run.run_id, run_tags.of_status(status))
    if not status.is_finished:
        asset_events.wipe_partition(instance, result, item_id, newest_event)
    elif not (is_running or asset_events.is_materialized(instance, result, item_id)):
        instance.report_runless_asset_event(
            dg.AssetMaterialization(result, partition=item_id, metadata=facts)
        )
    if (checks := assets.kind.lifecycle.checks) and not (is_running or status.is_active):
        with home.store.read() as tx:
            passes = checks(tx, item_id)
        asset_events.update_checks(instance, result, item_id, passes)
    summary = f"{status.state} ({status.reason})" if status.reason else str(status.state)
    for key in assets.keys:
        observation = dg.AssetObservation(key, summary, facts, item_id)
        instance.report_runless_asset_event(observation)
    instance.daemon_cursor_storage.set_cursor_values({_key(item_id): _fingerprint(status)})
    return status.is_active or not is_running


def _has_open_run(instance: dg.DagsterInstance, item_id: str) -> bool:
    """Look by partition too, since a button's run gets the item's tags only when it starts."""
    filters = (dg.RunsFilter(tags={tag: item_id}) for tag in (ID_TAG, "dagster/partition"))
    return any(not run.is_finished for each in filters for run in instance.get_runs(each, limit=1))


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
            key=lambda each: (each.needs_attention, each.is_unfinished, each.updated_at),
            reverse=True,
        )
        spent = ledger.spend_by_item(tx, [each.item.id for each in shown])
    rows = [_row(each, spent.get(each.item.id)) for each in shown]
    schema = dg.TableSchema([dg.TableColumn(name) for name in _COLUMNS])
    return {
        "need a person": sum(each.needs_attention for each in shown),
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
