"""Finding items by words, through a folded copy of each item's text and an index of its n-grams.

Both only rule items out. An item that has changed since, or that an older release stored, is read
during the search, so the answer never depends on `refresh`.
"""

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import sqlalchemy as sa

from pipelines.core.kind import Kind
from pipelines.core.tables import search_grams, search_texts
from resources.folding import fold
from resources.home import Home
from resources.store.database import upsert
from resources.store.tables import FULL_TEXT_INDEX, UNINDEXED, Row

_MOST_WORDS = 20
_LONGEST_GRAM = 4
# Each further n-gram of a search costs time, and rules out few more items.
_MOST_GRAMS = 16
# With more candidates than this, it is quicker to read the newest copies until a page is full.
_MOST_CANDIDATES = 1000
_READ_AT_ONCE, _WRITTEN_AT_ONCE = 500, 50
# A process that waits for SQLite's lock tries it every 0.1 s, and would seldom find it free.
_WORK_SECONDS, _PAUSE_SECONDS = 1, 0.15
copies, indexed = search_texts.c, search_grams.c


def may_match(
    tx: sa.Connection, kind: Kind, typed: str, *conditions: sa.ColumnElement[bool]
) -> sa.ColumnElement[bool]:
    """Select the items that meet the conditions, and have all the words or no current copy."""
    is_wanted = sa.and_(sa.true(), *conditions)
    if not (words := _words(typed)):
        return is_wanted
    items = kind.table.c
    position = sa.func.instr if tx.dialect.name == "sqlite" else sa.func.strpos
    lacks_a_word = (
        (position(copies.text, word) == 0) & (position(copies.id, _as_id(kind, word)) != 1)
        for word in words
    )
    is_current = (copies.id == items.id) & (copies.as_of == items.updated_at)
    by_copy = ~sa.exists().where(is_current, sa.or_(*lacks_a_word))
    if (candidates := _candidates(tx, kind, words)) is None:
        return is_wanted & by_copy
    # `IS TRUE` keeps SQLite from taking the index of a condition for the better one.
    return items.id.in_(candidates) & sa.Grouping(is_wanted).is_(True) & by_copy


def matching(tx: sa.Connection, kinds: Sequence[Kind], ids: Sequence[str], typed: str) -> set[str]:
    """Return those of the ids whose item has each word in its text, or at the start of its id."""
    if not (words := _words(typed)):
        return set(ids)

    def has_words(kind: Kind, row: Row) -> bool:
        text = _text(kind, row)
        return all(word in text or row.id.startswith(_as_id(kind, word)) for word in words)

    found = set()
    for kind in kinds:
        own = [each for each in ids if each.startswith(f"{kind.name}-")]
        for start in range(0, len(own), _READ_AT_ONCE):
            rows = kind.table.select().where(kind.table.c.id.in_(own[start:][:_READ_AT_ONCE]))
            found |= {row.id for row in tx.execute(rows) if has_words(kind, row)}
    return found


def refresh(home: Home, kinds: Sequence[Kind], seconds: float = float("inf")) -> bool:
    """Index the new and changed items. Return False if some are left after `seconds`."""
    deadline, pause_at = time.monotonic() + seconds, time.monotonic() + _WORK_SECONDS
    with home.store.read() as tx:
        stale = [kind for kind in kinds if tx.scalar(_unindexed(kind).limit(1))]
    while stale and time.monotonic() < deadline:
        if time.monotonic() >= pause_at:
            time.sleep(_PAUSE_SECONDS)
            pause_at = time.monotonic() + _WORK_SECONDS
        with home.store.write() as tx:
            if _index_some(tx, stale[-1]) < _WRITTEN_AT_ONCE:
                stale.pop()
    return not stale


def forget(tx: sa.Connection, table: sa.Table, item_id: str) -> None:
    """Say that an item's text has changed. That is not needed if its `updated_at` changes too."""
    tx.execute(table.update().filter_by(id=item_id), {"indexed_at": None})
    tx.execute(search_texts.delete().filter_by(id=item_id))


def _candidates(tx: sa.Connection, kind: Kind, words: Sequence[str]) -> list[str] | None:
    """Return the ids of the items that the index does not rule out, or None if they are many."""
    bare = (word.removeprefix(f"{kind.name}-") for word in words)
    grams = (gram for word in bare for gram in _grams(word, min(len(word), _LONGEST_GRAM)))
    wanted = _hashes(kind, islice(filter(None, grams), _MOST_GRAMS))
    if tx.dialect.name == "sqlite":
        index = sa.table(FULL_TEXT_INDEX, sa.column("rowid"), sa.column(FULL_TEXT_INDEX))
        hits = sa.select(index.c.rowid).where(index.c[FULL_TEXT_INDEX].match(" ".join(wanted)))
    else:
        hits = sa.select(indexed.id).where(indexed.grams.bool_op("@>")(_as_array(wanted)))
    rows = tx.scalars(hits.limit(_MOST_CANDIDATES + 1)).all()
    stale = tx.scalars(_unindexed(kind).limit(_MOST_CANDIDATES + 1)).all()
    if len(rows) + len(stale) > _MOST_CANDIDATES:
        return None
    ids = sa.select(indexed.item_id).where(indexed.id.in_(rows))
    return [*stale, *(tx.scalars(ids) if rows else ())]


def _index_some(tx: sa.Connection, kind: Kind) -> int:
    """Index a batch of the kind's new and changed items, and return their number."""
    items = kind.table.c
    batch = kind.table.select().where(UNINDEXED).limit(_WRITTEN_AT_ONCE)
    # Locked, or a change or a delete could come between the read and the write.
    rows = tx.execute(batch.with_for_update(key_share=True, skip_locked=True)).all()
    texts = {row.id: _text(kind, row) for row in rows}
    # After a rollback, release 0.2.0 writes newer copies and leaves the index as it was.
    is_indexed = (copies.id == items.id) & (copies.as_of == items.indexed_at)
    stored = sa.select(copies.id, copies.text).where(is_indexed, items.id.in_(texts))
    # Most changes are moves, which leave the text as it was.
    if changed := dict(sorted(texts.items() - set(map(tuple, tx.execute(stored))))):
        tx.execute(search_grams.delete().where(indexed.item_id.in_(changed)))
        for item_id, text in changed.items():
            words = {item_id.removeprefix(f"{kind.name}-"), *text.split()}
            grams = {gram for n in range(_LONGEST_GRAM) for w in words for gram in _grams(w, n + 1)}
            entry = {"item_id": item_id, "grams": _as_array(_hashes(kind, grams))}
            tx.execute(search_grams.insert().values(entry))
    copied = ({"id": row.id, "as_of": row.updated_at, "text": texts[row.id]} for row in rows)
    upsert(tx, search_texts, *copied)
    tx.execute(kind.table.update().where(items.id.in_(texts)).values(indexed_at=items.updated_at))
    return len(rows)


def _grams(word: str, length: int) -> Iterator[str]:
    """Yield each part of that length. Text without spaces needs more than whole words."""
    return (word[start : start + length] for start in range(len(word) - length + 1))


def _hashes(kind: Kind, grams: Iterable[str]) -> list[str]:
    """Return a number for the kind and one for each n-gram, so that no character is special."""
    tokens = (f"kind {kind.name}", *grams)
    return sorted({str(zlib.crc32(each.encode()) % 10**7) for each in tokens})


def _as_array(numbers: Sequence[str]) -> sa.ColumnElement[str]:
    """Write PostgreSQL's literal for an array, in which SQLite's index sees the same numbers."""
    return sa.literal("{" + ",".join(numbers) + "}")


def _unindexed(kind: Kind) -> sa.Select[str]:
    return sa.select(kind.table.c.id).where(UNINDEXED)


def _words(typed: str) -> list[str]:
    return list(dict.fromkeys(fold(typed).split()))[:_MOST_WORDS]


def _as_id(kind: Kind, word: str) -> str:
    return word if word.startswith(f"{kind.name}-") else f"{kind.name}-{word}"


def _text(kind: Kind, row: Row) -> str:
    return fold("\n".join(dict.fromkeys(filter(None, (row.title, *kind.texts(row))))))
