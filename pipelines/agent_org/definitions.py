"""The Dagster ops and assets of tasks, one asset for each stage, and of reported bugs."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import dagster as dg

from pipelines.agent_org import activity, commands, conclusion, delivery
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.kind import BUGS, JOBS, TASKS
from pipelines.agent_org.records import Bug
from pipelines.agent_org.request import BugRequest, TaskRequest
from pipelines.agent_org.roles import reviewer
from pipelines.agent_org.roles.coder import Coder
from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.roles.planner import Planner
from pipelines.agent_org.roles.validator import Validator
from pipelines.agent_org.root_cause.tracer import Tracer
from pipelines.agent_org.states import GraphState, TaskState
from pipelines.agent_org.steps import TaskStepRecord
from pipelines.agent_org.work_graph.records import Stage
from pipelines.agent_org.work_graph.runner import GraphRunner
from pipelines.core.dagster import metadata, ops
from pipelines.core.dagster.jobs import ItemRequest, command_job, item_named
from pipelines.core.dagster.ops import AFTER, MAYBE, item_checks, item_job, partitions_of
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.request import field
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import run_step
from resources.home import Home
from resources.llm.resource import ModelResource

Context = dg.OpExecutionContext
GROUP = "tasks"
tasks = partitions_of(TASKS)
reports = partitions_of(BUGS)
_SHOWN = {
    TaskState.PLANNING: ("brd", "prd", "sdd", "benchmark"),
    TaskState.CODING: ("diff",),
    TaskState.VALIDATING: ("tests",),
}
_NEXT_ASSET = {TaskState.PLANNING: "task_change", TaskState.CODING: "task_verdict"}
_CHECK = "verdict_passed"
_EVIDENCE_CHECK = "evidence_sufficient"
_CHECKS = {
    _CHECK: "The last validation found no fault.",
    _EVIDENCE_CHECK: "A test went from failing to passing, if the goal changes behaviour.",
}
_CHARACTERS_SHOWN = 20_000


def fan_out(
    name: str, about: str, keys: Callable[[TaskContext], list[str]], *, first: bool = False
) -> dg.OpDefinition:
    ins = None if first else AFTER

    @dg.op(name=name, description=about, ins=ins, out=dg.DynamicOut(dg.Nothing))
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx, found = _task_context(context, home, model), []
        ops.execute(
            context, ctx.lease, _as_step(context, name, ctx, lambda: found.extend(keys(ctx)))
        )
        for key in found:
            yield dg.DynamicOutput(None, mapping_key=key)

    return op


def branch(name: str, about: str, work: Callable[[TaskContext, str], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=dg.Out(dg.Nothing))
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _task_context(context, home, model)
        try:
            key = context.get_mapping_key() or ""
            do_branch = _as_step(context, f"{name}/{key}", ctx, partial(work, ctx, key))
            ops.execute_parallel(context, ctx.lease, do_branch)
        except dg.Failure:
            yield dg.Output(None)  # The branch shows red, and the merge decides what that means.
            raise
        yield dg.Output(None)

    return op


def step(name: str, about: str, work: Callable[[TaskContext], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _task_context(context, home, model)
        if ops.execute(context, ctx.lease, _as_step(context, name, ctx, partial(work, ctx))):
            yield dg.Output(None)

    return op


def last_step(
    name: str,
    about: str,
    work: Callable[[TaskContext], None],
    result: Callable[[RunLease], dict[str, Any] | None],
    feeds: str | None = None,
) -> dg.OpDefinition:
    """Define an asset's last op. `result` gives its metadata, or None if it was not made.

    `feeds` is the next stage's asset, which needs the lease if it is in the same run.
    """

    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _task_context(context, home, model)
        facts = cache(partial(result, ctx.lease))

        def is_last() -> bool:
            is_followed = facts() and feeds and context.job_def.graph.has_node_named(feeds)
            return not (ctx.lease.control.managed or is_followed)

        do_step = _as_step(context, name, ctx, partial(work, ctx))
        if ops.execute(context, ctx.lease, do_step, is_last=is_last) and facts():
            yield dg.Output(None, metadata=facts())

    return op


def _as_step(
    context: Context, name: str, ctx: TaskContext, work: Callable[[], None]
) -> Callable[[], None]:
    def logged(_step: object) -> None:
        with activity.echoed_to(context.log.info):
            work()

    return partial(run_step, ctx.lease, TaskStepRecord(f"{ctx.lease.item_id}#{name}"), logged)


def _task_context(context: Context, home: HomeResource, model: ModelResource) -> TaskContext:
    key = context.partition_key
    item = Item(BUGS if key.startswith(BUGS.name) else TASKS, key)

    def begin(lease: RunLease) -> TaskContext:
        with lease.home.store.read() as tx:
            task_id = key if item.kind is TASKS else Bug.load(tx, key).task_id
        if task_id is None:
            raise dg.Failure(f"{key} belongs to no task, so there is nothing to trace.")
        return TaskContext(lease, task_id, partial(model.client, lease.home.settings))

    return home.work_on(context, item, begin)


def _work_graph(
    role: str, stage: Callable[[TaskContext], Stage], ends: TaskState | None, after: Any = None
) -> Any:
    """Plan, fan out, merge and verify. `ends` says that nothing follows in that stage."""

    def runner(ctx: TaskContext) -> GraphRunner:
        return GraphRunner(ctx, stage(ctx))

    review = reviewer.NODE if stage is Validator else None  # It has an op of its own.
    plan = fan_out(
        f"{role}_plan_graph",
        "Plans the work graph, passes it through the gate, and fans out what can run.",
        lambda ctx: [name for name in runner(ctx).plan() if name != review],
        first=after is None,
    )
    work = branch(f"{role}_work", "Does one branch.", lambda ctx, name: runner(ctx).work(name))
    about = "Merges by code, or by an adjudicator."
    merge = step(f"{role}_merge", about, lambda ctx: runner(ctx).merge())
    about = "Checks the result, and sends the affected branches back if it has gaps."
    check = (f"{role}_verify", about, lambda ctx: runner(ctx).verify())
    verify = last_step(*check, partial(_made, ends), _NEXT_ASSET[ends]) if ends else step(*check)
    branches = plan() if after is None else plan(after)
    worked = branches.map(work).collect()
    if review:
        about = "The Reviewer looks for what the tests miss, once they pass."
        worked = branch(f"{role}_review", about, lambda ctx, _: runner(ctx).work(review))(worked)
    return verify(merge(worked))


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
    trace = fan_out(f"{name}_trace_lineage", about, _views, first=after is None)
    judge = branch(f"{name}_judge", "One view votes on the root cause.", _judge)
    return (trace() if after is None else trace(after)).map(judge).collect()


_RECORDS = "Counts the votes, records the bug, and revises a skill that was at fault."


@dg.op(
    ins=AFTER,
    out={
        "result": MAYBE,
        **{f"task_verdict_{name}": dg.Out(is_required=False) for name in _CHECKS},
    },
)
def validator_conclude(
    context: Context, home: HomeResource, model: ModelResource
) -> Iterator[dg.Output[None] | dg.AssetCheckResult]:
    """Begins the next round, or ends the task, with its merge if one was asked for."""
    ctx = _task_context(context, home, model)
    lease, work = (
        ctx.lease,
        _as_step(context, "validator_conclude", ctx, partial(conclusion.conclude, ctx)),
    )
    ops.execute(context, lease, work, is_last=lambda: not lease.control.managed)
    status, task = lease.describe()
    if not (facts := _made(TaskState.VALIDATING, lease)) or not task["verdict"]:
        return
    facts |= metadata.of_status(lease.home, status)
    if evidence := task["verdict"]["evidence"]:
        lines = "\n".join(task["summary"]["Evidence"])
        facts |= {"grade": evidence["grade"], "evidence": dg.MetadataValue.md(fenced(lines))}
    if status.is_finished:
        yield dg.Output(None, "result", metadata=facts)
    else:
        context.log_event(dg.AssetObservation("task_verdict", None, facts, lease.item_id))
    faults = " ".join(fault["message"] for fault in task["verdict"]["faults"])
    yield dg.AssetCheckResult(check_name=_CHECK, passed=not faults, description=faults or None)
    if evidence and not faults:
        yield dg.AssetCheckResult(
            check_name=_EVIDENCE_CHECK,
            passed=evidence["grade"] != "weak",
            severity=dg.AssetCheckSeverity.WARN,
            description=task["summary"]["Evidence"][-1],
        )
    if faults and status.needs_person:
        raise dg.Failure(status.message)


def _made(stage: TaskState, lease: RunLease) -> dict[str, Any] | None:
    status, task = lease.describe()
    graphs = [graph for graph in task["graphs"] if graph["stage"] == stage]
    if not graphs or graphs[-1]["state"] != GraphState.DONE:
        return None
    latest = {each["name"]: each["text"] for each in task["documents"]}
    facts = {"title": status.title, "round": graphs[-1]["loop_round"]}
    # In a code block, so that an agent's text stays text.
    texts = {n: dg.MetadataValue.md(fenced(latest[n][:_CHARACTERS_SHOWN])) for n in _SHOWN[stage]}
    return {**facts, "branch": task["branch"], **texts}


def _recorded(lease: RunLease) -> dict[str, Any] | None:
    status, bug = lease.describe()
    facts = {name: bug[name] for name in ("task_id", "category", "detail", "route")}
    return metadata.of_status(lease.home, status) | facts if status.is_finished else None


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


@dg.graph_asset(
    group_name=GROUP,
    partitions_def=tasks,
    ins=_after("task_change"),
    check_specs=item_checks(TASKS, "task_verdict", _CHECKS),
)
def task_verdict(before: Any) -> Any:
    """The tests as run on a clean checkout, the review, and the cause of any fault."""
    verified = _work_graph("validator", Validator, ends=None, after=before)
    recorded = step("validator_record_bug", _RECORDS, _record)(_votes("validator", verified))
    return dict(validator_conclude(recorded)._asdict())


@dg.graph_asset(group_name=GROUP, partitions_def=reports)
def bug_record() -> Any:
    """A person's report, filled in with its lineage, cause and route."""
    return last_step("report_record_bug", _RECORDS, _record, _recorded)(_votes("report"))


class ReviseRequest(ItemRequest):
    text: str = field("What to change in the task's work.")
    merge: bool = field("Merge the revised work once it is validated.", False)


def _revise(home: Home, request: ReviseRequest) -> Item:
    item = item_named(home, [TASKS], request)
    return delivery.revise(home, item.id, request.text, merge=request.merge)


def _merge(home: Home, request: ItemRequest) -> Item:
    return delivery.merge(home, item_named(home, [TASKS], request).id)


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
        command_job("revise_task", "Changes a finished task's work.", ReviseRequest, _revise),
        command_job("merge_task", "Merges a finished task.", ItemRequest, _merge),
        report_bug,
    ],
)
