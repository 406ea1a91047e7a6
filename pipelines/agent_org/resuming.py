"""What a retry does to a blocked or canceled task, and what a person decides by it."""

import sqlalchemy as sa

from pipelines.agent_org import artifacts, lifecycle
from pipelines.agent_org.lifecycle import RETRIES, decide, save
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import GRAPH, TASK, TRACE_ENDED, GraphState, TaskState
from pipelines.agent_org.tables import baselines, work_graphs
from pipelines.agent_org.tables import bugs as bug_rows
from pipelines.core.kind import RetryRequest
from resources.errors import Refused
from resources.store.machines import move, move_where
from resources.store.tables import Row, events

_STOPPED = (TaskState.BLOCKED, TaskState.CANCELED)
# Only `resume` or `retry` gets past these: no button, backfill or second submission does.
DECISION_REASONS = (
    "loop_limit",
    "retries_exhausted",
    "inconclusive_root_cause",
    "classifier_blocked",
    "suite_hidden",
    lifecycle.DEPENDENCIES_CHANGED,
    lifecycle.ENVIRONMENT_FAULT,
    lifecycle.PLAN_REVIEW,
    lifecycle.QUESTION,
)


def apply_request(tx: sa.Connection, row: Row, request: RetryRequest) -> None:
    """Store the root cause that a person names, and their note. Refuse what would do nothing."""
    task, replans = Task.load(tx, row.id), _asks_for_replan(tx, row, request)
    revise = f'`backline revise {task.id} "TEXT"` changes the work.'
    if task.state == TaskState.DONE or task.merged:
        raise Refused(f"{task.id} is done, so no agent would act on that. {revise}")
    if row.reason == lifecycle.WEAK_EVIDENCE and not replans:
        raise Refused(f"Resuming {task.id} merges it, and no agent would act on that. {revise}")
    if replans and task.state not in _STOPPED:
        raise Refused(f"{task.id} is at work. Cancel it first, or give only a note.")
    if request.cause and not replans:
        bugs.decide(tx, bugs.stuck_bug(tx, task.id), request)
    if request.note:
        asked = f"{row.message}\nThe answer: " * (row.reason == lifecycle.QUESTION)
        lifecycle.add_note(tx, task, request.note, asked)
        if task.plan:  # The note may allow what a review rejected, so the Reviewer is asked again.
            save(tx, task.id, plan=task.plan.model_dump(mode="json", exclude={"vetoes"}))


def retry(tx: sa.Connection, row: Row, request: RetryRequest) -> bool:
    if row.state not in _STOPPED:
        return False
    task, stuck = Task.load(tx, row.id), bugs.stuck_bug(tx, row.id)
    out_of_rounds, out_of_retries = _is_out_of_rounds(tx, task), task.retry_count > RETRIES
    reason, message = _last_stop(tx, row)
    is_at_a_limit = out_of_rounds or out_of_retries or reason in DECISION_REASONS
    if (is_at_a_limit or stuck) and not request.is_decision:
        return False
    if reason == lifecycle.ENVIRONMENT_FAULT:
        _forget_test_runs(tx, task)
    if _asks_for_replan(tx, row, request) and task.plan:
        _replan(tx, task, message)
        return True
    if request.is_decision:
        _accept(tx, task, row.reason)
    if out_of_rounds:
        save(tx, task.id, rounds_allowed=task.loop_round + 1)
    if out_of_retries:
        save(tx, task.id, retry_count=0)
    move(tx, TASK, task.id, task.state, task.stage)
    if stuck:
        bugs.reopen(tx, stuck)
    return True


def _accept(tx: sa.Connection, task: Task, reason: str | None) -> None:
    """Store what a person accepts by resuming. After a cancel, they are asked again."""
    if reason in lifecycle.BROKEN_TESTS:
        decide(tx, task.id, fixes_tests=True)
    elif reason == lifecycle.DEPENDENCIES_CHANGED:
        merged = tx.scalar(sa.select(work_graphs.c.merged).filter_by(id=task.graph_id))
        decide(tx, task.id, accepted_commit=merged["commit"])
    elif reason == lifecycle.PLAN_REVIEW:
        decide(tx, task.id, approved_plan=task.planned.id)
    elif reason == lifecycle.WEAK_EVIDENCE and task.evidence:
        decide(tx, task.id, accepted_weak_change=task.evidence.change_id)


def _asks_for_replan(tx: sa.Connection, row: Row, request: RetryRequest) -> bool:
    """True for `--replan`, and for blaming the plan when no vote is waiting for a cause."""
    return request.replan or (request.cause == "planning" and not bugs.stuck_bug(tx, row.id))


def _replan(tx: sa.Connection, task: Task, why: str | None) -> None:
    """Send a task back to the Planner. It uses up none of the task's rounds."""
    artifacts.remove_pull_request(tx, task)
    failure = Bug.find(tx, bug_rows.c.id == bugs.failure_id(task.graph_id or ""))
    if failure:
        save(tx, task.id, rounds_allowed=task.rounds_allowed + 1)
    if failure and failure[0].state not in TRACE_ENDED:  # It is traced first, with no vote.
        bugs.blame_the_plan(tx, failure[0].id, "A person asked for a new plan.")
        if stuck := bugs.stuck_bug(tx, task.id):
            bugs.reopen(tx, stuck)
        return move(tx, TASK, task.id, task.state, task.stage)
    _abandon_graph(tx, task, "A person asked for a new plan.")
    setback = f"The person asked for a new plan. The task had stopped here: {why or task.stage}"
    values = {"loop_round": task.loop_round + bool(failure), "setback": setback}
    return lifecycle.enter(tx, task.id, task.state, TaskState.PLANNING, **values)


def _forget_test_runs(tx: sa.Connection, task: Task) -> None:
    """Discard what was run in the faulty environment, so that it is run again."""
    tx.execute(baselines.delete().filter_by(task_id=task.id))
    save(tx, task.id, is_set_up=False)
    if task.stage == TaskState.VALIDATING:
        _abandon_graph(tx, task, "The environment was at fault.")
        lifecycle.validate_again(tx, task.id)


def _abandon_graph(tx: sa.Connection, task: Task, message: str) -> None:
    unfinished = [old for old, new in GRAPH.edges if new == GraphState.FAILED]
    its_row = work_graphs.c.id == task.graph_id
    move_where(tx, GRAPH, its_row, unfinished, GraphState.FAILED, message=message)


def _last_stop(tx: sa.Connection, row: Row) -> tuple[str | None, str | None]:
    """Return why the task stopped, looking past a cancel, which overwrites `reason`."""
    if row.state == TaskState.BLOCKED:
        return row.reason, row.message
    moves = sa.select(events.c.reason).filter_by(item_id=row.id, machine=TASK.name)
    before_cancel = moves.where(events.c.to_state != TaskState.CANCELED)
    return tx.scalar(before_cancel.order_by(events.c.id.desc()).limit(1)), None


def _is_out_of_rounds(tx: sa.Connection, task: Task) -> bool:
    """True if the last allowed round has failed.

    Reads the bug record, because a cancel overwrites `reason`.
    """
    if task.graph_id is None or task.loop_round < task.rounds_allowed:
        return False
    return bugs.is_routed(tx, bugs.failure_id(task.graph_id))
