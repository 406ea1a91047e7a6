"""Bug records: how they are made, and the lifecycle of one that is reported or stuck."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import sqlalchemy as sa

from pipelines.agent_org.evidence.runs import Finding
from pipelines.agent_org.records import CORE_ENGINE, Bug, Cause, Role, Source, Task, clean, title_of
from pipelines.agent_org.states import TRACE, TRACE_ENDED, TRACE_WORKING, TraceState
from pipelines.agent_org.tables import bugs
from pipelines.core.errors import RESUME_ACTION, Failure
from pipelines.core.kind import RetryRequest
from resources import clock
from resources.digest import digest
from resources.errors import Refused
from resources.limits.holds import Hold
from resources.store.database import insert_if_new
from resources.store.machines import move
from resources.store.tables import Row
from resources.text import storable

CAUSES: tuple[Cause, ...] = get_args(Cause)
_STUCK = (TraceState.INCONCLUSIVE, TraceState.TRACING_FAILED)
_FAULTS_SHOWN = 20
is_an_item = bugs.c.item_id == bugs.c.id


def failure_id(graph_id: str) -> str:
    return f"bug-{digest(graph_id)}"


def add(tx: sa.Connection, bug_id: str, source: Source, text: str, **values: Any) -> bool:
    """Add a bug. Return False if it is already recorded."""
    facts = {"item_id": bug_id, "source": source, "title": title_of(text), "text": text, **values}
    return insert_if_new(tx, bugs, TRACE.new_row(bug_id, **facts))


def record_failure(
    tx: sa.Connection, task_id: str, graph_id: str, faults: Sequence[Finding]
) -> None:
    text = "\n".join(list(dict.fromkeys(fault.message for fault in faults))[:_FAULTS_SHOWN])
    found = [fault.model_dump() for fault in faults]
    add(tx, failure_id(graph_id), "validator", text, item_id=task_id, task_id=task_id, faults=found)


def record_engine_bug(
    tx: sa.Connection,
    source: Source,
    text: str,
    *,
    task_id: str | None = None,
    signals: Mapping[str, Any] | None = None,
) -> str:
    """Record a fault of the engine or of a release. It needs no vote, so it is complete."""
    bug_id = f"bug-{digest(CORE_ENGINE, source, task_id, text)}"
    cause = {"category": CORE_ENGINE, "detail": text, "route": "full_replan", "signals": signals}
    add(tx, bug_id, source, text, state=TraceState.RECORDED, task_id=task_id, **cause)
    return bug_id


def save(tx: sa.Connection, bug_id: str, **values: Any) -> None:
    tx.execute(bugs.update().filter_by(id=bug_id), {"updated_at": clock.now(), **values})


def blame_the_plan(tx: sa.Connection, bug_id: str, why: str) -> None:
    """Give a bug its cause, so that its trace needs no vote."""
    save(tx, bug_id, category="planning", role="planner", detail=why)


def is_self_repair(tx: sa.Connection, task: Task) -> bool:
    return task.bug_id is not None and Bug.load(tx, task.bug_id).category == CORE_ENGINE


def role_at_fault(cause: Cause, named: Role | None) -> Role | None:
    """Return the role that a cause blames. Only a skill's defect leaves that open."""
    roles: dict[Cause, Role] = {"planning": "planner", "coder": "coder"}
    return (named or "coder") if cause == "skill_defect" else roles.get(cause)


def is_routed(tx: sa.Connection, bug_id: str) -> bool:
    return tx.scalar(sa.select(bugs.c.route).filter_by(id=bug_id)) is not None


def stuck_bug(tx: sa.Connection, item_id: str) -> Bug | None:
    return next(iter(Bug.find(tx, bugs.c.item_id == item_id, bugs.c.state.in_(_STUCK))), None)


def decide(tx: sa.Connection, bug: Bug | None, request: RetryRequest) -> None:
    """Store the cause that a person names in place of the views' vote."""
    if request.cause not in CAUSES:
        raise Refused(f"The cause must be one of {', '.join(CAUSES)}.")
    if bug is None:
        raise Refused("No vote on a root cause is waiting for you, so there is no cause to give.")
    agreeing = [vote for vote in bug.votes or () if vote.cause == request.cause]
    why = request.note or (agreeing[0].detail if agreeing else "No reason was given.")
    role = role_at_fault(request.cause, agreeing[0].role if agreeing else None)
    save(tx, bug.id, category=request.cause, role=role, detail=f"A person decided: {storable(why)}")


def reopen(tx: sa.Connection, bug: Bug) -> None:
    """Resume a stuck trace. A split vote is held again, unless a person named the cause."""
    if bug.state is not TraceState.INCONCLUSIVE:
        return move(tx, TRACE, bug.id, bug.state, TraceState.TRACING)
    again = {} if bug.category else {"ballot": bug.ballot + 1, "votes": None}
    save(tx, bug.id, **again)
    return move(tx, TRACE, bug.id, bug.state, TraceState.JUDGING)


def ready() -> sa.ColumnElement[bool]:
    # Not IS NULL, by whose index SQLite would go through every bug that has ended well.
    has_no_reason = bugs.c.reason.is_not(None).is_(False)
    return sa.and_(is_an_item, bugs.c.state.in_(TRACE_WORKING), has_no_reason)


def hold(tx: sa.Connection, bug_id: str) -> Hold | None:
    columns = bugs.c["state", "reason", "message", "next_action"]
    row = tx.execute(sa.select(*columns).filter_by(id=bug_id)).one()
    return Hold.of(row) if row.state in TRACE_WORKING and row.reason else None


def fail(tx: sa.Connection, row: Row, failure: Failure) -> None:
    """Stop a report without moving it, since its machine has no state for that."""
    if row.state in TRACE_WORKING:
        save(tx, row.id, **failure.columns(RESUME_ACTION))


def cancel(tx: sa.Connection, row: Row) -> None:
    move(tx, TRACE, own_report(tx, row).id, row.state, TraceState.CANCELED, reason="canceled")


def apply_request(tx: sa.Connection, row: Row, request: RetryRequest) -> None:
    bug = own_report(tx, row)
    if request.replan:
        raise Refused(f"{bug.id} is a report, which has no plan. Give a task's id.")
    if request.cause:
        decide(tx, stuck_bug(tx, bug.id), request)
    if request.note:
        save(tx, bug.id, notes=[*(bug.notes or ()), clean(request.note, "note")])


def retry(tx: sa.Connection, row: Row, request: RetryRequest) -> bool:
    bug = own_report(tx, row)
    if bug.state in TRACE_WORKING:
        save(tx, bug.id, reason=None, message=None)
    elif bug.state not in TRACE_ENDED and (request.is_decision or row.reason == "canceled"):
        reopen(tx, bug)
    return row.reason is not None


def own_report(tx: sa.Connection, row: Row) -> Bug:
    if (bug := Bug.load(tx, row.id)).item_id != bug.id:
        raise Refused(f"{bug.id} is part of {bug.item_id}. Give that id instead.")
    return bug
