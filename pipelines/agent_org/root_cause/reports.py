"""A person's report as an item: how the shared commands move it."""

import sqlalchemy as sa

from pipelines.agent_org.records import Bug
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TRACE, TRACE_ENDED, TRACE_WORKING, TraceState
from pipelines.agent_org.tables import bugs as bug_rows
from pipelines.agent_org.typed_text import clean
from pipelines.core.kind import RetryRequest
from resources.errors import Refused
from resources.limits import holds
from resources.limits.holds import Hold
from resources.store.machines import move
from resources.store.tables import Row

is_an_item = bug_rows.c.item_id == bug_rows.c.id


def ready() -> sa.ColumnElement[bool]:
    return sa.and_(is_an_item, bug_rows.c.state.in_(TRACE_WORKING), bug_rows.c.reason.is_(None))


def hold(tx: sa.Connection, bug_id: str) -> Hold | None:
    row = tx.execute(
        sa.select(*bug_rows.c["state", "reason", "message"]).filter_by(id=bug_id)
    ).one()
    return Hold(row.reason, row.message) if row.state in TRACE_WORKING and row.reason else None


def block(tx: sa.Connection, row: Row, why: Hold) -> None:
    """The trace has no state for this. A budget or a quota keeps its own record."""
    if holds.hold_of(tx, row.id) is None:
        fail(tx, row, why.reason, f"{why.message} `backline resume {row.id}` goes on.")


def fail(tx: sa.Connection, row: Row, reason: str, message: str) -> None:
    if row.state in TRACE_WORKING:
        bugs.save(tx, row.id, reason=reason, message=message)


def cancel(tx: sa.Connection, row: Row) -> None:
    move(tx, TRACE, _own(tx, row).id, row.state, TraceState.CANCELED, reason="canceled")


def hear(tx: sa.Connection, row: Row, word: RetryRequest) -> None:
    bug = _own(tx, row)
    if word.cause:
        bugs.decide(tx, bugs.stuck_bug(tx, bug.id), word)
    if word.note:
        bugs.save(tx, bug.id, notes=[*(bug.notes or ()), clean(word.note, "note")])


def retry(tx: sa.Connection, row: Row, _even_if_done: bool) -> bool:
    bug = _own(tx, row)
    if bug.state in TRACE_WORKING:
        bugs.save(tx, bug.id, reason=None, message=None)
    elif bug.state not in TRACE_ENDED:
        bugs.reopen(tx, bug)
    return row.reason is not None


def _own(tx: sa.Connection, row: Row) -> Bug:
    if (bug := Bug.load(tx, row.id)).item_id != bug.id:
        raise Refused(f"{bug.id} is part of {bug.item_id}. Give that id instead.")
    return bug
