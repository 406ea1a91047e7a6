"""Going on with what a full disk stopped, once there is room again."""

from collections.abc import Sequence
from datetime import timedelta

import sqlalchemy as sa

from pipelines.core import commands
from pipelines.core.kind import Item, Kind
from resources import clock
from resources.errors import Refused
from resources.home import Home
from resources.store.tables import events
from resources.system import disk

_REASON = "disk_full"
_FIRST_PAUSE = timedelta(seconds=30)
_MOST_DOUBLINGS = 8


def take_up_what_lacked_room(home: Home, kinds: Sequence[Kind]) -> list[str]:
    """Return the ids of the items that were made due again."""
    if disk.is_full(home.path):
        return []
    with home.store.read() as tx:
        stopped = [Item(kind, item_id) for kind in kinds for item_id in tx.scalars(_stopped(kind))]
        rested = [item for item in stopped if _has_paused(tx, item)]
    return [item.id for item in rested if _take_up(home, item)]


def _stopped(kind: Kind) -> sa.Select[str]:
    items = kind.table.c
    idle = items.claim_token.is_(None), kind.ready().is_not(True), kind.listed
    return sa.select(items.id).where(items.reason == _REASON, *idle)


def _has_paused(tx: sa.Connection, item: Item) -> bool:
    """Longer each time: the item may need more room than others do, or room on another disk."""
    own = sa.func.count().filter(events.c.machine == item.kind.machines[0].name)
    stops = sa.select(own, sa.func.max(events.c.at)).filter_by(item_id=item.id, reason=_REASON)
    times, last = tx.execute(stops).one()
    pause = _FIRST_PAUSE * 2 ** min(times, _MOST_DOUBLINGS)
    return bool(last is None or clock.now() >= last + pause)


def _take_up(home: Home, item: Item) -> bool:
    try:
        with home.store.write() as tx:
            if is_stopped := commands.lock(tx, item).reason == _REASON:
                # As a run from Dagster does, which answers no question that waits for a person.
                commands.retry_in(tx, item, even_if_done=True, probe_now=False)
    except Refused:  # Its list of songs has been changed, and cannot be read.
        return False
    return bool(is_stopped)
