"""Taking each file that is dropped into the inbox once, when it has stopped growing.

The files are never moved or changed. A refused one gets a note beside it.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from pipelines.core.errors import classify_error
from pipelines.core.kind import Inbox, InboxFile
from pipelines.core.tables import inbox_files
from resources import clock
from resources.errors import Refused, SetupError, WorkError
from resources.home import Home
from resources.media.identity import content_id
from resources.store.database import insert_if_new
from resources.store.tables import Row, deleted_items
from resources.system.files import write_atomic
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
    names = {path: name for name, path in new_files(home, inbox).items()}
    groups = inbox.group(home, list(names)) if names else ()
    return [_take(home, inbox, {names[path]: path for path in paths}) for paths in groups]


def new_files(home: Home, inbox: Inbox) -> dict[str, Path]:
    """Return the files, by name, that are finished and were not taken yet."""
    folder = home.inbox / inbox.name
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        name: (path, signature)
        for name, path, signature in (*_walk(folder, ""), *_look_at(inbox.elsewhere(home)))
        if inbox.accepts(name)
    }
    with home.store.read() as tx:
        was_deleted = sa.exists().where(deleted_items.c.id == seen.item_id).label("was_deleted")
        rows = sa.select(inbox_files, was_deleted).where(seen.folder == inbox.name)
        known = {row.name: row for row in tx.execute(rows)}
    unchanged = {
        name for name, row in known.items() if files.get(name, ("", ""))[1] == row.signature
    }
    for name in (known.keys() & files.keys()) - unchanged:
        # A sync tool that touches a file must not bring a deleted item back.
        if known[name].was_deleted and _is_only_touched(known[name], *files[name]):
            _update(home, inbox, [name], signature=files[name][1])
            unchanged.add(name)
    # Nor must a recorder's disk that is away for a while. Its files are named by their whole paths.
    away = known.keys() - files.keys()
    unchanged |= {name for name in away if known[name].was_deleted and Path(name).is_absolute()}
    _note_changes(home, inbox, known, {n: s for n, (_, s) in files.items()}, unchanged)

    new = [
        InboxFile(
            name, path, known[name].seen_at if name in unchanged else clock.now(), inbox.quiet
        )
        for name, (path, _) in sorted(files.items())
        if name not in unchanged or not (known[name].item_id or known[name].problem)
    ]
    return {file.name: file.path for file in (inbox.finished(home, new) if new else ())}


def refused_files(tx: sa.Connection) -> list[Row]:
    refused = inbox_files.select().where(seen.problem.is_not(None), seen.dismissed_at.is_(None))
    return list(tx.execute(refused.order_by(seen.seen_at)))


def dismiss_file(home: Home, folder: str, name: str) -> None:
    """Stop listing a refused file until it changes. The file and its note stay."""
    refused = inbox_files.update().filter_by(folder=folder, name=name)
    with home.store.write() as tx:
        tx.execute(refused.where(seen.problem.is_not(None)), {"dismissed_at": clock.now()})


def waiting_files(tx: sa.Connection) -> list[Row]:
    """Return the files that wait for a setting to be corrected, oldest first."""
    waiting = inbox_files.select().where(seen.setup_error.is_not(None))
    return list(tx.execute(waiting.order_by(seen.seen_at, seen.name)))


def _is_only_touched(row: Row, path: Path, signature: str) -> bool:
    """Compare the content, or only the size if an older release took the file."""
    is_same_size = row.signature.split()[0] == signature.split()[0]
    return is_same_size and row.content_id in (None, _content_of(path))


def _content_of(path: Path) -> str | None:
    with suppress(WorkError):
        return content_id(path)
    return None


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


def _take(home: Home, inbox: Inbox, files: Mapping[str, Path]) -> InboxResult:
    """Submit a group of files, then record that. If a kill repeats it, it finds the same item."""
    names = ", ".join(files)
    try:
        taken = InboxResult(names, item_id=inbox.submit(home, *files.values()).id)
    except SetupError as error:  # The files stay new, so they are taken once that is fixed.
        _update(home, inbox, files, setup_error=printable(str(error)))
        return InboxResult(names, problem=f"{names} waits. {error}")
    except Refused as error:
        taken = InboxResult(names, problem=printable(str(error)))
        note = f"{taken.problem}\nBackline tries again when the file is saved again.\n"
        for path in files.values():
            with suppress(OSError):
                write_atomic(path.with_name(path.name + NOTE_SUFFIX), note.encode())
    except Exception as error:  # They stay new, and are tried again in a while.
        _update(home, inbox, files, seen_at=clock.now() + _RETRY_AFTER)
        problem = classify_error(error).message
        return InboxResult(names, problem=f"{names} is tried again. {problem}")
    for name, path in files.items() if taken.item_id else ():
        _update(home, inbox, [name], content_id=_content_of(path))
    _update(home, inbox, files, item_id=taken.item_id, problem=taken.problem, setup_error=None)
    return taken


def _update(home: Home, inbox: Inbox, names: Iterable[str], **values: object) -> None:
    rows = inbox_files.update().filter_by(folder=inbox.name).where(seen.name.in_(list(names)))
    with home.store.write() as tx:
        tx.execute(rows, values)


def _look_at(paths: Iterable[Path]) -> Iterator[tuple[str, Path, str]]:
    for path in paths:
        with suppress(OSError):
            if path.is_file():
                yield str(path), path, _signature(path.stat())


def _signature(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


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
                    yield name, folder / entry.name, _signature(entry.stat())
