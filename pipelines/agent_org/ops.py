"""The Dagster ops of tasks and bugs. They pass no data: the store holds it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import dagster as dg

from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.kind import BUGS, TASKS
from pipelines.agent_org.records import Bug
from pipelines.agent_org.steps import TaskStepRecord
from pipelines.core.dagster.ops import AFTER, MAYBE, execute, execute_parallel
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import run_step
from resources.llm.resource import ModelResource

Context = dg.OpExecutionContext


def fan_out(
    name: str, about: str, keys: Callable[[TaskContext], list[str]], *, first: bool = False
) -> dg.OpDefinition:
    @dg.op(
        name=name, description=about, ins=None if first else AFTER, out=dg.DynamicOut(dg.Nothing)
    )
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx, found = _task_context(context, home, model), []
        execute(context, ctx.lease, _as_step(name, ctx, lambda: found.extend(keys(ctx))))
        for key in found:
            yield dg.DynamicOutput(None, mapping_key=key)

    return op


def branch(name: str, about: str, work: Callable[[TaskContext, str], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=dg.Out(dg.Nothing))
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _task_context(context, home, model)
        try:
            key = context.get_mapping_key() or ""
            execute_parallel(
                context, ctx.lease, _as_step(f"{name}/{key}", ctx, partial(work, ctx, key))
            )
        except dg.Failure:
            yield dg.Output(None)  # The branch shows red, and the merge decides what that means.
            raise
        yield dg.Output(None)

    return op


def step(name: str, about: str, work: Callable[[TaskContext], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _task_context(context, home, model)
        if execute(context, ctx.lease, _as_step(name, ctx, partial(work, ctx))):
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
        metadata = cache(partial(result, ctx.lease))

        def is_last() -> bool:
            is_followed = metadata() and feeds and context.job_def.graph.has_node_named(feeds)
            return not (ctx.lease.control.managed or is_followed)

        done = execute(context, ctx.lease, _as_step(name, ctx, partial(work, ctx)), is_last=is_last)
        if done and metadata():
            yield dg.Output(None, metadata=metadata())

    return op


def _as_step(name: str, ctx: TaskContext, work: Callable[[], None]) -> Callable[[], None]:
    record = TaskStepRecord(f"{ctx.lease.item_id}#{name}")
    return partial(run_step, ctx.lease, record, lambda _step: work())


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
