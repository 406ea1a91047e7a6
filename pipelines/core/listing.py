"""One page of items, found by index and newest first, so that it stops when the page is full."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

import sqlalchemy as sa

from pipelines.core import search, views
from pipelines.core.kind import Kind
from pipelines.core.scheduling import is_delayed
from pipelines.core.tables import dismissals
from pipelines.core.views import BUDGET_EXCEEDED, NEEDS_PERSON_CODES, PlainStatus, Status
from resources.limits import holds

# An item's `created_at` and id.
_Position = tuple[datetime, str]
# The statuses that most of a home's items may have.
_COMMON = ("", PlainStatus.QUEUED, PlainStatus.DONE, PlainStatus.CANCELED)


@dataclass(frozen=True)
class ItemFilter:
    """Which items to list. `after` is the id of the last item of the page before."""

    kind: str = ""
    state: str = ""
    words: str = ""
    needs_person: bool = False
    after: str = ""
    # A `PlainStatus`.
    status: str = ""


@dataclass(frozen=True)
class Page:
    statuses: list[Status]
    # The `after` of the next page, if there is one.
    more_after: str | None


def page(tx: sa.Connection, kinds: Sequence[Kind], wanted: ItemFilter, size: int) -> Page:
    """Return one page of items, newest first."""
    found: list[Status] = []
    for ids in _candidates(tx, kinds, wanted, size + 1):
        if matches := search.matching(tx, kinds, ids, wanted.words):
            by_id = {status.item.id: status for status in views.statuses(tx, kinds, list(matches))}
            found += [by_id[each] for each in ids if each in by_id and _fits(by_id[each], wanted)]
        if len(found) > size:
            return Page(found[:size], found[size - 1].item.id)
    return Page(found, None)


def _fits(status: Status, wanted: ItemFilter) -> bool:
    """Check what SQL can only narrow down."""
    is_needed = status.needs_attention or not wanted.needs_person
    return is_needed and wanted.status in ("", status.plain)


def _candidates(
    tx: sa.Connection, kinds: Sequence[Kind], wanted: ItemFilter, most: int
) -> Iterator[list[str]]:
    """Yield the ids of the items that may fit, newest first, `most` at a time."""
    times = (tx.scalar(sa.select(k.table.c.created_at).filter_by(id=wanted.after)) for k in kinds)
    before = next(filter(None, times), None) if wanted.after else None
    start = (before, wanted.after) if before else None
    shown = [kind for kind in kinds if wanted.kind in ("", kind.name)]
    newest_first = heapq.merge(*(_rows(tx, k, wanted, start, most) for k in shown), reverse=True)
    while ids := [item_id for _created_at, item_id in islice(newest_first, most)]:
        yield ids


def _rows(
    tx: sa.Connection, kind: Kind, wanted: ItemFilter, start: _Position | None, most: int
) -> Iterator[_Position]:
    """Yield one kind's items that may fit, newest first, from after `start`."""
    items = kind.table.c
    conditions = [kind.listed]
    if wanted.state:
        conditions.append(items.state == wanted.state)
    if wanted.status:
        conditions.append(_may_have_status(kind, wanted.status))
    if wanted.needs_person:
        conditions.append(_may_need_attention(kind))
    query = sa.select(items.created_at, items.id)
    query = query.where(search.may_match(tx, kind, wanted.words, *conditions))
    if wanted.needs_person or wanted.status not in _COMMON:
        # Few of many: sorted here, since the index on time would have to be read to its end.
        rows = sorted(map(tuple, tx.execute(query)), reverse=True)
        yield from (row for row in rows if start is None or row < start)
        return
    query = query.order_by(items.created_at.desc(), items.id.desc()).limit(most)
    while True:
        older: sa.ColumnElement[bool] = sa.true()
        if start:
            at, item_id = start
            older = (items.created_at <= at) & ((items.created_at < at) | (items.id < item_id))
        rows = list(map(tuple, tx.execute(query.where(older))))
        yield from rows
        if len(rows) < most:
            return
        start = rows[-1]


def _may_have_status(kind: Kind, status: str) -> sa.ColumnElement[bool]:
    """Select at least the items with this plain status, and few others."""
    items = kind.table.c
    is_ready = kind.lifecycle.ready()
    # As a list of ids, which the database finds by index whatever else is asked.
    halves = (sa.select(items.id).where(each) for each in (items.state.in_(kind.active), is_ready))
    unfinished = items.id.in_(sa.union(*(each.correlate(None) for each in halves)))
    is_held = ~holds.is_free(items.id) | is_delayed(items.id)
    is_claimed = items.claim_token.is_not(None)
    has_failed = items.state.in_(views.states_that_need_a_person(kind))
    match status:
        case PlainStatus.QUEUED:
            return unfinished & is_claimed.is_(False)  # Not by its index, which has every item.
        case PlainStatus.WORKING:
            return kind.is_claimed if kind.runs else unfinished
        case PlainStatus.WAITING:
            may_wait = unfinished & (is_held | is_claimed | is_ready.is_not(True))
            return may_wait | _has_problem(kind) & ~has_failed
        case PlainStatus.WAITING_FOR_BUDGET:
            return unfinished & (is_held | is_ready.is_not(True)) | (
                items.reason == BUDGET_EXCEEDED
            )
        case PlainStatus.NEEDS_YOU:
            return _may_need_attention(kind)
        case PlainStatus.ENDED:
            is_dismissed = items.id.in_(sa.select(dismissals.c.id))
            has_own_code = items.reason.in_(kind.exit_codes_by_reason)
            return _may_need_person(kind) & (~has_failed | is_dismissed | has_own_code)
        case PlainStatus.CANCELED:
            return items.reason == "canceled"
        case PlainStatus.DONE:
            return items.state.in_([state for state, code in kind.exit_codes.items() if code == 0])
    return sa.false()


def _may_need_attention(kind: Kind) -> sa.ColumnElement[bool]:
    """Leave out the dismissed failures, of which an old home has many."""
    items = kind.table.c
    is_news = views.dismissed_reason(items.id).is_distinct_from(sa.func.coalesce(items.reason, ""))
    return _may_need_person(kind) & (items.state.in_(kind.active) | is_news)


def _may_need_person(kind: Kind) -> sa.ColumnElement[bool]:
    items = kind.table.c
    failed = [state for state, code in kind.exit_codes.items() if code in NEEDS_PERSON_CODES]
    is_runnable = sa.func.coalesce(kind.lifecycle.ready(), False) & holds.is_free(items.id)
    is_stuck = items.state.in_(kind.active) & ~is_runnable
    return items.state.in_(failed) | is_stuck | _has_problem(kind)


def _has_problem(kind: Kind) -> sa.ColumnElement[bool]:
    return (kind.table.c.reason > "") & (kind.table.c.reason != "canceled")
