"""Going on with what a full disk stopped, once there is room again."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from pipelines.items import commands
from pipelines.items.pipeline import Item, Pipeline
from resources import clock, disk
from resources.errors import Refused
from resources.home import Home
from resources.store.tables import Row, events

_REASON = "disk_full"
_FIRST_PAUSE = timedelta(minutes=1)
_MOST_DOUBLINGS = 8


def take_up_what_lacked_room(home: Home, pipelines: Sequence[Pipeline]) -> list[str]:
    """Return the ids of the items that were made due again."""
    if disk.is_full(home.path):
        return []
    with home.store.read() as tx:
        stopped = [
            Item(pipeline, row.id)
            for pipeline in pipelines
            for row in tx.execute(_stopped(pipeline)).all()
            if _has_paused(tx, pipeline, row)
        ]
    return [item.id for item in stopped if _take_up(home, item)]


def _stopped(pipeline: Pipeline) -> sa.Select[*tuple[object, ...]]:
    items = pipeline.table.c
    idle = items.claim_token.is_(None), pipeline.ready().is_not(True), pipeline.listed
    return sa.select(items.id, items.updated_at).where(items.reason == _REASON, *idle)


def _has_paused(tx: sa.Connection, pipeline: Pipeline, row: Row) -> bool:
    """Longer each time: the item may need more room than others do, or room on another disk."""
    stops = sa.select(sa.func.count()).where(events.c.item_id == row.id, events.c.reason == _REASON)
    times = tx.execute(stops.where(events.c.machine == pipeline.machines[0].name)).scalar_one()
    return bool(clock.now() >= row.updated_at + _FIRST_PAUSE * 2 ** min(times - 1, _MOST_DOUBLINGS))


def _take_up(home: Home, item: Item) -> bool:
    try:
        with home.store.write() as tx:
            if is_stopped := commands.lock(tx, item).reason == _REASON:
                # As a run from Dagster does, which answers no question that waits for a person.
                commands.retry_in(tx, item, even_if_done=True, probe_now=False)
    except Refused:  # Its list of songs has been changed, and cannot be read.
        return False
    return bool(is_stopped)
