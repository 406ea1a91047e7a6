"""The Dagster assets of tasks, one for each stage, and of the bugs that people report."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dagster as dg

from pipelines.agent_org import commands, conclusion, ops
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.kind import BUGS, JOBS, TASKS
from pipelines.agent_org.request import BugRequest, TaskRequest
from pipelines.agent_org.roles.coder import Coder
from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.roles.planner import Planner
from pipelines.agent_org.roles.validator import Validator
from pipelines.agent_org.root_cause.tracer import Tracer
from pipelines.agent_org.states import GraphState, TaskState
from pipelines.agent_org.work_graph.records import Stage
from pipelines.agent_org.work_graph.runner import GraphRunner
from pipelines.core.dagster.jobs import command_job
from pipelines.core.dagster.ops import item_job, partitions_of
from pipelines.core.run_lease import RunLease

GROUP = "tasks"
tasks = partitions_of(TASKS)
reports = partitions_of(BUGS)
_SHOWN = {
    TaskState.PLANNING: ("brd", "prd", "sdd", "benchmark"),
    TaskState.CODING: ("diff",),
    TaskState.VALIDATING: ("tests",),
}
_NEXT_ASSET = {TaskState.PLANNING: "task_change", TaskState.CODING: "task_verdict"}
_CHARACTERS_SHOWN = 20_000


def _work_graph(
    role: str,
    stage: Callable[[TaskContext], Stage],
    *,
    ends: TaskState | None = None,
    after: Any = None,
) -> Any:
    """Plan, fan out, merge and verify. `ends` says that nothing follows in that stage."""

    def runner(ctx: TaskContext) -> GraphRunner:
        return GraphRunner(ctx, stage(ctx))

    plan = ops.fan_out(
        f"{role}_plan_graph",
        "Plans the work graph, passes it through the gate, and fans out what can run.",
        lambda ctx: runner(ctx).plan(),
        first=after is None,
    )
    work = ops.branch(f"{role}_work", "Does one branch.", lambda ctx, name: runner(ctx).work(name))
    merge = ops.step(
        f"{role}_merge", "Merges by code, or by an adjudicator.", lambda ctx: runner(ctx).merge()
    )
    verifying = (
        f"{role}_verify",
        "Checks the result, and sends the affected branches back if it has gaps.",
        lambda ctx: runner(ctx).verify(),
    )
    if ends:
        verify = ops.last_step(*verifying, partial(_made, ends), _NEXT_ASSET[ends])
    else:
        verify = ops.step(*verifying)
    branches = plan() if after is None else plan(after)
    return verify(merge(branches.map(work).collect()))


def _tracer(ctx: TaskContext) -> Tracer | None:
    lease = ctx.lease
    bug_id = lease.item_id if lease.item.kind is BUGS else conclusion.current_bug(ctx)
    return Tracer(ctx, bug_id) if bug_id else None


def _views(ctx: TaskContext) -> list[str]:
    return tracer.trace() if (tracer := _tracer(ctx)) else []


def _judge(ctx: TaskContext, view: str) -> None:
    if tracer := _tracer(ctx):
        tracer.judge(view)


def _record(ctx: TaskContext) -> None:
    if tracer := _tracer(ctx):
        tracer.record()


def _votes(name: str, after: Any = None) -> Any:
    about = "Traces a fault from its test to its requirement, and fans out the three views."
    trace = ops.fan_out(f"{name}_trace_lineage", about, _views, first=after is None)
    judge = ops.branch(f"{name}_judge", "One view votes on the root cause.", _judge)
    return (trace() if after is None else trace(after)).map(judge).collect()


_RECORDS = "Counts the votes, records the bug, and revises a skill that was at fault."


def _made(stage: TaskState, lease: RunLease) -> dict[str, Any] | None:
    status, task = lease.describe()
    graphs = [graph for graph in task["graphs"] if graph["stage"] == stage]
    if not graphs or graphs[-1]["state"] != GraphState.DONE:
        return None
    latest = {each["name"]: each["text"] for each in task["documents"]}
    facts = {"title": status.title, "state": status.state, "round": graphs[-1]["loop_round"]}
    # In a code block, so that an agent's text stays text.
    texts = {n: dg.MetadataValue.md(fenced(latest[n][:_CHARACTERS_SHOWN])) for n in _SHOWN[stage]}
    return {**facts, "branch": task["branch"], **texts}


def _recorded(lease: RunLease) -> dict[str, Any] | None:
    status, bug = lease.describe()
    facts = {name: bug[name] for name in ("task_id", "category", "detail", "route")}
    return {"title": status.title, **facts} if bug["route"] else None


def _after(name: str) -> dict[str, dg.AssetIn]:
    return {"before": dg.AssetIn(name, dagster_type=dg.Nothing)}


@dg.graph_asset(group_name=GROUP, partitions_def=tasks)
def task_plan() -> Any:
    """The Planner's BRD, PRD, SDD and Benchmark, checked for consistency and coverage."""
    return _work_graph("planner", Planner, ends=TaskState.PLANNING)


@dg.graph_asset(group_name=GROUP, partitions_def=tasks, ins=_after("task_plan"))
def task_change(before: Any) -> Any:
    """The Coder's commit, which has passed its own tests."""
    return _work_graph("coder", Coder, ends=TaskState.CODING, after=before)


@dg.graph_asset(group_name=GROUP, partitions_def=tasks, ins=_after("task_change"))
def task_verdict(before: Any) -> Any:
    """The tests as the Validator ran them on a clean checkout, and the cause if they failed."""
    verified = _work_graph("validator", Validator, after=before)
    recorded = ops.step("validator_record_bug", _RECORDS, _record)(_votes("validator", verified))
    about = "Begins the next round, or ends the task, with its merge if one was asked for."
    made = partial(_made, TaskState.VALIDATING)
    return ops.last_step("validator_conclude", about, conclusion.conclude, made)(recorded)


@dg.graph_asset(group_name=GROUP, partitions_def=reports)
def bug_record() -> Any:
    """A person's report, filled in with its lineage, cause and route."""
    return ops.last_step("report_record_bug", _RECORDS, _record, _recorded)(_votes("report"))


submit_task = command_job("submit_task", "Queues a coding task.", TaskRequest, commands.submit)
report_bug = command_job(
    "report_bug", "Reports a bug in a task's work.", BugRequest, commands.report_bug
)
defs = dg.Definitions(
    assets=[task_plan, task_change, task_verdict, bug_record],
    jobs=[
        item_job(TASKS, [task_plan], "Plans a task. Add one with submit_task."),
        item_job(TASKS, [task_change], "Codes a task that is planned.", JOBS[TaskState.CODING]),
        item_job(
            TASKS, [task_verdict], "Validates a task that is coded.", JOBS[TaskState.VALIDATING]
        ),
        item_job(BUGS, [bug_record], "Traces a report. Add one with report_bug."),
        submit_task,
        report_bug,
    ],
)
