"""Commands as Dagster jobs with flat config, for the Launchpad and GraphQL.

They only record the request. The dispatch sensor then runs whatever has become due.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import dagster as dg

from pipelines.core import commands
from pipelines.core.dagster import run_tags
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item, Kind, RetryRequest, find
from pipelines.core.request import Input, Request, field
from pipelines.core.scheduling import STATE_TAG
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.limits import budgets

R = TypeVar("R", bound=Request)


class ItemRequest(Request):
    id: str = field("The item's id, or the start of it.")


class ResumeRequest(ItemRequest):
    note: str | None = field("A note for the work that follows, if the item takes one.", None)
    cause: str | None = field("The cause of a failure, if the item asks you to name it.", None)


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
        required_resource_keys={"home"},
    )
    def command(context: dg.OpExecutionContext) -> None:
        resource: HomeResource = context.resources.home
        try:
            home = resource.get()
            given = {key: value for key, value in context.op_config.items() if value != ""}
            item = do(home, request.parse(given, home.settings.start_folder))
        except BacklineError as error:
            raise dg.Failure(str(error)) from None
        if item is not None:
            tags = run_tags.of_item(home, item)
            run_tags.put(context.instance, context.run_id, tags)
            context.log.info(f"{item.id} is {tags[STATE_TAG]}.")

    flat = dg.ConfigMapping(lambda config: {"ops": {command.name: {"config": config}}}, schema)

    @dg.job(name=name, description=description, config=flat)
    def job() -> None:
        command()

    return job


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


def item_jobs(kinds: Sequence[Kind]) -> list[dg.JobDefinition]:
    def named(home: Home, request: ItemRequest) -> Item:
        try:
            with home.store.read() as tx:
                return find(tx, kinds, request.id)
        except Refused as refusal:
            raise Refused(f"id: {refusal}") from None

    def retry(home: Home, request: ItemRequest) -> Item:
        commands.retry(home, item := named(home, request), RetryRequest())
        return item

    def resume(home: Home, request: ResumeRequest) -> Item:
        commands.retry(
            home, item := named(home, request), RetryRequest(note=request.note, cause=request.cause)
        )
        return item

    def cancel(home: Home, request: ItemRequest) -> Item:
        commands.cancel_or_refuse(home, item := named(home, request))
        return item

    return [
        command_job("retry_item", "Does what is unfinished of an item.", ItemRequest, retry),
        command_job("resume_item", "Resumes an item that waits.", ResumeRequest, resume),
        command_job("cancel_item", "Stops an item and keeps its work.", ItemRequest, cancel),
        command_job("set_budget", "Sets or removes a budget.", BudgetRequest, _set_budget),
    ]


def _set_budget(home: Home, request: BudgetRequest) -> None:
    per = budgets.Per(request.per)
    budgets.change(home, per, tokens=request.tokens, usd=request.usd, clear=request.clear)
