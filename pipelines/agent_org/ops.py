"""The Dagster ops of tasks and bugs. They pass no data: the store holds it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dagster as dg

from pipelines.agent_org.context import Workshop
from pipelines.agent_org.kind import BUGS, TASKS
from pipelines.agent_org.records import Bug
from pipelines.agent_org.troubles import sorting_errors
from pipelines.core.dagster.ops import AFTER, MAYBE, finishes
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.run_lease import Holder
from pipelines.core.steps import Stopped
from resources.llm.resource import ModelResource

Context = dg.OpExecutionContext


def fan_out(
    name: str, about: str, keys: Callable[[Workshop], list[str]], *, first: bool = False
) -> dg.OpDefinition:
    @dg.op(
        name=name, description=about, ins=None if first else AFTER, out=dg.DynamicOut(dg.Nothing)
    )
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        shop, found = _shop(context, home, model), []
        try:
            _does(context, shop, lambda: found.extend(keys(shop)))
        finally:
            shop.holder.release_if_stopped()
        for key in found:
            yield dg.DynamicOutput(None, mapping_key=key)

    return op


def branch(name: str, about: str, work: Callable[[Workshop, str], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=dg.Out(dg.Nothing))
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        shop = _shop(context, home, model)
        try:
            _does(context, shop, partial(work, shop, context.get_mapping_key() or ""))
        except dg.Failure:
            yield dg.Output(None)  # The branch shows red, and the merge decides what that means.
            raise
        yield dg.Output(None)

    return op


def step(name: str, about: str, work: Callable[[Workshop], None]) -> dg.OpDefinition:
    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        shop = _shop(context, home, model)
        try:
            if _does(context, shop, partial(work, shop)):
                yield dg.Output(None)
        finally:
            shop.holder.release_if_stopped()

    return op


def last_step(
    name: str,
    about: str,
    work: Callable[[Workshop], None],
    result: Callable[[Holder], dict[str, Any] | None],
    feeds: str | None = None,
) -> dg.OpDefinition:
    """`result` gives the asset's metadata, or None if this pass has not made the asset.

    `feeds` is the next stage's asset, which needs the lease if it is in the same run.
    """

    @dg.op(name=name, description=about, ins=AFTER, out=MAYBE)
    def op(context: Context, home: HomeResource, model: ModelResource) -> Iterator[Any]:
        shop, metadata = _shop(context, home, model), None
        try:
            if _does(context, shop, partial(work, shop)):
                metadata = result(shop.holder)
        finally:
            goes_on = metadata and feeds and context.job_def.graph.has_node_named(feeds)
            if not (shop.holder.control.managed or goes_on):
                shop.holder.release()
        if metadata:
            yield dg.Output(None, metadata=metadata)

    return op


def _does(context: Context, shop: Workshop, work: Callable[[], None]) -> bool:
    def guarded() -> None:
        with shop.holder.stopping_on_errors():
            if shop.holder.stopping():
                raise Stopped
            with sorting_errors(shop.holder):
                work()

    return finishes(context, shop.holder, guarded)


def _shop(context: Context, home: HomeResource, model: ModelResource) -> Workshop:
    key = context.partition_key
    item = Item(BUGS if key.startswith(BUGS.kind) else TASKS, key)

    def begin(holder: Holder) -> Workshop:
        with holder.home.store.read() as tx:
            task_id = key if item.pipeline is TASKS else Bug.load(tx, key).task_id
        if task_id is None:
            raise dg.Failure(f"{key} belongs to no task, so there is nothing to trace.")
        return Workshop(holder, task_id, partial(model.client, holder.home.settings))

    return home.work_on(context, item, begin)
