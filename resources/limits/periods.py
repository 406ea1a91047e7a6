"""What was spent in a period, in a time that does not depend on the number of calls.

A period is read as whole days and quarters of an hour in UTC, from `call_totals`, so the totals
fit every time zone. Only the unsettled calls, and those in a broken quarter, are read one by one.
"""

import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from resources.limits import ledger
from resources.limits.ledger import Spend, calls
from resources.limits.tables import call_totals

_DAY, _QUARTER = 86_400, 900
_END_OF_TIME = datetime(3000, 1, 1, tzinfo=UTC)
totals = call_totals.c


def midnight(day: date) -> datetime:
    """Return the start of a day in this machine's time zone."""
    return datetime.combine(day, time()).astimezone()


def figures(start: datetime, end: datetime = _END_OF_TIME) -> sa.Subquery:
    """Select rows that add up to the period's calls, with the columns of `ledger.figures`.

    It is one statement, so a call that settles meanwhile is counted exactly once.
    """
    first, last = _inside(start.timestamp(), end.timestamp(), _QUARTER)
    first_day, last_day = _inside(first, last, _DAY)
    spans = (_QUARTER, first, first_day), (_DAY, first_day, last_day), (_QUARTER, last_day, last)
    edges = (start, min(_moment(first), end)), (_moment(last), end)
    parts = [
        ledger.figures(calls.outcome.is_(None), calls.at >= start, calls.at < end),
        *(_totals(*span) for span in spans if span[1] < span[2]),
        *(
            ledger.figures(calls.outcome.is_not(None), calls.at >= since, calls.at < until)
            for since, until in edges
            if since < until
        ),
    ]
    return sa.union_all(*parts).subquery()


def spend_on(tx: sa.Connection, day: date) -> Spend:
    """Return the spending of one day, in this machine's time zone."""
    return ledger.total(tx, figures(midnight(day), midnight(day + timedelta(1))))


def days_with_calls(tx: sa.Connection, since: datetime) -> Iterator[date]:
    while at := tx.scalar(sa.select(sa.func.min(calls.at)).where(calls.at >= since)):
        day = at.astimezone().date()
        if at >= midnight(day + timedelta(1)):  # The clocks were set back across midnight.
            day += timedelta(1)
        yield day
        since = midnight(day + timedelta(1))


def _inside(start: float, end: float, seconds: int) -> tuple[int, int]:
    """Return where the whole spans between two times begin and end."""
    first = min(math.ceil(start / seconds) * seconds, math.ceil(end))
    return first, max(math.floor(end / seconds) * seconds, first)


def _moment(epoch: int) -> datetime:
    return datetime.fromtimestamp(epoch, UTC)


def _totals(seconds: int, start: int, end: int) -> sa.Select[*tuple[Any, ...]]:
    within = totals.seconds == seconds, totals.start >= start, totals.start < end
    return sa.select(*totals["model", *ledger.FIGURES]).where(*within)
