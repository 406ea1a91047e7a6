"""Finding items by words, through a folded copy of each item's text.

The copy only rules items out. One that has changed since, or that an older release stored, is read
during the search, so the answer never depends on `refresh`.
"""

import time
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from pipelines.core.kind import Kind
from pipelines.core.tables import search_texts
from resources.folding import fold
from resources.home import Home
from resources.store.database import upsert
from resources.store.tables import Row

_MOST_WORDS = 20
_BATCH = 500
copies = search_texts.c


def may_match(tx: sa.Connection, kind: Kind, typed: str) -> sa.ColumnElement[bool]:
    """Select the items that have all the words, and those without a current copy."""
    if not (words := _words(typed)):
        return sa.true()
    position = sa.func.instr if tx.dialect.name == "sqlite" else sa.func.strpos
    lacks_a_word = (
        (position(copies.text, word) == 0) & (position(copies.id, _as_id(kind, word)) != 1)
        for word in words
    )
    return ~sa.exists().where(_is_current(kind), sa.or_(*lacks_a_word))


def matching(tx: sa.Connection, kinds: Sequence[Kind], ids: Sequence[str], typed: str) -> set[str]:
    """Return those of the ids whose item has each word in its text, or at the start of its id."""
    if not (words := _words(typed)):
        return set(ids)

    def has_words(kind: Kind, row: Row) -> bool:
        text = _text(kind, row)
        return all(word in text or row.id.startswith(_as_id(kind, word)) for word in words)

    return {
        row.id
        for kind in kinds
        for batch in _batches([each for each in ids if each.startswith(f"{kind.name}-")])
        for row in tx.execute(kind.table.select().where(kind.table.c.id.in_(batch)))
        if has_words(kind, row)
    }


def refresh(
    home: Home,
    kinds: Sequence[Kind],
    seconds: float = float("inf"),
    among: Sequence[str] | None = None,
) -> bool:
    """Copy the text of new and changed items. Return False if some are left after `seconds`."""
    deadline = time.monotonic() + seconds
    for kind in kinds:
        ids, has_copy = kind.table.c.id, sa.exists().where(_is_current(kind))
        asked = sa.true() if among is None else ids.in_(among)
        with home.store.read() as tx:
            stale = tx.scalars(sa.select(ids).where(kind.listed, asked, ~has_copy)).all()
        for batch in _batches(stale):
            if time.monotonic() > deadline:
                return False
            # Locked, or a change or a delete could come between the read and the write.
            query = kind.table.select().where(ids.in_(batch))
            with home.store.write() as tx:
                rows = tx.execute(query.with_for_update(read=True, skip_locked=True))
                texts = [{"id": r.id, "as_of": r.updated_at, "text": _text(kind, r)} for r in rows]
                upsert(tx, search_texts, *texts)
    return True


def forget(tx: sa.Connection, item_id: str) -> None:
    """Say that an item's text has changed. That is not needed if its `updated_at` changes too."""
    tx.execute(search_texts.delete().filter_by(id=item_id))


def _is_current(kind: Kind) -> sa.ColumnElement[bool]:
    return (copies.id == kind.table.c.id) & (copies.as_of == kind.table.c.updated_at)


def _words(typed: str) -> list[str]:
    return list(dict.fromkeys(fold(typed).split()))[:_MOST_WORDS]


def _as_id(kind: Kind, word: str) -> str:
    return word if word.startswith(f"{kind.name}-") else f"{kind.name}-{word}"


def _text(kind: Kind, row: Row) -> str:
    return fold("\n".join(dict.fromkeys(filter(None, (row.title, *kind.texts(row))))))


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
