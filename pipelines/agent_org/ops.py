"""The Dagster ops of tasks and bugs. They pass no data: the store holds it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dagster as dg

from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.kind import BUGS, TASKS
from pipelines.agent_org.records import Bug
from pipelines.agent_org.troubles import sorting_errors
from pipelines.core.dagster.ops import AFTER, MAYBE, finishes
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.run_lease import RunLease
from pipelines.core.steps import RunStopped
from resources.llm.resource import ModelResource

Context = dg.OpExecutionContext


def fan_out(
    name: str, about: str, keys: Callable[[TaskContext], list[str]], *, first: bool = False
) -> dg.OpDefinition:
    @dg.op(
        name=name, description=about, ins=None if first else AFTER, out=dg.DynamicOut(dg.Nothing)
    )
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx, found = _ctx(context, home, model), []
        try:
            _does(context, ctx, lambda: found.extend(keys(ctx)))
        finally:
            ctx.lease.release_if_stopped()
        for key in found:
            yield dg.DynamicOutput(None, mapping_key=key)

    return op


def branch(name: str, about: str, work: Callable[[TaskContext, str], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=dg.Out(dg.Nothing))
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _ctx(context, home, model)
        try:
            _does(context, ctx, partial(work, ctx, context.get_mapping_key() or ""))
        except dg.Failure:
            yield dg.Output(None)  # The branch shows red, and the merge decides what that means.
            raise
        yield dg.Output(None)

    return op


def step(name: str, about: str, work: Callable[[TaskContext], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx = _ctx(context, home, model)
        try:
            if _does(context, ctx, partial(work, ctx)):
                yield dg.Output(None)
        finally:
            ctx.lease.release_if_stopped()

    return op


def last_step(
    name: str,
    about: str,
    work: Callable[[TaskContext], None],
    result: Callable[[RunLease], dict[str, Any] | None],
    feeds: str | None = None,
) -> dg.OpDefinition:
    """`result` gives the asset's metadata, or None if this pass has not made the asset.

    `feeds` is the next stage's asset, which needs the lease if it is in the same run.
    """

    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        ctx, metadata = _ctx(context, home, model), None
        try:
            if _does(context, ctx, partial(work, ctx)):
                metadata = result(ctx.lease)
        finally:
            goes_on = metadata and feeds and context.job_def.graph.has_node_named(feeds)
            if not (ctx.lease.control.managed or goes_on):
                ctx.lease.release()
        if metadata:
            yield dg.Output(None, metadata=metadata)

    return op


def _does(context: Context, ctx: TaskContext, work: Callable[[], None]) -> bool:
    def guarded() -> None:
        with ctx.lease.stopping_on_errors():
            if ctx.lease.stopping():
                raise RunStopped
            with sorting_errors(ctx.lease):
                work()

    return finishes(context, ctx.lease, guarded)


def _ctx(context: Context, home: HomeResource, model: ModelResource) -> TaskContext:
    key = context.partition_key
    item = Item(BUGS if key.startswith(BUGS.name) else TASKS, key)

    def begin(lease: RunLease) -> TaskContext:
        with lease.home.store.read() as tx:
            task_id = key if item.kind is TASKS else Bug.load(tx, key).task_id
        if task_id is None:
            raise dg.Failure(f"{key} belongs to no task, so there is nothing to trace.")
        return TaskContext(lease, task_id, partial(model.client, lease.home.settings))

    return home.work_on(context, item, begin)
