"""The lifecycle of a bug that a person has reported."""

import sqlalchemy as sa

from pipelines.agent_org.records import Bug
from pipelines.agent_org.states import TRACE, TRACE_ENDED, TRACE_WORKING, TraceState
from pipelines.agent_org.user_text import clean
from pipelines.core.errors import RESUME_ACTION, Failure
from pipelines.core.kind import RetryRequest
from resources.errors import Refused
from resources.limits.holds import Hold
from resources.store.machines import move
from resources.store.tables import Row

is_an_item = bugs.c.item_id == bugs.c.id


def ready() -> sa.ColumnElement[bool]:
    return sa.and_(is_an_item, bugs.c.state.in_(TRACE_WORKING), bugs.c.reason.is_(None))


def hold(tx: sa.Connection, bug_id: str) -> Hold | None:
    columns = bugs.c["state", "reason", "message", "next_action"]
    row = tx.execute(sa.select(*columns).filter_by(id=bug_id)).one()
    return Hold.of(row) if row.state in TRACE_WORKING and row.reason else None


def fail(tx: sa.Connection, row: Row, failure: Failure) -> None:
    """Stop a report without moving it, since its machine has no state for that."""
    if row.state in TRACE_WORKING:
        save(tx, row.id, **failure.columns(RESUME_ACTION))


def cancel(tx: sa.Connection, row: Row) -> None:
    move(tx, TRACE, _own(tx, row).id, row.state, TraceState.CANCELED, reason="canceled")


def apply_request(tx: sa.Connection, row: Row, request: RetryRequest) -> None:
    bug = _own(tx, row)
    if request.cause:
        decide(tx, stuck_bug(tx, bug.id), request)
    if request.note:
        save(tx, bug.id, notes=[*(bug.notes or ()), clean(request.note, "note")])


def retry(tx: sa.Connection, row: Row, request: RetryRequest) -> bool:
    bug = _own(tx, row)
    if bug.state in TRACE_WORKING:
        save(tx, bug.id, reason=None, message=None)
    elif bug.state not in TRACE_ENDED and (request.is_decision or row.reason == "canceled"):
        reopen(tx, bug)
    return row.reason is not None


def _own(tx: sa.Connection, row: Row) -> Bug:
    if (bug := Bug.load(tx, row.id)).item_id != bug.id:
        raise Refused(f"{bug.id} is part of {bug.item_id}. Give that id instead.")
    return bug
