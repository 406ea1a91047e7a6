"""The moves of a task, each in its caller's transaction."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org.records import Route, Task, clean
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import ACTIVE, FAILED_STATE, TASK, WORKING, TaskState
from pipelines.agent_org.tables import org_tasks
from pipelines.core.errors import INTERNAL_ERROR, RESUME_ACTION, RETRY_ACTION, Failure
from resources import clock
from resources.limits import holds
from resources.limits.holds import Hold
from resources.settings import load_settings
from resources.store.machines import move
from resources.store.tables import Row, leases

ROUNDS = 3
RETRIES = 2
# A task that is blocked for one of these continues by itself once the limit is lifted.
LIMIT_REASONS = (
    "budget_exceeded",
    "price_unknown",
    "platform_quota_exhausted",
    "usage_limit_wait_timeout",
)
# The pre-flight check's findings. A person's `resume` says that the goal is to fix them.
BROKEN_TESTS = ("tests_unloadable", "tests_hang")
DEPENDENCIES_CHANGED = "dependencies_changed"
ENVIRONMENT_FAULT = "environment_fault"
PLAN_REVIEW = "plan_review"
QUESTION = "question"
WEAK_EVIDENCE = "weak_evidence"
# A started task that no run has touched for this long gives up its slot.
_ABANDONED_AFTER = timedelta(seconds=60)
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


def admit(tx: sa.Connection, waiting: Sequence[str]) -> list[str]:
    """Return those of the waiting tasks that may run now, within `BACKLINE_MAX_GOALS`.

    A task keeps its slot from one stage to the next. Any other, new or resumed, needs a free one.
    """
    is_recent = leases.c.item_id == tasks.id, leases.c.expires_at > clock.now() - _ABANDONED_AFTER
    last_end = sa.select(sa.func.max(leases.c.ended_at)).where(*is_recent).scalar_subquery()
    is_claimed = tasks.claim_token.is_not(None)
    has_begun = tasks.state.in_(WORKING) & (tasks.state != TaskState.QUEUED)
    # A task that was resumed soon after it stopped looks like one between stages, but ran earlier.
    at_work = tx.scalars(
        sa.select(tasks.id)
        .where(tasks.state.in_(ACTIVE), sa.exists().where(*is_recent))
        .where(is_claimed | (has_begun & holds.is_free(tasks.id)))
        .order_by(is_claimed.desc(), last_end.desc(), tasks.id)
    )
    with_a_slot = list(dict.fromkeys([*at_work, *waiting]))[: load_settings().max_goals]
    return [task_id for task_id in with_a_slot if task_id in waiting]


def save(tx: sa.Connection, task_id: str, **values: Any) -> None:
    tx.execute(org_tasks.update().filter_by(id=task_id), {"updated_at": clock.now(), **values})


def decide(tx: sa.Connection, task_id: str, **decisions: Any) -> None:
    spec = Task.load(tx, task_id).request.model_dump(mode="json")
    save(tx, task_id, request=spec | {"decisions": spec["decisions"] | decisions})


def enter(tx: sa.Connection, task_id: str, old: TaskState, stage: TaskState, **values: Any) -> None:
    move(tx, TASK, task_id, old, stage, stage=stage, **_FRESH_ATTEMPT | values)


def return_to_stage(tx: sa.Connection, task: Task) -> None:
    """Bring a task that a run has claimed back to its stage: for a retry, or after a limit."""
    if task.state in FAILED_STATE.values() or task.reason in LIMIT_REASONS:
        move(tx, TASK, task.id, task.state, task.stage)


def fail_attempt(tx: sa.Connection, task: Task, failure: Failure) -> None:
    """Count a failed work graph, and block at the limit. The Validator has no failed state."""
    state, message = FAILED_STATE.get(task.stage, task.stage), failure.message
    if state != task.state:
        move(tx, TASK, task.id, task.state, state, reason=failure.reason, message=message)
    save(tx, task.id, graph_id=None, setback=message, retry_count=task.retry_count + 1)
    if task.retry_count >= RETRIES:
        if failure.reason == INTERNAL_ERROR:
            bugs.record_engine_bug(tx, "engine", message, task_id=task.id)
        message = f"The {_ROLES[task.stage]} failed {RETRIES + 1} times. The last time: {message}"
        block(tx, task.id, state, Failure("retries_exhausted", message))


def route(tx: sa.Connection, task: Task, way: Route, why: str) -> None:
    if task.loop_round >= task.rounds_allowed:
        message = f"Round {task.loop_round} failed validation too: {why}"
        return block(tx, task.id, task.state, Failure("loop_limit", message))
    routed, stage = _ROUTES[way]
    move(tx, TASK, task.id, TaskState.VALIDATING, routed, reason=way, message=why)
    return enter(tx, task.id, routed, stage, loop_round=task.loop_round + 1)


def validate_again(tx: sa.Connection, task_id: str, **values: Any) -> None:
    save(tx, task_id, **_FRESH_ATTEMPT, **values)


def block(tx: sa.Connection, task_id: str, state: str, failure: Failure) -> None:
    if state in WORKING:
        why = failure.columns(_NEXT_ACTIONS.get(failure.reason, RESUME_ACTION))
        move(tx, TASK, task_id, state, TaskState.BLOCKED, **why)


_NEXT_ACTIONS = {
    "loop_limit": "`backline resume {id} --note TEXT` grants one more round. Add --replan if the "
    "plan is at fault.",
    "retries_exhausted": "`backline resume {id} --note TEXT` tries again. Add --replan if the plan "
    "is at fault.",
    QUESTION: "Answer with `backline resume {id} --note TEXT`.",
    PLAN_REVIEW: "`backline resume {id}` approves it, and `backline resume {id} --replan --note "
    "TEXT` asks for another.",
    WEAK_EVIDENCE: "`backline resume {id}` merges it anyway, and `backline revise {id} TEXT` can "
    "ask for a test.",
    ENVIRONMENT_FAULT: "Fix that, then `backline resume {id}` runs the tests again.",
    "suite_hidden": "Give the task again with another --test, or `backline resume {id}` has the "
    "agents try to fix it.",
    "suite_too_slow": "Raise BACKLINE_TEST_SECONDS, then `backline resume {id}`.",
    "test_command_unusable": "Install what it needs and give the task again, or give it with "
    "--setup or another --test.",
    "variable_missing": "Set it there, then `backline resume {id}`. `backline up` needs a restart.",
    **dict.fromkeys(
        BROKEN_TESTS,
        "Give the task again with that fix. If this is what the goal is to fix, "
        "`backline resume {id}`.",
    ),
}


def block_for_limit(tx: sa.Connection, row: Row, hold: Hold) -> None:
    block(tx, row.id, row.state, Failure(hold.reason, hold.message, hold.next_action))


def hold(tx: sa.Connection, task_id: str) -> Hold | None:
    columns = tasks["state", "reason", "message", "next_action"]
    row = tx.execute(sa.select(*columns).filter_by(id=task_id)).one()
    needs_person = row.state == TaskState.BLOCKED and row.reason not in LIMIT_REASONS
    return Hold.of(row) if needs_person else None


def cancel(tx: sa.Connection, row: Row) -> None:
    canceled = Failure("canceled", "Its work so far is kept.", RETRY_ACTION)
    move(tx, TASK, row.id, row.state, TaskState.CANCELED, **canceled.columns())


def fail(tx: sa.Connection, row: Row, failure: Failure) -> None:
    block(tx, row.id, row.state, failure)
    if failure.reason == "worker_crashed":
        save(tx, row.id, **failure.columns())  # Also if it was blocked for a limit.
        bugs.record_engine_bug(tx, "engine", f"The worker of {row.id} kept dying.", task_id=row.id)


def add_note(tx: sa.Connection, task: Task, note: str, context: str = "") -> None:
    save(tx, task.id, notes=[*(task.notes or ()), context + clean(note, "note")])
