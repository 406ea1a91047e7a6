"""What is due for a run. The sensors and the foreground commands all ask here."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from pipelines.core import draining
from pipelines.core.kind import Item, Kind
from resources.limits import holds
from resources.limits.quota import waits

ID_TAG = "backline/id"
KIND_TAG = "backline/kind"
STATE_TAG = "backline/state"
REASON_TAG = "backline/reason"
# Marks a run that we launched. One without it is a person's, and may reopen an ended item.
DISPATCH_TAG = "backline/dispatch"


@dataclass(frozen=True)
class Due:
    """`probe_of` is the account whose quota this run would test."""

    item: Item
    state: str
    dispatches: int
    probe_of: str | None
    job_name: str

    @property
    def run_key(self) -> str:
        return f"{self.item.id}:{self.dispatches}"

    @property
    def tags(self) -> dict[str, str]:
        return {
            ID_TAG: self.item.id,
            KIND_TAG: self.item.kind.name,
            STATE_TAG: self.state,
            DISPATCH_TAG: self.run_key,
        }


def due(tx: sa.Connection, kind: Kind, among: Collection[str] | None = None) -> list[Due]:
    """Unfinished items that no run holds and nothing keeps waiting, oldest first.

    Of the items that wait for one account's quota, a single one is due, as its probe.
    """
    if draining.is_on(tx):
        return []
    items = kind.table.c
    free = holds.is_free(items.id)
    account = sa.select(waits.account).where(waits.id == items.id).scalar_subquery()
    job = sa.literal(kind.job_name) if kind.next_job is None else kind.next_job
    rows = tx.execute(
        sa.select(items.id, items.state, items.dispatches, items.claim_token)
        .add_columns(sa.case((free, None), else_=account).label("probe_of"), job.label("job"))
        .where(kind.ready(), free | holds.may_probe(items.id))
        .where(sa.true() if among is None else items.id.in_(among))
        .order_by(items.created_at, items.id)
    ).all()
    probed = {row.probe_of for row in rows if row.claim_token and row.probe_of}
    first_state = kind.machines[0].initial
    free_slots = kind.free_slots(tx) if any(row.state == first_state for row in rows) else None
    found = []
    for row in rows:
        if row.claim_token is not None or row.probe_of in probed:
            continue
        if free_slots is not None and row.state == first_state:
            if free_slots <= 0:
                continue
            free_slots -= 1
        found.append(Due(Item(kind, row.id), row.state, row.dispatches, row.probe_of, row.job))
        probed |= {row.probe_of} - {None}
    return found
