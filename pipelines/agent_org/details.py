"""The `--json` fields of tasks and bugs."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org import artifacts
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.states import TRACE_ENDED, TraceState
from pipelines.agent_org.tables import bugs, org_tasks, skills, work_graphs
from pipelines.agent_org.work_graph.records import WorkGraph


def of_task(tx: sa.Connection, task_id: str) -> Mapping[str, Any]:
    task = Task.load(tx, task_id)
    graphs = sa.select(work_graphs.c.id).filter_by(task_id=task_id).order_by(work_graphs.c.number)
    verdict = task.verdict
    return {
        **task.request.model_dump(mode="json", exclude={"project", "confined"}),
        "sandbox": task.request.confined,
        **task.model_dump(mode="json", include={"stage", "loop_round", "rounds_allowed"}),
        **task.model_dump(mode="json", include={"retry_count", "base_commit", "merged", "bug_id"}),
        "branch": task.branch if task.head_commit else None,
        "commit": task.head_commit,
        "notes": list(task.notes or ()),
        "documents": [
            {"name": row.name, "version": row.version, "round": row.loop_round, "text": row.text}
            for row in artifacts.versions(tx, task_id)
        ],
        "verdict": verdict
        and {
            **verdict.model_dump(mode="json", exclude={"runs"}),
            "passed": not verdict.faults,
            "runs": [{"command": run.command, "summary": run.summary} for run in verdict.runs],
        },
        "graphs": [_graph(WorkGraph.load(tx, each)) for each in tx.scalars(graphs).all()],
        "bugs": [
            {"id": bug.id, "state": bug.state, **_bug(tx, bug)}
            for bug in Bug.find(tx, bugs.c.task_id == task_id)
        ],
    }


def of_bug(tx: sa.Connection, bug_id: str) -> Mapping[str, Any]:
    return _bug(tx, Bug.load(tx, bug_id))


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
