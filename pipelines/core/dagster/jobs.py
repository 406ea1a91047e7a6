"""Commands as Dagster jobs with flat config, for the Launchpad and GraphQL.

They record the request, and queue a run for the work that it has made due.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import dagster as dg

from pipelines.core import commands, deletion
from pipelines.core.dagster import metadata, run_tags
from pipelines.core.dagster.dispatching import dispatch_now
from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Item, Kind, RetryRequest, find
from pipelines.core.request import Input, Request, field
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.limits import budgets
from resources.runtime.run_server import request_dispatch
from resources.runtime.tags import ID_TAG, SLOTS_TAG, STATE_TAG, WORKING_RUN_TAG

R = TypeVar("R", bound=Request)


class ItemRequest(Request):
    id: str = field("The item's id, or the start of it.")


class ResumeRequest(ItemRequest):
    note: str | None = field("A note for the work that follows, if the item takes one.", None)
    cause: str | None = field("The cause of a failure, if the item asks you to name it.", None)
    replan: bool = field("Ask for a new plan, if the item has one.", False)


class BudgetRequest(Request):
    tokens: int | None = field("Limit the tokens, sent and received.", None)
    usd: float | None = field("Limit the money. Needs BACKLINE_PRICES.", None)
    per: Literal["item", "day", "month"] = field("What the limit counts.", "day")
    clear: bool = field("Remove the limits of that period.", False)


def command_job(
    name: str, description: str, request: type[R], do: Callable[[Home, R], Item | None]
) -> dg.JobDefinition:
    """Build a job of one op whose config is `request`. Its run is tagged with `do`'s item."""
    schema = {each.name: _config_field(name, each) for each in request.inputs()}

    @dg.op(
        name=f"{name}_op",
        description=description,
        config_schema=schema,
        out=dg.Out(dg.Nothing),
        required_resource_keys={"home", "model"},
    )
    def command(context: dg.OpExecutionContext) -> dg.Output[None]:
        home: Home = context.resources.home.get()
        home = replace(home, settings=context.resources.model.apply(home.settings))
        try:
            given = {key: value for key, value in context.op_config.items() if value != ""}
            item = do(home, request.parse(given, home.settings.start_folder))
        except BacklineError as error:
            raise dg.Failure(str(error)) from None
        if item is None:
            request_dispatch(home)
        return dg.Output(None, metadata=_start_work(context, home, item) if item else None)

    flat = dg.ConfigMapping(lambda config: {"ops": {command.name: {"config": config}}}, schema)

    @dg.job(name=name, description=description, config=flat)
    def job() -> None:
        command()

    return job


def _start_work(context: dg.OpExecutionContext, home: Home, item: Item) -> dict[str, Any]:
    """Queue the item's run, and return the links from the command's run to both."""
    instance, tags = context.instance, run_tags.of_item(home, item)
    context.log.info(f"{item.id} is {tags[STATE_TAG]}.")
    links: dict[str, Any] = {"item": item.id, "console": metadata.console_link(home, item)}
    if context.run.job_code_origin:  # Otherwise no daemon started it, and none may be there.
        with skipping_errors(item.id):
            dispatch_now(home, instance, [item.kind], context.repository_def.get_job)
    at_work = dg.RunsFilter(tags={ID_TAG: item.id, SLOTS_TAG: item.kind.name})
    for run in instance.get_runs(at_work, limit=1):
        if not run.is_finished:
            tags[WORKING_RUN_TAG] = run.run_id
            links["working run"] = dg.MetadataValue.dagster_run(run.run_id)
    run_tags.put(instance, context.run_id, tags)
    return links


def _config_field(job_name: str, spec: Input) -> dg.Field:
    """Use plain types, because `dg.Config` takes `{env: NAME}` and would log that secret."""
    shape: Any = spec.type if spec.type in (bool, int, float) else str
    if spec.type is tuple:
        shape = dg.ScalarUnion(str, [str])
    elif spec.choices and spec.default:
        shape = dg.Enum(f"{job_name}_{spec.name}", [dg.EnumValue(each) for each in spec.choices])
    description = spec.description + f" One of: {', '.join(spec.choices)}." * bool(spec.choices)
    if spec.default not in (None, ()):
        return dg.Field(shape, default_value=spec.default, description=description)
    return dg.Field(shape if spec.required else dg.Noneable(shape), description=description)


def item_named(home: Home, kinds: Sequence[Kind], request: ItemRequest) -> Item:
    try:
        with home.store.read() as tx:
            return find(tx, kinds, request.id)
    except Refused as refusal:
        raise Refused(f"id: {refusal}") from None


def item_jobs(kinds: Sequence[Kind]) -> list[dg.JobDefinition]:
    def retry(home: Home, request: ItemRequest) -> Item:
        commands.retry(home, item := item_named(home, kinds, request), RetryRequest())
        return item

    def resume(home: Home, request: ResumeRequest) -> Item:
        answers = RetryRequest(note=request.note, cause=request.cause, replan=request.replan)
        commands.retry(home, item := item_named(home, kinds, request), answers)
        return item

    def cancel(home: Home, request: ItemRequest) -> Item:
        commands.cancel_or_refuse(home, item := item_named(home, kinds, request))
        return item

    def dismiss(home: Home, request: ItemRequest) -> Item:
        commands.dismiss(home, item := item_named(home, kinds, request))
        return item

    def delete(home: Home, request: ItemRequest) -> None:
        deletion.delete(home, item_named(home, kinds, request))

    return [
        command_job("retry_item", "Does what is unfinished of an item.", ItemRequest, retry),
        command_job("resume_item", "Resumes an item that waits.", ResumeRequest, resume),
        command_job("cancel_item", "Stops an item and keeps its work.", ItemRequest, cancel),
        command_job("dismiss_item", "Stops the reminders of an item.", ItemRequest, dismiss),
        command_job("delete_item", "Deletes an item and its results.", ItemRequest, delete),
        command_job("set_budget", "Sets or removes a budget.", BudgetRequest, _set_budget),
    ]


def _set_budget(home: Home, request: BudgetRequest) -> None:
    per = budgets.Per(request.per)
    budgets.change(home, per, tokens=request.tokens, usd=request.usd, clear=request.clear)
