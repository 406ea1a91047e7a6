"""Removes the `.part` files and the work folders that a killed worker has left.

It never looks in the inbox, where a `.part` file is somebody's download.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from pipelines.core import deletion, views
from pipelines.core.kind import Kind
from pipelines.core.views import Status
from resources import clock
from resources.home import Home
from resources.system.processes import is_being_written
from resources.text import printable

# The names that `write_atomic` and `atomic_output` give. Any other may be a person's.
_OUR_PART = re.compile(r"\.([0-9a-f]{32}|[0-9a-f]+\.[0-9a-f]{8})\.part")
# Those of `task --check` and `restore`, which hold no lease. A backup clears the last one's.
_COMMAND_FOLDERS = ("work/check-*", ".copy-*")
_ABANDONED = timedelta(days=1)
# A command or a page that writes a file has renamed it by then.
_WRITE_SECONDS = 2


def remove(home: Home, kinds: Sequence[Kind]) -> tuple[list[Path], list[str]]:
    """Return what was removed, and a sentence for each thing that could not be."""
    removed, problems = [], []
    for path, repository in _leftovers(home, kinds):
        try:
            deletion.remove_worktrees(repository, path)
            deletion.remove_unless_used(home, path)
            removed += [path] * (not os.path.lexists(path))
        except OSError as error:
            problems.append(f"{path} cannot be deleted: {error.strerror}.")
    return removed, problems


def _leftovers(home: Home, kinds: Sequence[Kind]) -> Iterator[tuple[Path, Path | None]]:
    """Yield each just after checking it, with the repository that has worktrees in it."""
    for kind in kinds:
        for folder in list(home.work.glob(f"{kind.name}-*")):
            if (status := _status(home, kinds, folder.name)) is None:
                yield folder, None
            elif _is_at_work(status):
                continue
            elif kind.work_repository is None:
                yield folder, None
            elif status.is_finished:  # A retry continues in the worktrees of any other.
                with home.store.read() as tx:
                    row = tx.execute(kind.table.select().filter_by(id=folder.name)).one()
                yield folder, kind.work_repository(row)
    for pattern in _COMMAND_FOLDERS:
        yield from ((each, None) for each in list(home.path.glob(pattern)) if _is_abandoned(each))
    parts = {path: _changed_at(path) for path in _parts(home)}
    time.sleep(_WRITE_SECONDS if parts else 0)
    for path, changed_at in parts.items():
        if _changed_at(path) == changed_at and not _may_be_in_use(home, kinds, path):
            yield path, None


def _parts(home: Home) -> Iterator[Path]:
    shared = home.path / "uploads", home.path / "library", home.settings.library_folder
    for top in dict.fromkeys((home.results, *shared)):
        for parent, folders, files in os.walk(top):
            for name in (*folders, *files):
                if _OUR_PART.fullmatch(name) or (top == home.results and name.endswith(".part")):
                    yield Path(parent, name)
    for folder in (home.path, home.dagster):
        yield from (each for each in folder.glob(".*.part") if _OUR_PART.fullmatch(each.name))


def _may_be_in_use(home: Home, kinds: Sequence[Kind], path: Path) -> bool:
    if is_being_written(path):
        return True
    if path.parent.is_relative_to(home.results) and path.parent != home.results:
        owner = _status(home, kinds, path.relative_to(home.results).parts[0])
        return bool(owner and owner.run_id)
    with home.store.read() as tx:
        is_any_running = any(tx.scalar(sa.select(sa.exists().where(k.is_claimed))) for k in kinds)
    return is_any_running and not _is_abandoned(path)


def _status(home: Home, kinds: Sequence[Kind], item_id: str) -> Status | None:
    with home.store.read() as tx:
        return next(iter(views.statuses(tx, kinds, [printable(item_id)])), None)


def _is_at_work(status: Status) -> bool:
    return status.is_unfinished or status.run_id is not None


def _is_abandoned(path: Path) -> bool:
    return _changed_at(path) < (clock.now() - _ABANDONED).timestamp()


def _changed_at(path: Path) -> float:
    """Return when it, or anything directly in it, last changed."""
    with suppress(FileNotFoundError):
        return max(each.lstat().st_mtime for each in (path, *path.glob("*")))
    return time.time()
