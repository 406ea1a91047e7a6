"""What must hold when a case is over, judged from the store and the servers' own records."""

from collections import Counter
from pathlib import Path

import sqlalchemy as sa

from backline import registry
from pipelines.core import views
from resources.limits.tables import model_calls
from resources.store.tables import leases

_EDGES = {machine.name: machine.edges for machine in registry.machines()}


def the_item(home):
    with home.store.read() as tx:
        *_, status = views.statuses(tx, [each for each in registry.kinds() if each.name != "bug"])
        return views.as_json(tx, status)


def calls_in_flight(home):
    return _count(home, model_calls, model_calls.c.outcome.is_(None))


def breaches(home, subject, item, *, may_repeat):
    """`may_repeat` is how many calls were in flight at the faults."""
    if item["state"] == subject.end and not item["needs_person"]:
        yield from subject.complaints(item)
    elif not subject.is_rightly_in_doubt(item):
        yield f"it ends as {item['state']} ({item['reason']}): {item['message']}"
    yield from of_the_record(item)
    if _count(home, leases, leases.c.ended_at.is_(None)):
        yield "a lease is still held"
    if (repeated := subject.paid.total() - len(subject.paid)) > may_repeat:
        yield f"{repeated} calls were paid for again, and {may_repeat} were in flight"
    if subject.paid.total() > _count(home, model_calls) or calls_in_flight(home):
        yield "the ledger lacks a call, or has not settled it"
    yield from (f"published twice: {what}" for what in subject.repeats())


def of_the_record(item):
    """What is wrong with an item's history and files."""
    yield from _stray_moves(item["history"])
    saved = Counter(move["subject"] for move in item["history"] if move["to"] == "succeeded")
    # The steps around a song's lines cost nothing, but for the summary, and are done again.
    if again := [name for name, n in saved.items() if n > 1 and "/song_analysis_" not in name]:
        yield f"saved work was done again: {again}"
    files = map(Path, item["files"].values())
    if missing := [path for path in files if path.is_absolute() and not path.exists()]:
        yield f"files are lost: {missing}"


def _stray_moves(history):
    states = {}
    for move in history:
        row, edge = (move["machine"], move["subject"]), (move["from"], move["to"])
        if edge not in _EDGES[move["machine"]] or states.get(row, move["from"]) != move["from"]:
            yield f"an undocumented move: {move}"
        states[row] = move["to"]


def _count(home, table, *conditions):
    with home.store.read() as tx:
        return tx.scalar(sa.select(sa.func.count()).select_from(table).where(*conditions))
