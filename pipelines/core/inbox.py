"""Taking each file that is dropped into the inbox once, when it has stopped growing.

The files are never moved or changed. A refused one gets a note beside it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from pipelines.core.errors import classify_error
from pipelines.core.kind import Inbox
from pipelines.core.tables import inbox_files
from resources import clock
from resources.errors import Refused, SetupError
from resources.home import Home
from resources.store.database import insert_if_new
from resources.store.tables import Row
from resources.system.files import write_atomic
from resources.system.processes import is_being_written
from resources.text import printable

NOTE_SUFFIX = ".refused.txt"
# Downloads and editors write these beside the real file.
_IGNORED_SUFFIXES = (
    NOTE_SUFFIX,
    ".part",
    ".partial",
    ".crdownload",
    ".download",
    ".tmp",
    ".swp",
    "~",
)
_SYSTEM_FILES = ("desktop.ini", "thumbs.db")
_RETRY_AFTER = timedelta(minutes=1)
seen = inbox_files.c


@dataclass(frozen=True)
class InboxResult:
    name: str
    item_id: str | None = None
    problem: str | None = None


def take_new_files(home: Home, inbox: Inbox) -> list[InboxResult]:
    return [_take(home, inbox, name, path) for name, path in new_files(home, inbox).items()]


def new_files(home: Home, inbox: Inbox) -> dict[str, Path]:
    """Return the files, by name, that have stopped growing and were not taken yet."""
    folder = home.inbox / inbox.name
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        name: (path, signature)
        for name, path, signature in _walk(folder, "")
        if inbox.accepts(name)
    }
    with home.store.read() as tx:
        known = {
            row.name: row for row in tx.execute(inbox_files.select().filter_by(folder=inbox.name))
        }
    unchanged = {
        name for name, row in known.items() if files.get(name, ("", ""))[1] == row.signature
    }
    _note_changes(home, inbox, known, {n: s for n, (_, s) in files.items()}, unchanged)

    return {
        name: files[name][0]
        for name in sorted(unchanged)
        if known[name].item_id is None
        and known[name].problem is None
        and clock.now() - known[name].seen_at >= inbox.quiet
        and not is_being_written(files[name][0])
    }


def refused_files(tx: sa.Connection) -> list[Row]:
    refused = inbox_files.select().where(seen.problem.is_not(None))
    return list(tx.execute(refused.order_by(seen.seen_at)))


def _note_changes(
    home: Home, inbox: Inbox, known: dict[str, Row], signatures: dict[str, str], unchanged: set[str]
) -> None:
    """Forget what has changed or gone, and start the clock for what is new."""
    stale, new = known.keys() - unchanged, signatures.keys() - unchanged
    if not stale and not new:
        return
    with home.store.write() as tx:
        for name in stale:
            tx.execute(inbox_files.delete().filter_by(folder=inbox.name, name=name))
        if new:
            first_seen = {"folder": inbox.name, "seen_at": clock.now()}
            for name in new:  # A tick and a run may both see it.
                row = {"name": name, "signature": signatures[name], **first_seen}
                insert_if_new(tx, inbox_files, row)
    for name in stale:
        if known[name].problem:
            with suppress(OSError):
                (home.inbox / inbox.name / f"{name}{NOTE_SUFFIX}").unlink()


def _take(home: Home, inbox: Inbox, name: str, path: Path) -> InboxResult:
    """Submit a file, then record that. If a kill repeats it, it finds the same item."""
    try:
        taken = InboxResult(name, item_id=inbox.submit(home, path).id)
    except SetupError as error:  # The file stays new, so it is taken once that is fixed.
        return InboxResult(name, problem=f"{name} waits. {error}")
    except Refused as error:
        taken = InboxResult(name, problem=printable(str(error)))
        note = f"{taken.problem}\nBackline tries again when the file is saved again.\n"
        with suppress(OSError):
            write_atomic(path.with_name(path.name + NOTE_SUFFIX), note.encode())
    except Exception as error:
        return _postpone(home, inbox, name, error)
    with home.store.write() as tx:
        outcome = {"item_id": taken.item_id, "problem": taken.problem}
        tx.execute(inbox_files.update().filter_by(folder=inbox.name, name=name), outcome)
    return taken


def _postpone(home: Home, inbox: Inbox, name: str, error: Exception) -> InboxResult:
    """Leave a file new after an unexpected error, and try it again in a while."""
    with home.store.write() as tx:
        later = {"seen_at": clock.now() + _RETRY_AFTER}
        tx.execute(inbox_files.update().filter_by(folder=inbox.name, name=name), later)
    return InboxResult(name, problem=f"{name} is tried again. {classify_error(error).message}")


def _walk(folder: Path, prefix: str) -> Iterator[tuple[str, Path, str]]:
    """Yield each file's name as storable text, its path and its signature."""
    with os.scandir(folder) as entries:
        for entry in entries:
            lower = entry.name.lower()
            if (
                lower.startswith((".", "~$"))
                or lower.endswith(_IGNORED_SUFFIXES)
                or lower in _SYSTEM_FILES
            ):
                continue
            name = prefix + os.fsencode(entry.name).decode(errors="backslashreplace")
            with suppress(OSError):  # It went away while we looked.
                if entry.is_dir(follow_symlinks=False):
                    yield from _walk(folder / entry.name, f"{name}/")
                elif entry.is_file():
                    status = entry.stat()
                    yield name, folder / entry.name, f"{status.st_size} {status.st_mtime_ns}"
