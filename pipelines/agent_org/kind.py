"""The task kind and the bug kind, with their `--json` fields."""

from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org import activity, artifacts, deletion, lifecycle, resuming, states, summary
from pipelines.agent_org.lifecycle import tasks
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TRACE, TRACE_ENDED, GraphState, TaskState, TraceState
from pipelines.agent_org.tables import bugs as bug_rows
from pipelines.agent_org.tables import org_tasks, skills, work_graphs
from pipelines.agent_org.work_graph.records import WorkGraph
from pipelines.core.kind import Belongings, Item, Kind, Lifecycle, Progress, Runs
from resources.home import Home
from resources.store.tables import Row
from resources.translation import ENGLISH, N_, _, using_language

JOBS = {
    TaskState.PLANNING: "plan_task",
    TaskState.CODING: "code_task",
    TaskState.VALIDATING: "validate_task",
}
graphs = work_graphs.c
_INTERNAL = {"project", "confined", "origins", "untrusted", "decisions"}


def _task_details(tx: sa.Connection, task_id: str) -> Mapping[str, Any]:
    task = Task.load(tx, task_id)
    graphs = sa.select(work_graphs.c.id).filter_by(task_id=task_id).order_by(work_graphs.c.number)
    verdict = task.verdict
    said = activity.last_words(tx, task_id) if task.state == TaskState.BLOCKED else None
    with using_language(ENGLISH):  # These fields are also read by programs.
        sections = summary.sections(task)
    return {
        **task.request.model_dump(mode="json", exclude=_INTERNAL),
        "sandbox": task.request.confined,
        **task.model_dump(mode="json", include={"stage", "loop_round", "rounds_allowed"}),
        **task.model_dump(mode="json", include={"retry_count", "base_commit", "merged", "bug_id"}),
        "branch": task.branch if task.head_commit else None,
        "commit": task.head_commit,
        "notes": list(task.notes or ()),
        "revisions": [each.text for each in task.revisions],
        "summary": sections,
        "last_words": said and {"agent": said.agent, "text": said.text},
        "documents": [
            {"name": row.name, "version": row.version, "round": row.loop_round, "text": row.text}
            for row in artifacts.versions(tx, task_id)
        ],
        "verdict": verdict
        and {
            **verdict.model_dump(mode="json", exclude={"runs", "changes"}),
            "passed": not verdict.faults,
            "runs": [{"command": run.command, "summary": run.summary} for run in verdict.runs],
        },
        "graphs": [_graph(WorkGraph.load(tx, each)) for each in tx.scalars(graphs).all()],
        "bugs": [
            {"id": bug.id, "state": bug.state, **_bug(tx, bug)}
            for bug in Bug.find(tx, bug_rows.c.task_id == task_id)
        ],
    }


def _bug(tx: sa.Connection, bug: Bug) -> dict[str, Any]:
    fields = {"source", "task_id", "text", "category", "role", "detail", "route", "signals"}
    fixes = sa.select(org_tasks.c.id).filter_by(bug_id=bug.id).order_by(org_tasks.c.created_at)
    is_new = bug.state in (TraceState.REPORTED, TraceState.TEST_FAILED)
    return {
        **bug.model_dump(mode="json", include=fields),
        "status": "open" if is_new else "routed" if bug.state in TRACE_ENDED else "triaging",
        "lineage": [link.model_dump(mode="json") for link in bug.lineage or ()],
        "views": [vote.model_dump() for vote in bug.votes or ()],
        "skill_version": tx.scalar(sa.select(skills.c.version).filter_by(bug_id=bug.id)),
        "fix_tasks": list(tx.scalars(fixes)),
    }


def _graph(graph: WorkGraph) -> dict[str, Any]:
    nodes = []
    for node in graph.manifest.nodes if graph.manifest else ():
        shown = node.model_dump(mode="json")
        if branch := graph.branches.get(node.name):
            state = "pending" if branch.is_open else "failed" if branch.failure else "done"
            shown |= {"state": state, "message": branch.failure, "reruns": len(branch.gaps or ())}
        nodes.append(shown)
    fields = {"number", "stage", "loop_round", "state", "message", "reflections"}
    return {**graph.model_dump(mode="json", include=fields), "nodes": nodes}


def _progress(tx: sa.Connection, task_ids: Collection[str]) -> Progress | None:
    current = sa.select(graphs.stage, graphs.state, graphs.loop_round).where(
        graphs.id == tasks.graph_id, tasks.id.in_(task_ids)
    )
    if (graph := tx.execute(current).first()) is None:
        return None
    share = list(JOBS).index(graph.stage) / len(JOBS)
    return Progress(
        share, _("round {n}, work graph {state}", n=graph.loop_round, state=_(graph.state))
    )


def _stage_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = graphs.created_at.label("started_at"), graphs.updated_at.label("ended_at")
    done = sa.select(graphs.stage.label("step"), *times).where(graphs.state == GraphState.DONE)
    return done.where(graphs.created_at >= since)


def _trace_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    times = bug_rows.c.created_at.label("started_at"), bug_rows.c.updated_at.label("ended_at")
    traced = sa.select(sa.literal(TRACE.name).label("step"), *times)
    has_ended = bug_rows.c.lineage.is_not(None), bug_rows.c.state.in_(TRACE_ENDED)
    return traced.where(*has_ended, bug_rows.c.created_at >= since)


def _task_texts(row: Row) -> list[str]:
    revisions = (each["text"] for each in row.revisions or ())
    return [row.request["goal"], Path(row.request["repo"]).name, *revisions]


def _delete_task(tx: sa.Connection, _home: Home, row: Row) -> Belongings:
    task = Task.load(tx, row.id)
    reports = [Item(BUGS, bug_id) for bug_id in deletion.delete_task(tx, task)]
    return Belongings(items=reports, repository=task.request.repo)


def _delete_bug(tx: sa.Connection, _home: Home, row: Row) -> Belongings:
    deletion.delete_bug(tx, row)
    return Belongings()


TASKS = Kind(
    name="task",
    work_repository=lambda row: Path(row.request["repo"]),
    machine=states.TASK,
    step_machines=(states.GRAPH,),
    active=frozenset(states.ACTIVE),
    exit_codes={TaskState.DONE: 0, TaskState.BLOCKED: 3, TaskState.CANCELED: 130},
    # No `recover`: nothing is marked as in progress, and a branch is open until it is saved.
    lifecycle=Lifecycle(
        ready=lifecycle.ready,
        retry=resuming.retry,
        cancel=lifecycle.cancel,
        fail=lifecycle.fail,
        details=_task_details,
        hold=lifecycle.hold,
        block=lifecycle.block_for_limit,
        add_note=resuming.apply_request,
        delete=_delete_task,
        admit=lifecycle.admit,
        progress=_progress,
        step_times=_stage_times,
    ),
    runs=Runs(
        job=JOBS[TaskState.PLANNING],
        next_job=sa.case(JOBS, value=tasks.stage, else_=JOBS[TaskState.PLANNING]),
        slots="max_goals",
        continue_after_failure=True,
    ),
    needs_linux=N_("Coding tasks"),
    texts=_task_texts,
    deletion_note="A task's worktrees and bug reports go with it. Its branches stay.",
)

BUGS = Kind(
    name="bug",
    machine=TRACE,
    active=frozenset(states.TRACE_WORKING),
    exit_codes={
        **dict.fromkeys(TRACE_ENDED, 0),
        **dict.fromkeys((TraceState.INCONCLUSIVE, TraceState.TRACING_FAILED), 3),
        TraceState.CANCELED: 130,
    },
    listed=bugs.is_an_item,
    lifecycle=Lifecycle(
        ready=bugs.ready,
        retry=bugs.retry,
        cancel=bugs.cancel,
        fail=bugs.fail,
        details=lambda tx, bug_id: _bug(tx, Bug.load(tx, bug_id)),
        hold=bugs.hold,
        add_note=bugs.apply_request,
        delete=_delete_bug,
        step_times=_trace_times,
    ),
    runs=Runs(job="trace_bug", slots=2),
    needs_linux=N_("Coding tasks"),
    texts=lambda row: [row.text],
)
KINDS = [TASKS, BUGS]
