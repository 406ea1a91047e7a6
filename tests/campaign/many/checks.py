"""What must hold of each item while it is worked on, and of all when they have ended."""

import time
from collections import defaultdict

import sqlalchemy as sa

from pipelines.core import views
from resources.limits.tables import model_calls
from resources.store.tables import events, leases
from tests.campaign import invariants

# A hang, on however slow a machine.
PATIENCE_SECONDS = 240
_PROGRESS = ("succeeded", "done", "finalized", "rolled_back", "canceled")
# Where a canceled item may still move to.
_AFTER_A_CANCEL = ("canceled", "rollback_in_progress", "rolled_back")


def last_event(tx):
    return tx.scalar(sa.select(sa.func.max(events.c.id))) or 0


def crashes(tx, subject):
    table = subject.item.kind.table
    return tx.scalar(sa.select(table.c.crashes).filter_by(id=subject.item.id))


def at_any_time(tx, subject, hit):
    """`hit` holds the processes that a fault was aimed at."""
    item = subject.item
    if charged := crashes(tx, subject):
        processes = tx.scalars(sa.select(leases.c.process).filter_by(item_id=item.id))
        if charged > (own := sum(process["pid"] in hit for process in processes if process)):
            yield f"a fault that was not its own counts against it: {charged} crashes, {own} hits"
    if subject.canceled_at is not None:
        since = events.c.id > subject.canceled_at, events.c.to_state.not_in(_AFTER_A_CANCEL)
        own = sa.select(events.c.to_state).filter_by(
            item_id=item.id, machine=item.kind.machine.name
        )
        if moves := tx.scalars(own.where(*since)).all():
            yield f"a decision is undone: after its cancel it moved to {moves[0]}"
    if not subject.is_approved:
        yield from (f"done without an approval: {what}" for what in subject.unapproved())


def at_the_end(tx, subject, hit):
    yield from at_any_time(tx, subject, hit)
    item = views.as_json(tx, views.status(tx, subject.item))
    if subject.canceled_at is None:
        if item["state"] == subject.end and not item["needs_person"]:
            yield from subject.complaints(item)
        else:
            yield f"it ends as {item['state']} ({item['reason']}): {item['message']}"
    yield from invariants.of_the_record(item)
    yield from (f"a decision is undone: {what}" for what in subject.undone(item))
    yield from (f"published twice: {what}" for what in subject.repeats())

    outcomes = tx.scalars(sa.select(model_calls.c.outcome).filter_by(item_id=item["id"])).all()
    unanswered = sum(outcome != "answered" for outcome in outcomes)
    repeated = sum(max(times - subject.lives, 0) for times in subject.paid.values())
    if repeated > unanswered:
        yield f"{repeated} calls were paid for again, and {unanswered} had no saved answer"
    if subject.paid.total() > len(outcomes) or None in outcomes:
        yield "the ledger lacks a call, or has not settled it"


class Progress:
    """How long each kind has had work to do, and has finished no step."""

    def __init__(self):
        self._seen = {}
        self._since = defaultdict(time.monotonic)

    def stalls(self, tx, kinds):
        """`kinds` are those that have work to do."""
        for kind in self._since.keys() - kinds:
            del self._since[kind]
        for kind in kinds:
            steps = events.c.item_id.startswith(f"{kind}-"), events.c.to_state.in_(_PROGRESS)
            newest = tx.scalar(sa.select(sa.func.max(events.c.id)).where(*steps))
            if newest != self._seen.get(kind):
                self._seen[kind], self._since[kind] = newest, time.monotonic()
        return {kind: time.monotonic() - self._since[kind] for kind in kinds}
