"""Deleting an item: its rows in one transaction, and then its files and what Dagster has of it.

The transaction records what is left to remove, so a delete that is killed is finished later.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa
from filelock import FileLock

from pipelines.core import commands
from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Item, Kind
from pipelines.core.tables import dismissals, item_delays, notifications, search_grams, search_texts
from resources import clock
from resources.errors import BacklineError, Refused
from resources.frozen import Frozen
from resources.git import Repository
from resources.home import Home
from resources.limits import holds, ledger
from resources.limits.tables import budget_guardrails, unusable_replies, usage_limit_waits
from resources.logs.tables import LogStatus, log_files
from resources.store.database import upsert
from resources.store.tables import USER_PATHS, deleted_items, events, leases, metadata
from resources.system.files import delete_tree
from resources.translation import _

if TYPE_CHECKING:
    import dagster as dg

_STOP_SECONDS = 10
# A sensor's tick that began before a delete may still add the item's partition or a run.
_SETTLED = timedelta(seconds=30)
_SWEPT_AT_ONCE = 50
_SHARED_COLUMNS = (
    events.c.item_id,
    leases.c.item_id,
    item_delays.c.id,
    dismissals.c.id,
    search_texts.c.id,
    search_grams.c.item_id,
    budget_guardrails.c.id,
    usage_limit_waits.c.id,
    unusable_replies.c.item_id,
)
deleted = deleted_items.c


class FilesLeft(BacklineError):
    """An item is deleted, but one of its files is not yet, such as one that Windows holds open."""


class _Remains(Frozen):
    """What a deleted item has left outside the database. `files` are relative to the home."""

    files: tuple[Path, ...]
    repository: Path | None
    run_ids: tuple[str, ...]


def delete(home: Home, item: Item) -> list[Item]:
    """Delete an item and those that cannot do without it, and return them all.

    Raises `Refused` while a worker has one of them, or if its kind still needs it.
    """
    _wait_for_worker_to_stop(home, item)
    with home.store.write() as tx:
        gone = _delete_rows(tx, home, item)
    for each in gone:
        remove_files(home, each.id)
    from resources.runtime.instance import open_if_created, using_storage  # Loads Dagster.

    with using_storage(home), open_if_created(home) or nullcontext() as instance:
        for each in gone:
            _sweep(home, instance, each)
        finish_deletions(home, instance, [item.kind])
    return gone


def finish_deletions(
    home: Home, instance: "dg.DagsterInstance | None", kinds: Collection[Kind]
) -> list[str]:
    """Remove what killed deletes have left, or what has come since. Return the items' ids."""
    by_name = {kind.name: kind for kind in kinds}
    with home.store.read() as tx:
        is_theirs = sa.or_(*(deleted.id.startswith(f"{name}-") for name in by_name))
        waiting = sa.select(deleted.id).where(deleted.sweep_at <= clock.now(), is_theirs)
        ids = list(tx.scalars(waiting.order_by(deleted.sweep_at).limit(_SWEPT_AT_ONCE)))
    for item in (Item(by_name[each.rpartition("-")[0]], each) for each in ids):
        with home.store.write() as tx:  # So that one that keeps failing does not take every tick.
            _update(tx, item.id, sweep_at=clock.now() + _SETTLED)
        with skipping_errors(item.id):
            remove_files(home, item.id)
            _sweep(home, instance, item)
    return ids


def remove_files(home: Home, item_id: str) -> None:
    """Remove a deleted item's files, if any are left. An item with its id does this first."""
    if _remains(home, item_id) is None:
        return
    with FileLock(home.path / "delete.lock"):
        if (remains := _remains(home, item_id)) is None:
            return
        with _explaining_what_is_left(item_id):
            remove_worktrees(remains.repository, home.work / item_id)
            for path in (home.path / each for each in remains.files):
                if path.exists():
                    remove_unless_used(home, path)
            _remove_logs(home, remains.run_ids)
        with home.store.write() as tx:
            _update(tx, item_id, remains=None)


@contextmanager
def _explaining_what_is_left(item_id: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = _("{id} is deleted, but {path} cannot be removed yet: {cause}.")
        raise FilesLeft(
            message.format(id=item_id, path=error.filename, cause=error.strerror)
        ) from None


def remove_unless_used(home: Home, path: Path) -> None:
    """Remove a file or a folder, except for what is an item's input or output folder."""
    _remove_except(path, _paths_in_use(home, path))


def _wait_for_worker_to_stop(home: Home, item: Item) -> None:
    """Give the worker of an item that has just ended, or was just canceled, time to let go."""
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        with home.store.write() as tx:
            commands.end_dead_lease(tx, item)
            row = commands.lock(tx, item)
        if row.claim_token is None or (row.state in item.kind.active and row.reason != "canceled"):
            return
        time.sleep(0.2)


def _delete_rows(tx: sa.Connection, home: Home, item: Item) -> list[Item]:
    commands.end_dead_lease(tx, item)
    row, table = commands.lock(tx, item), item.kind.table
    if row.claim_token is not None:
        raise Refused(_("{id} is running. Cancel it first, then delete it.", id=item.id))
    own = item.kind.lifecycle.delete(tx, home, row)
    others = [gone for each in own.items for gone in _delete_rows(tx, home, each)]
    holds.lift(tx, item.id, probe_now=False)
    folders = (home.results / item.id, home.work / item.id)
    remains = _Remains(
        files=tuple(path.relative_to(home.path) for path in (*folders, *own.files)),
        repository=own.repository,
        run_ids=tuple(tx.scalars(sa.select(leases.c.run_id).filter_by(item_id=item.id))),
    )
    record = {
        "id": item.id,
        "deleted_at": clock.now(),
        "times": 1 + (tx.scalar(sa.select(deleted.times).filter_by(id=item.id)) or 0),
        "last_call": tx.scalar(sa.select(sa.func.max(ledger.calls.id)).filter_by(item_id=item.id)),
        "remains": remains.model_dump(mode="json"),
        "sweep_at": clock.now(),
    }
    upsert(tx, deleted_items, record)
    # Without a newer event SQLite would use the ids of the item's again, which readers have passed.
    last = {"machine": "deletion", "subject": item.kind.name, "to_state": "deleted"}
    tx.execute(events.insert(), {**last, "from_state": row.state, "at": clock.now()})
    for column in (*_SHARED_COLUMNS, table.c.id):
        tx.execute(column.table.delete().where(column == item.id))
    tx.execute(notifications.delete().where(notifications.c.body["id"].as_string() == item.id))
    return [item, *others]


def _sweep(home: Home, instance: "dg.DagsterInstance | None", item: Item) -> None:
    """Remove the item from Dagster, and have that checked again until it has settled."""
    from resources.runtime.partitions import Removal, remove_partition

    def exists() -> bool:
        with home.store.read() as tx:
            return bool(tx.scalar(sa.select(sa.exists().where(item.kind.table.c.id == item.id))))

    name = item.kind.partitions
    removal = remove_partition(instance, name, item.id, exists) if instance else Removal()
    with _explaining_what_is_left(item.id):
        _remove_logs(home, removal.run_ids)
    with home.store.write() as tx:
        deleted_at = tx.execute(sa.select(deleted.deleted_at).filter_by(id=item.id)).scalar_one()
        is_over = clock.now() >= deleted_at + _SETTLED and removal.is_complete
        _update(tx, item.id, sweep_at=None if is_over else clock.now() + _SETTLED)


def _remains(home: Home, item_id: str) -> _Remains | None:
    with home.store.read() as tx:
        stored = tx.scalar(sa.select(deleted.remains).filter_by(id=item_id))
    return _Remains.model_validate(stored) if stored else None


def _update(tx: sa.Connection, item_id: str, **values: object) -> None:
    tx.execute(deleted_items.update().filter_by(id=item_id), values)


def remove_worktrees(repository: Path | None, folder: Path) -> None:
    for worktree in list(folder.glob("*/")) if repository else ():
        with suppress(BacklineError):  # The repository is gone, and its list of worktrees with it.
            Repository.open(repository or folder).remove_checkout(worktree)


def _paths_in_use(home: Home, path: Path) -> set[Path]:
    """Return the inputs and output folders of other items that may be at or under `path`."""

    def strings(value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from strings(each)

    columns = [c for table in metadata.tables.values() for c in table.c if c.info == USER_PATHS]
    with home.store.read() as tx:
        values = [
            list(tx.scalars(sa.select(c).where(sa.cast(c, sa.Text).contains(path.name))))
            for c in columns
        ]
    return {Path(text).resolve() for text in strings(values) if path.name in text}


def _remove_except(path: Path, kept: Collection[Path]) -> None:
    real = path.resolve()
    if real in kept:
        return
    if not any(real in each.parents for each in kept):
        delete_tree(path)
    elif not path.is_symlink():
        for inner in list(path.iterdir()):
            _remove_except(inner, kept)


def _remove_logs(home: Home, run_ids: Collection[str]) -> None:
    """Delete the files. Their records stay, as they do after retention."""
    theirs = log_files.c.run_id.in_(run_ids)
    purged = log_files.update().where(theirs).returning(log_files.c.name)
    with home.store.write() as tx:
        for name in tx.scalars(purged, {"status": LogStatus.PURGED, "purged_at": clock.now()}):
            (home.logs / Path(name).name).unlink(missing_ok=True)
