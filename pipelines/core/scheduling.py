"""Which items are due for a run. The sensors and the foreground commands all ask here."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from pipelines.core import draining
from pipelines.core.kind import Item, Kind
from pipelines.core.tables import item_delays
from resources import clock
from resources.backoff import backoff
from resources.limits import holds
from resources.limits.holds import Hold
from resources.limits.quota import waits
from resources.runtime.tags import DISPATCH_TAG, ID_TAG, KIND_TAG, STATE_TAG, TITLE_TAG, tag_value
from resources.store.database import upsert
from resources.store.tables import deleted_items
from resources.system.platform import IS_WINDOWS

_FIRST_RELAUNCH_SECONDS = 5
_LONGEST_RELAUNCH_SECONDS = 300
delays = item_delays.c


@dataclass(frozen=True)
class Due:
    """An item that needs a run. `probe_of` is the account whose quota that run would test."""

    item: Item
    title: str
    state: str
    dispatches: int
    probe_of: str | None
    job_name: str
    # How many items with its id were deleted, if any. Their run keys are used up.
    deletions: int | None = None

    @property
    def run_key(self) -> str:
        key = f"{self.item.id}:{self.dispatches}"
        return f"{key}:{self.deletions}" if self.deletions else key

    @property
    def tags(self) -> dict[str, str]:
        return {
            ID_TAG: self.item.id,
            KIND_TAG: self.item.kind.name,
            TITLE_TAG: tag_value(self.title),
            STATE_TAG: self.state,
            DISPATCH_TAG: self.run_key,
        }


def due(tx: sa.Connection, kind: Kind, among: Collection[str] | None = None) -> list[Due]:
    """Return the unfinished items that no run holds and nothing keeps waiting, oldest first.

    Of the items that wait for one account's quota, a single one is due, as its probe.
    """
    if (runs := kind.runs) is None or (IS_WINDOWS and kind.needs_linux) or draining.is_on(tx):
        return []
    items = kind.table.c
    free = holds.is_free(items.id)
    account = sa.select(waits.account).where(waits.id == items.id).scalar_subquery()
    job = sa.literal(runs.job) if runs.next_job is None else runs.next_job
    deletions = sa.select(deleted_items.c.times).where(deleted_items.c.id == items.id)
    rows = tx.execute(
        sa.select(items.id, items.title, items.state, items.dispatches, items.claim_token)
        .add_columns(sa.case((free, None), else_=account).label("probe_of"), job.label("job"))
        .add_columns(deletions.scalar_subquery().label("deletions"))
        .where(kind.lifecycle.ready(), free | holds.may_probe(items.id), ~is_delayed(items.id))
        .where(sa.true() if among is None else items.id.in_(among))
        .order_by(items.created_at, items.id)
    ).all()
    probed = {row.probe_of for row in rows if row.claim_token and row.probe_of}
    found = []
    for row in rows:
        if row.claim_token is not None or row.probe_of in probed:
            continue
        facts = row.title, row.state, row.dispatches, row.probe_of, row.job, row.deletions
        found.append(Due(Item(kind, row.id), *facts))
        probed |= {row.probe_of} - {None}
    admitted = set(kind.lifecycle.admit(tx, [each.item.id for each in found]) if found else ())
    return [each for each in found if each.item.id in admitted]


def is_delayed(item_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    return sa.exists().where(delays.id == item_id, delays.available_at > clock.now())


def delay_of(tx: sa.Connection, item_id: str) -> Hold | None:
    waiting = item_delays.select().where(delays.id == item_id, delays.available_at > clock.now())
    row = tx.execute(waiting).first()
    return Hold.until_retry(row.reason, row.message, row.available_at) if row else None


def delay(tx: sa.Connection, item_id: str, until: datetime, reason: str, message: str) -> None:
    """Keep an item from being due before `until`. Of two delays, the longer one holds."""
    known = tx.scalar(sa.select(delays.available_at).filter_by(id=item_id))
    if known is None or known < until:
        row = {"id": item_id, "available_at": until, "reason": reason, "message": message}
        upsert(tx, item_delays, row | {"failed_launches": 0})


def delay_launch(tx: sa.Connection, item_id: str, message: str) -> None:
    """Back off after a run that ended before it took the lease. There is no limit on these."""
    failures = 1 + (tx.scalar(sa.select(delays.failed_launches).filter_by(id=item_id)) or 0)
    seconds = backoff(failures, _FIRST_RELAUNCH_SECONDS, longest=_LONGEST_RELAUNCH_SECONDS)
    row = {"id": item_id, "available_at": clock.now() + timedelta(seconds=seconds)}
    cause = {"reason": "launch_failed", "message": message, "failed_launches": failures}
    upsert(tx, item_delays, row | cause)


def clear_delay(tx: sa.Connection, item_id: str) -> None:
    tx.execute(item_delays.delete().filter_by(id=item_id))
