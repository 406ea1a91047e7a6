"""The report: items by state, what needs a person, time per step, and cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import pandas as pd
import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.inbox import refused_files
from pipelines.core.kind import Kind
from pipelines.upkeep.notifying import undelivered
from pipelines.upkeep.tables import log_retention
from resources import clock
from resources.home import Home
from resources.limits import ledger
from resources.limits.ledger import calls

DEFAULT_DAYS = 30


@dataclass(frozen=True)
class Report:
    """The report's tables. Items are counted for all time, steps and calls for recent days."""

    needs_a_person: pd.DataFrame
    items_by_state: pd.DataFrame
    time_per_step: pd.DataFrame
    cost_by_day_and_model: pd.DataFrame

    def tables(self) -> dict[str, pd.DataFrame]:
        return vars(self)


def build_report(home: Home, kinds: Sequence[Kind], days: int = DEFAULT_DAYS) -> Report:
    since = clock.now() - timedelta(days=days)
    with home.store.read() as tx:
        return Report(
            pd.DataFrame(
                _needing_a_person(tx, kinds), columns=["id", "title", "reason", "message"]
            ),
            _items_by_state(tx, kinds),
            _time_per_step(tx, kinds, since),
            _cost(tx, since),
        )


def _needing_a_person(tx: sa.Connection, kinds: Sequence[Kind]) -> Iterator[tuple[str | None, ...]]:
    for status in views.statuses(tx, kinds, with_problems=True):
        if status.needs_person or status.reason == "worker_lost":
            yield status.item.id, status.title, status.reason, status.message
    for file in refused_files(tx):
        yield None, f"inbox/{file.folder}/{file.name}", "file_refused", file.problem
    for sweep in tx.execute(log_retention.select().where(log_retention.c.message.is_not(None))):
        yield None, "Log retention", sweep.reason, sweep.message
    if late := [each for each in undelivered(tx) if each.available_at]:
        message = f"Not delivered yet: {len(late)} ({late[-1].error}). Check BACKLINE_WEBHOOK_URL."
        yield None, "Notifications", "webhook_failed", message


def _items_by_state(tx: sa.Connection, kinds: Sequence[Kind]) -> pd.DataFrame:
    counts = [
        sa.select(sa.literal(each.name).label("kind"), each.table.c.state)
        .add_columns(sa.func.count().label("items"))
        .group_by(each.table.c.state)
        for each in kinds
    ]
    return _frame(tx, sa.union_all(*counts)).sort_values(["kind", "state"], ignore_index=True)


def _time_per_step(tx: sa.Connection, kinds: Sequence[Kind], since: datetime) -> pd.DataFrame:
    steps = _frame(
        tx, sa.union_all(*(times(since) for each in kinds if (times := each.lifecycle.step_times)))
    )
    ended, started = (pd.to_datetime(steps[name], utc=True) for name in ("ended_at", "started_at"))
    seconds = (ended - started).dt.total_seconds().groupby(steps["step"])
    table = seconds.agg(runs="count", median_seconds="median", longest_seconds="max")
    return table.round(2).reset_index()


def _cost(tx: sa.Connection, since: datetime) -> pd.DataFrame:
    columns = calls["at", "model", "prompt_tokens", "completion_tokens", "usd", "estimated"]
    made = _frame(tx, sa.select(*columns).where(calls.at >= since, ~ledger.in_flight()))
    made["day"] = [moment.astimezone().date().isoformat() for moment in map(_plain, made["at"])]
    made["usd"] = made["usd"].astype(float)
    groups = made.groupby(["day", "model"])
    table = groups.agg(
        calls=("at", "count"),
        prompt_tokens=("prompt_tokens", "sum"),
        completion_tokens=("completion_tokens", "sum"),
        estimated_calls=("estimated", "sum"),
    )
    # No price is not the same as no cost.
    return table.assign(usd=groups["usd"].sum(min_count=1).round(4)).reset_index()


def _plain(moment: pd.Timestamp) -> datetime:
    return moment.to_pydatetime()


def _frame(tx: sa.Connection, query: sa.Executable) -> pd.DataFrame:
    result: sa.Result[Any] = tx.execute(query)
    return pd.DataFrame(result.all(), columns=list(result.keys()))
