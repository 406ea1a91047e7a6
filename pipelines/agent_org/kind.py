"""The task kind and the bug kind."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from pipelines.agent_org import details, lifecycle
from pipelines.agent_org.lifecycle import tasks
from pipelines.agent_org.root_cause import reports
from pipelines.agent_org.states import (
    GRAPH,
    TASK,
    TRACE,
    TRACE_ENDED,
    TRACE_WORKING,
    WORKING,
    GraphState,
    TaskState,
    TraceState,
)
from pipelines.agent_org.tables import bugs, work_graphs
from pipelines.core.kind import Kind, Lifecycle, Progress, Runs

JOBS = {
    TaskState.PLANNING: "plan_task",
    TaskState.CODING: "code_task",
    TaskState.VALIDATING: "validate_task",
}
graphs = work_graphs.c


def _progress(tx: sa.Connection, task_ids: Collection[str]) -> Progress | None:
    current = sa.select(graphs.stage, graphs.state, graphs.loop_round).where(
        graphs.id == tasks.graph_id, tasks.id.in_(task_ids)
    )
    if (graph := tx.execute(current).first()) is None:
        return None
    share = list(JOBS).index(graph.stage) / len(JOBS)
    return Progress(share, f"round {graph.loop_round}, work graph {graph.state}")


def _stage_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = graphs.created_at.label("started_at"), graphs.updated_at.label("ended_at")
    done = sa.select(graphs.stage.label("step"), *times).where(graphs.state == GraphState.DONE)
    return done.where(graphs.created_at >= since)


def _trace_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = bugs.c.created_at.label("started_at"), bugs.c.updated_at.label("ended_at")
    traced = sa.select(sa.literal(TRACE.name).label("step"), *times)
    return traced.where(
        bugs.c.lineage.is_not(None), bugs.c.state.in_(TRACE_ENDED), bugs.c.created_at >= since
    )


TASKS = Kind(
    name="task",
    machine=TASK,
    step_machines=(GRAPH,),
    active=frozenset((*WORKING, TaskState.BLOCKED)),
    exit_codes={TaskState.DONE: 0, TaskState.BLOCKED: 3, TaskState.CANCELED: 130},
    # No `recover`: nothing is marked as in progress, and a branch is open until it is saved.
    lifecycle=Lifecycle(
        ready=lifecycle.ready,
        retry=lifecycle.retry,
        cancel=lifecycle.cancel,
        fail=lifecycle.fail,
        details=details.of_task,
        hold=lifecycle.hold,
        block=lifecycle.block_for_limit,
        add_note=lifecycle.apply_request,
        free_slots=lifecycle.free_slots,
        progress=_progress,
        step_times=_stage_times,
    ),
    runs=Runs(
        job=JOBS[TaskState.PLANNING],
        next_job=sa.case(JOBS, value=tasks.stage, else_=JOBS[TaskState.PLANNING]),
        partitions="tasks",
        slots="max_goals",
        continue_after_failure=True,
    ),
)

BUGS = Kind(
    name="bug",
    machine=TRACE,
    active=frozenset(TRACE_WORKING),
    exit_codes={
        **dict.fromkeys(TRACE_ENDED, 0),
        **dict.fromkeys((TraceState.INCONCLUSIVE, TraceState.TRACING_FAILED), 3),
        TraceState.CANCELED: 130,
    },
    listed=reports.is_an_item,
    lifecycle=Lifecycle(
        ready=reports.ready,
        retry=reports.retry,
        cancel=reports.cancel,
        fail=reports.fail,
        details=details.of_bug,
        hold=reports.hold,
        add_note=reports.apply_request,
        step_times=_trace_times,
    ),
    runs=Runs(job="trace_bug", partitions="bugs", slots=2),
)
KINDS = [TASKS, BUGS]
