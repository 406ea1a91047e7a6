"""One page of items, found by index, so that its cost does not grow with the home."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pipelines.core import views
from pipelines.core.kind import Kind
from pipelines.core.views import NEEDS_PERSON_CODES, Status
from resources.limits import holds


@dataclass(frozen=True)
class ItemFilter:
    """Which items to list. `after` is the id of the last item of the page before."""

    kind: str = ""
    state: str = ""
    words: str = ""
    needs_person: bool = False
    after: str = ""


@dataclass(frozen=True)
class Page:
    statuses: list[Status]
    # The `after` of the next page, if there is one.
    more_after: str | None


def page(tx: sa.Connection, kinds: Sequence[Kind], wanted: ItemFilter, size: int) -> Page:
    """Return one page of items, newest first."""
    found: list[Status] = []
    after = wanted.after
    while len(found) <= size and (ids := _next_ids(tx, kinds, wanted, after, size + 1)):
        by_id = {status.item.id: status for status in views.statuses(tx, kinds, ids)}
        found += [
            status
            for status in map(by_id.__getitem__, ids)
            if status.needs_attention or not wanted.needs_person
        ]
        if len(ids) <= size:
            break
        after = ids[-1]
    return Page(found[:size], found[size - 1].item.id if len(found) > size else None)


def _next_ids(
    tx: sa.Connection, kinds: Sequence[Kind], wanted: ItemFilter, after: str, most: int
) -> list[str]:
    times = (tx.scalar(sa.select(p.table.c.created_at).filter_by(id=after)) for p in kinds)
    before = next(filter(None, times), None) if after else None
    rows: list[sa.Row[datetime, str]] = []
    for kind in kinds:
        if wanted.kind not in ("", kind.name):
            continue
        items = kind.table.c
        query = sa.select(items.created_at, items.id).where(kind.listed)
        if before:
            query = query.where(
                items.created_at <= before, (items.created_at < before) | (items.id < after)
            )
        if wanted.state:
            query = query.where(items.state == wanted.state)
        if wanted.words:
            named = items.title.icontains(wanted.words, autoescape=True)
            query = query.where(named | items.id.icontains(wanted.words, autoescape=True))
        if wanted.needs_person:
            # Few of many: sorted here, since the index on time would have to be read to its end.
            rows += tx.execute(query.where(_may_need_person(kind))).all()
        else:
            rows += tx.execute(query.order_by(items.created_at.desc(), items.id.desc()).limit(most))
    return [row.id for row in sorted(rows, key=tuple, reverse=True)[:most]]


def _may_need_person(kind: Kind) -> sa.ColumnElement[bool]:
    items = kind.table.c
    failed = [state for state, code in kind.exit_codes.items() if code in NEEDS_PERSON_CODES]
    is_runnable = sa.func.coalesce(kind.lifecycle.ready(), False) & holds.is_free(items.id)
    is_stuck = items.state.in_(kind.active) & ~is_runnable
    return items.state.in_(failed) | is_stuck | ((items.reason > "") & (items.reason != "canceled"))
