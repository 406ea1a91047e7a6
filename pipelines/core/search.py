"""Finding items by words, in a folded copy of each item's text.

The copy is only a cache. An item that has changed since, or that an older release stored, is read
and folded during the search, so the answer never depends on `refresh`.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Kind
from pipelines.core.tables import search_texts
from resources.folding import fold
from resources.home import Home
from resources.store.database import upsert

_MOST_WORDS = 20
_BATCH = 500
copies = search_texts.c


def matching(tx: sa.Connection, kind: Kind, typed: str) -> sa.ColumnElement[bool]:
    """Select the items in whose text, or at the start of whose id, each of the words is found."""
    if not (words := list(dict.fromkeys(fold(typed).split()))[:_MOST_WORDS]):
        return sa.true()
    starts = {word: f"{kind.name}-{word.removeprefix(f'{kind.name}-')}" for word in words}
    items, stale = kind.table.c, _stale_ids(tx, kind)
    changed = [
        row["id"]
        for rows in _read(tx, kind, stale)
        for row in rows
        if all(word in row["text"] or row["id"].startswith(starts[word]) for word in words)
    ]
    # Not LIKE, which is slower and has wildcards.
    position = sa.func.instr if tx.dialect.name == "sqlite" else sa.func.strpos
    has_words = (
        (position(copies.text, word) > 0) | (position(copies.id, starts[word]) == 1)
        for word in words
    )
    found = sa.select(copies.id).where(copies.kind == kind.name, *has_words)
    unchanged = found.where(copies.id.not_in(_listed(stale)))
    return items.id.in_(unchanged) | items.id.in_(_listed(changed))


def refresh(home: Home, kinds: Sequence[Kind], seconds: float = float("inf")) -> bool:
    """Copy the text of new and changed items. Return False if some are left after `seconds`."""
    deadline = time.monotonic() + seconds
    for kind in kinds:
        with home.store.read() as tx:
            stale = _stale_ids(tx, kind)
        for start in range(0, len(stale), _BATCH):
            if time.monotonic() > deadline:
                return False
            # One transaction, or a change or a delete could come between the read and the write.
            with home.store.write() as tx:
                for rows in _read(tx, kind, stale[start : start + _BATCH], lock=True):
                    for row in rows:
                        upsert(tx, search_texts, row)
    return True


def forget(tx: sa.Connection, item_id: str) -> None:
    """Say that an item's text has changed. That is not needed if its `updated_at` changes too."""
    tx.execute(search_texts.delete().filter_by(id=item_id))


def _stale_ids(tx: sa.Connection, kind: Kind) -> list[str]:
    items = kind.table.c
    is_current = copies.kind == kind.name, copies.id == items.id, copies.as_of == items.updated_at
    return list(tx.scalars(sa.select(items.id).where(kind.listed, ~sa.exists().where(*is_current))))


def _read(
    tx: sa.Connection, kind: Kind, ids: Sequence[str], *, lock: bool = False
) -> Iterator[list[dict[str, Any]]]:
    """Yield these items' rows for `search_texts`, in batches."""
    for start in range(0, len(ids), _BATCH):
        query = kind.table.select().where(kind.table.c.id.in_(ids[start : start + _BATCH]))
        rows = tx.execute(query.with_for_update(read=True, skip_locked=True) if lock else query)
        yield [
            {
                "id": row.id,
                "kind": kind.name,
                "as_of": row.updated_at,
                "text": fold("\n".join(dict.fromkeys(filter(None, (row.title, *kind.texts(row)))))),
            }
            for row in rows
        ]


def _listed(ids: Sequence[str]) -> sa.BindParameter[Any]:
    """Write the ids into the statement, since there may be more than a database takes as values."""
    return sa.bindparam(None, list(ids), sa.Text, expanding=True, literal_execute=True)
