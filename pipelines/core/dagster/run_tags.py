"""The tags by which a client finds an item's runs, and its state on the newest of them."""

from collections.abc import Sequence
from datetime import timedelta

import dagster as dg
import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Item, Kind
from pipelines.core.scheduling import ID_TAG, KIND_TAG, REASON_TAG, STATE_TAG
from resources import clock
from resources.home import Home
from resources.runtime.instance import SLOTS_TAG, Cursor
from resources.store.tables import events

_EVENTS_PER_TICK = 2000
# Younger events are looked at again: a run may have been ending, or a lower id uncommitted.
_SETTLED = timedelta(seconds=30)


def of_job(kind: Kind) -> dict[str, str]:
    """Return the tags of a job that works on items of this kind, within its slots."""
    return {KIND_TAG: kind.name, SLOTS_TAG: kind.name}


def of_item(home: Home, item: Item) -> dict[str, str]:
    with home.store.read() as tx:
        status = views.status(tx, item)
    tags = {ID_TAG: item.id, KIND_TAG: item.kind.name, STATE_TAG: status.state}
    return tags | {REASON_TAG: status.reason} if status.reason else tags


def put(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    """Set tags on a run. A tag cannot be removed, so an outdated reason becomes empty."""
    if run := instance.get_run_by_id(run_id):
        tags = {REASON_TAG: "", **tags} if REASON_TAG in run.tags else tags
        if not tags.items() <= run.tags.items():
            instance.add_run_tags(run_id, tags)


def catch_up(home: Home, instance: dg.DagsterInstance, kinds: Sequence[Kind]) -> None:
    """Retag the newest run of each item that has moved with no run to say so, as by a cancel."""
    cursor = Cursor(instance, "backline/run_tags")
    unseen = sa.select(*events.c["id", "item_id", "at"]).where(events.c.id > cursor.get())
    with home.store.read() as tx:
        moves = tx.execute(unseen.order_by(events.c.id).limit(_EVENTS_PER_TICK)).all()
        if not moves:
            return
        ids = {move.item_id for move in moves}
        moved = [
            Item(kind, item_id)
            for kind in kinds
            for item_id in tx.scalars(_among(kind.table.c.id, ids))
        ]
    for item in moved:
        with skipping_errors(item.id):
            tags = of_item(home, item)  # First, so that a run that starts meanwhile is seen below.
            for newest in instance.get_runs(dg.RunsFilter(tags={ID_TAG: item.id}), limit=1):
                if newest.is_finished:  # One that is not keeps its own tags.
                    put(instance, newest.run_id, tags)
    if settled := [move.id for move in moves if clock.now() - move.at > _SETTLED]:
        cursor.set(max(settled))


def _among(column: sa.ColumnElement[str], values: set[str]) -> sa.Select[str]:
    return sa.select(column).where(column.in_(values))
