"""The report: items by state, what needs a person, time per step, and cost."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape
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
from resources.limits import ledger, periods

DEFAULT_DAYS = 30
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 500, 240, 72, 16, 28
_LEGEND_WIDTH = 200
_COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#999999")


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
        waiting = _needing_a_person(tx, kinds)
        return Report(
            pd.DataFrame(waiting, columns=["id", "title", "reason", "message"]),
            _items_by_state(tx, kinds),
            _time_per_step(tx, kinds, since),
            _cost(tx, since),
        )


def _needing_a_person(tx: sa.Connection, kinds: Sequence[Kind]) -> Iterator[tuple[str | None, ...]]:
    for status in views.statuses(tx, kinds, with_problems=True):
        if status.needs_attention or status.reason == "worker_lost":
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
    queries = (times(since) for each in kinds if (times := each.lifecycle.step_times))
    steps = _frame(tx, sa.union_all(*queries))
    ended, started = (pd.to_datetime(steps[name], utc=True) for name in ("ended_at", "started_at"))
    seconds = (ended - started).dt.total_seconds().groupby(steps["step"])
    table = seconds.agg(runs="count", median_seconds="median", longest_seconds="max")
    return table.round(2).reset_index()


def _cost(tx: sa.Connection, since: datetime) -> pd.DataFrame:
    counts = ["calls", "prompt_tokens", "completion_tokens", "estimated_calls"]
    found = []
    for day in periods.days_with_calls(tx, since):
        start, end = periods.midnight(day), periods.midnight(day + timedelta(1))
        rows = periods.figures(max(start, since), end)
        by_model = ledger.sums(rows).add_columns(rows.c.model).group_by(rows.c.model)
        for row in tx.execute(by_model.having(sa.func.sum(rows.c.calls) > 0)):
            usd = row.usd if row.priced_calls else None  # No price is not the same as no cost.
            found.append([day.isoformat(), row.model, *(int(getattr(row, n)) for n in counts), usd])
    table = pd.DataFrame(sorted(found), columns=["day", "model", *counts, "usd"])
    return table.assign(usd=table["usd"].astype(float).round(4))


def _frame(tx: sa.Connection, query: sa.Executable) -> pd.DataFrame:
    result: sa.Result[Any] = tx.execute(query)
    return pd.DataFrame(result.all(), columns=list(result.keys()))


def tokens_chart(cost: pd.DataFrame) -> str:
    """Stacked bars, one for each day from the first to the last, idle days included."""
    tokens = (
        cost.assign(tokens=cost["prompt_tokens"] + cost["completion_tokens"])
        .pivot_table(index="day", columns="model", values="tokens", aggfunc="sum", fill_value=0)
        .pipe(lambda t: t.reindex(pd.date_range(t.index[0], t.index[-1]).astype(str), fill_value=0))
    )
    peak, floor = max(int(tokens.sum(axis=1).max()), 1), _HEIGHT - _BOTTOM
    step = (_WIDTH - _LEFT) / max(len(tokens), 7)
    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    for share in (0, 0.5, 1):
        y = floor - share * (floor - _TOP)
        parts.append(f'<path d="M{_LEFT} {y}H{_WIDTH}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{round(share * peak):,}", "end"))
    for column, (day, row) in enumerate(tokens.iterrows()):
        x, y = _LEFT + column * step, float(floor)
        for index, count in enumerate(row):
            height = count / peak * (floor - _TOP)
            y -= height
            parts.append(_box(x + step * 0.1, y, step * 0.8, height, index))
        if column % (len(tokens) // 10 + 1) == 0:
            parts.append(_text(x + step / 2, floor + 18, str(day)[5:], "middle"))
    for index, model in enumerate(tokens.columns):
        parts.append(_box(_WIDTH + 16, _TOP + index * 20, 12, 12, index))
        parts.append(_text(_WIDTH + 34, _TOP + index * 20 + 11, str(model)[-26:], "start"))
    size = f'width="{_WIDTH + _LEGEND_WIDTH}" height="{_HEIGHT}"'
    font = 'font-family="sans-serif" font-size="12" fill="#333"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(parts)}</svg>'


def as_markdown(svg: str, title: str) -> str:
    return f"![{title}](data:image/svg+xml;base64,{b64encode(svg.encode()).decode()})"


def _box(x: float, y: float, width: float, height: float, index: int) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{_COLOURS[index % len(_COLOURS)]}"/>'


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
