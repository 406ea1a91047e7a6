"""Every move of a task, each in its caller's transaction."""

import re
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org.records import Route, Task
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import FAILED_STATE, TASK, WORKING, TaskState
from pipelines.agent_org.tables import org_tasks
from pipelines.agent_org.typed_text import clean
from pipelines.core.kind import RetryRequest
from resources import clock
from resources.limits import holds
from resources.limits.holds import Hold
from resources.settings import load_settings
from resources.store.machines import move
from resources.store.tables import Row, leases

ROUNDS = 3
RETRIES = 2
# A task that is blocked for one of these goes on by itself once the limit is lifted.
LIMIT_REASONS = (
    "budget_exceeded",
    "price_unknown",
    "platform_quota_exhausted",
    "usage_limit_wait_timeout",
)
# Only `resume` goes past these. Giving the same goal again does not pay for more tries.
DECISION_REASONS = (
    "loop_limit",
    "retries_exhausted",
    "inconclusive_root_cause",
    "classifier_blocked",
    "suite_hidden",
)
# A started task that no run has touched for this long is nobody's goal, and gives up its place.
_FORSAKEN = timedelta(seconds=60)
_ROUTES = {
    "fast_lane": (TaskState.FAST_LANE, TaskState.CODING),
    "full_replan": (TaskState.FULL_REPLAN, TaskState.PLANNING),
}
_ROLES = {
    TaskState.PLANNING: "Planner",
    TaskState.CODING: "Coder",
    TaskState.VALIDATING: "Validator",
}
_FRESH_ATTEMPT: dict[str, Any] = {"graph_id": None, "retry_count": 0, "setback": None, "crashes": 0}

tasks = org_tasks.c


def ready() -> sa.ColumnElement[bool]:
    at_a_limit = sa.and_(tasks.state == TaskState.BLOCKED, tasks.reason.in_(LIMIT_REASONS))
    return tasks.state.in_(WORKING) | at_a_limit


def free_slots(tx: sa.Connection) -> int:
    """How many more goals may start. One that is blocked or waits for a quota takes no place."""
    lately = clock.now() - _FORSAKEN
    touched = sa.exists().where(leases.c.item_id == tasks.id, leases.c.expires_at > lately)
    begun = (tasks.state != TaskState.QUEUED) | tasks.claim_token.is_not(None)
    at_work = sa.select(sa.func.count()).where(
        tasks.state.in_(WORKING), begun, touched, holds.is_free(tasks.id)
    )
    return load_settings().max_goals - tx.execute(at_work).scalar_one()


def save(tx: sa.Connection, task_id: str, **values: Any) -> None:
    tx.execute(org_tasks.update().filter_by(id=task_id), {"updated_at": clock.now(), **values})


def enter(tx: sa.Connection, task_id: str, old: TaskState, stage: TaskState, **values: Any) -> None:
    move(tx, TASK, task_id, old, stage, stage=stage, **_FRESH_ATTEMPT, **values)


def carry_on(tx: sa.Connection, task: Task) -> None:
    """Bring a task that a run has claimed back to its stage: for a retry, or after a limit."""
    if task.state in FAILED_STATE.values() or task.reason in LIMIT_REASONS:
        move(tx, TASK, task.id, task.state, task.stage)


def fail_attempt(tx: sa.Connection, task: Task, reason: str, message: str) -> None:
    """The stage's work graph has failed. The Validator has no state for that, and stays."""
    state = FAILED_STATE.get(task.stage, task.stage)
    if state != task.state:
        move(tx, TASK, task.id, task.state, state, reason=reason, message=message)
    save(tx, task.id, graph_id=None, setback=message, retry_count=task.retry_count + 1)
    if task.retry_count >= RETRIES:
        if reason == "internal_error":
            bugs.record_engine_bug(tx, "engine", message, task_id=task.id)
        said = f"The {_ROLES[task.stage]} failed {RETRIES + 1} times. The last time: {message}"
        block(tx, task.id, state, "retries_exhausted", said)


def route(tx: sa.Connection, task: Task, way: Route, why: str) -> None:
    if task.loop_round >= task.rounds_allowed:
        said = f"Round {task.loop_round} failed validation too: {why}"
        return block(tx, task.id, task.state, "loop_limit", said)
    routed, stage = _ROUTES[way]
    move(tx, TASK, task.id, TaskState.VALIDATING, routed, reason=way, message=why)
    return enter(tx, task.id, routed, stage, loop_round=task.loop_round + 1)


def validate_again(tx: sa.Connection, task_id: str, **values: Any) -> None:
    save(tx, task_id, **_FRESH_ATTEMPT, **values)


def block(tx: sa.Connection, task_id: str, state: str, reason: str, message: str) -> None:
    if state not in WORKING:
        return
    if not re.search(f"`backline (resume|retry|cancel) {task_id}", message):
        advice = _ADVICE.get(reason, "`backline resume {id}` goes on from here.")
        gap = "\n" if "\n" in message.strip() else " "  # Not on the end of a command's output.
        message = f"{message.strip()}{gap}{advice.format(id=task_id)}"
    move(tx, TASK, task_id, state, TaskState.BLOCKED, reason=reason, message=message)


_ADVICE = {
    "loop_limit": "`backline resume {id} --note TEXT` grants one more round.",
    "retries_exhausted": "`backline resume {id} --note TEXT` tries again.",
    "suite_hidden": "Give the task again with another --test, or `backline resume {id}` has the "
    "agents try to mend it.",
    "suite_too_slow": "Raise BACKLINE_TEST_SECONDS, then `backline resume {id}`.",
    "test_command_unusable": "Install what it needs and give the task again, or give it with "
    "--setup or another --test.",
}


def follow_hold(tx: sa.Connection, row: Row, hold: Hold) -> None:
    block(tx, row.id, row.state, hold.reason, hold.message)


def hold(tx: sa.Connection, task_id: str) -> Hold | None:
    row = tx.execute(sa.select(*tasks["state", "reason", "message"]).filter_by(id=task_id)).one()
    waits = row.state == TaskState.BLOCKED and row.reason not in LIMIT_REASONS
    return Hold(row.reason, row.message) if waits else None


def cancel(tx: sa.Connection, row: Row) -> None:
    message = f"Its work so far is kept. `backline retry {row.id}` goes on."
    move(tx, TASK, row.id, row.state, TaskState.CANCELED, reason="canceled", message=message)


def fail(tx: sa.Connection, row: Row, reason: str, message: str) -> None:
    if row.state == TaskState.BLOCKED:
        save(tx, row.id, reason=reason, message=message)
    block(tx, row.id, row.state, reason, message)
    bugs.record_engine_bug(tx, "engine", f"The worker of {row.id} kept dying.", task_id=row.id)


def hear(tx: sa.Connection, row: Row, word: RetryRequest) -> None:
    task = Task.load(tx, row.id)
    bug = bugs.stuck_bug(tx, task.id)
    if word.cause:
        bugs.decide(tx, bug, word)
    if word.note:
        add_note(tx, task, word.note)


def add_note(tx: sa.Connection, task: Task, note: str) -> None:
    save(tx, task.id, notes=[*(task.notes or ()), clean(note, "note")])


def retry(tx: sa.Connection, row: Row, _even_if_done: bool) -> bool:
    if row.state not in (TaskState.BLOCKED, TaskState.CANCELED):
        return False
    task = Task.load(tx, row.id)
    if _is_out_of_rounds(tx, task):
        save(tx, task.id, rounds_allowed=task.loop_round + 1)
    if task.retry_count > RETRIES:
        save(tx, task.id, retry_count=0)
    move(tx, TASK, task.id, task.state, task.stage)
    if bug := bugs.stuck_bug(tx, task.id):
        bugs.reopen(tx, bug)
    return True


def _is_out_of_rounds(tx: sa.Connection, task: Task) -> bool:
    """Not told by the reason, which a cancel replaces."""
    if task.graph_id is None or task.loop_round < task.rounds_allowed:
        return False
    return bugs.is_routed(tx, bugs.failure_id(task.graph_id))
