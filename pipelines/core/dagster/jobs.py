"""Commands as Dagster jobs with flat config, for the Launchpad and GraphQL.

They only record the request. The dispatch sensor then runs whatever has become due.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import dagster as dg
from pydantic import Field

from pipelines.core import commands
from pipelines.core.dagster import run_tags
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item, Kind, RetryRequest, find
from pipelines.core.scheduling import STATE_TAG
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.limits import budgets
from resources.system.files import resolve_path
from resources.text import printable

Request = TypeVar("Request", bound=dg.Config)


class ItemRequest(dg.Config):
    id: str = Field(description="The item's id, or the start of it.")


class ResumeRequest(ItemRequest):
    note: str | None = Field(None, description="For a task: what its agents should know.")
    cause: str | None = Field(None, description="For a split vote: planning, coder, skill_defect.")


class BudgetRequest(dg.Config):
    tokens: int | None = Field(None, description="Limit the tokens, sent and received.")
    usd: float | None = Field(None, description="Limit the money. Needs BACKLINE_PRICES.")
    per: Literal["item", "day", "month"] = Field("day", description="What the limit counts.")
    clear: bool = Field(False, description="Remove the limits of that period.")


def command_job(
    name: str, description: str, shape: type[Request], do: Callable[[Home, Request], Item | None]
) -> dg.JobDefinition:
    """A job of one op. Its run is tagged with the item that `do` returns."""
    schema = _fields(shape)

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
            item = do(resource.get(), shape(**context.op_config))
        except BacklineError as error:
            raise dg.Failure(str(error)) from None
        if item is not None:
            tags = run_tags.of_item(resource.get(), item)
            run_tags.put(context.instance, context.run_id, tags)
            context.log.info(f"{item.id} is {tags[STATE_TAG]}.")

    flat = dg.ConfigMapping(lambda config: {"ops": {command.name: {"config": config}}}, schema)

    @dg.job(name=name, description=description, config=flat)
    def job() -> None:
        command()

    return job


def _fields(shape: type[dg.Config]) -> dict[str, dg.Field]:
    """Dagster would also take `{env: NAME}` for a text, and so copy a secret into a run's log."""
    fields = dict(shape.to_fields_dict())
    for name, info in shape.model_fields.items():
        if info.annotation in (str, str | None):
            kind = str if info.is_required() else dg.Noneable(str)
            fields[info.alias or name] = dg.Field(kind, description=info.description)
    return fields


@contextmanager
def checking(field: str) -> Iterator[None]:
    """A refusal from within names the field of the run config."""
    try:
        yield
    except Refused as refusal:
        raise Refused(f"{field}: {refusal}") from None


def typed_path(home: Home, field: str, typed: str, *, must_exist: bool = True) -> Path:
    if not typed or "\0" in typed:
        raise Refused(f"{field}: {typed!r} is not a path.")
    path = resolve_path(home.settings.start_folder, typed)
    if must_exist and not os.path.exists(path):  # noqa: PTH110
        raise Refused(f"{field}: {printable(str(path))} does not exist.")
    return path


def optional_path(
    home: Home, field: str, typed: str | None, *, must_exist: bool = True
) -> Path | None:
    return typed_path(home, field, typed, must_exist=must_exist) if typed else None


def item_jobs(kinds: Sequence[Kind]) -> list[dg.JobDefinition]:
    def named(home: Home, request: ItemRequest) -> Item:
        with checking("id"), home.store.read() as tx:
            return find(tx, kinds, request.id)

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
        command_job("resume_item", "Goes on with an item that waits.", ResumeRequest, resume),
        command_job("cancel_item", "Stops an item and keeps its work.", ItemRequest, cancel),
        command_job("set_budget", "Sets or removes a budget.", BudgetRequest, _set_budget),
    ]


def _set_budget(home: Home, request: BudgetRequest) -> None:
    per = budgets.Per(request.per)
    budgets.change(home, per, tokens=request.tokens, usd=request.usd, clear=request.clear)
