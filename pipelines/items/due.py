"""What is due for a run. The sensors and the foreground commands all ask here."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from pipelines.items.pipeline import Item, Pipeline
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

    @property
    def run_key(self) -> str:
        return f"{self.item.id}:{self.dispatches}"

    @property
    def tags(self) -> dict[str, str]:
        return {
            ID_TAG: self.item.id,
            KIND_TAG: self.item.pipeline.kind,
            STATE_TAG: self.state,
            DISPATCH_TAG: self.run_key,
        }


def due(tx: sa.Connection, pipeline: Pipeline, among: Collection[str] | None = None) -> list[Due]:
    """Unfinished items that no run holds and nothing keeps waiting, oldest first.

    Of the items that wait for one account's quota, a single one is due, as its probe.
    """
    items = pipeline.table.c
    free = holds.is_free(items.id)
    account = sa.select(waits.account).where(waits.id == items.id).scalar_subquery()
    rows = tx.execute(
        sa.select(items.id, items.state, items.dispatches, items.claim_token)
        .add_columns(sa.case((free, None), else_=account))
        .where(pipeline.ready(), free | holds.may_probe(items.id))
        .where(sa.true() if among is None else items.id.in_(among))
        .order_by(items.created_at, items.id)
    ).all()
    probed = {probe_of for *_, claim, probe_of in rows if claim and probe_of}
    found = []
    for item_id, state, dispatches, claim, probe_of in rows:
        if claim is None and probe_of not in probed:
            found.append(Due(Item(pipeline, item_id), state, dispatches, probe_of))
            probed |= {probe_of} - {None}
    return found
