"""Mount dependency folders into a worktree for one command, leaving nothing to commit."""

import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from resources.llm.errors import CallAborted
from resources.sandbox.process import POLL_SECONDS, failure

_IGNORE_ALL = "# Lent by Backline.\n*\n"


@contextmanager
def folder_lock(folder: Path, stopping: Callable[[], bool]) -> Iterator[None]:
    """Lock a folder for one command, since a second could move the first one's mount points."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while not stopping():
            with suppress(BlockingIOError):
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(POLL_SECONDS)
        else:
            raise CallAborted
        yield
    finally:
        os.close(handle)


@contextmanager
def mount_dependencies(
    folder: Path, entries: Mapping[Path, Path], *, mounted: bool
) -> Iterator[list[Path]]:
    """Create a mount point or symlinks in `folder` for each entry. Yield the entries placed."""
    placed = []
    with ExitStack() as undo:
        for entry, source in entries.items():
            place = folder / entry
            if not mounted and _links_to(place, source):
                place.unlink()  # Left by a process that was killed.
            refuse_links(place)
            # The work may have removed the parent, or written a file of its own by this name.
            if not place.parent.is_dir() or place.is_file():
                continue
            undo.callback(_clean_up, place, source)
            (_create_mount_point if mounted else _create_links)(place, source)
            placed.append(entry)
        yield placed


def refuse_links(place: Path) -> None:
    """Raise if `place` or a parent is a symlink, which a mount would follow."""
    for step in (place, *place.parents):
        if step.is_symlink():
            raise failure(f"{step} is a link, where the sandbox needs a folder. Remove the link.")


def _create_mount_point(place: Path, source: Path) -> None:
    # Git records neither an empty folder nor a socket, so a crash leaves nothing to commit.
    with suppress(FileExistsError):
        if source.is_dir():
            place.mkdir()
        else:
            os.mknod(place, stat.S_IFSOCK | 0o600)


def _create_links(place: Path, source: Path) -> None:
    if not source.is_dir():
        place.symlink_to(source)
    elif not place.exists():
        # A folder of links can ignore itself; one link to the folder could be committed.
        place.mkdir()
        (place / ".gitignore").write_text(_IGNORE_ALL)
        for child in source.iterdir():
            if child.name != ".gitignore":
                (place / child.name).symlink_to(child)


def _clean_up(place: Path, source: Path) -> None:
    with suppress(OSError):
        if any(step.is_symlink() for step in place.parents):
            return  # The command made a parent a symlink, so the target is not ours.
        if _links_to(place, source) or stat.S_ISSOCK(place.lstat().st_mode):
            place.unlink()
        elif not place.is_symlink():
            for child in place.iterdir():
                if _links_to(child, source / child.name):
                    child.unlink()
            if [child.name for child in place.iterdir()] == [".gitignore"]:
                _remove_if_ours(place / ".gitignore")
            place.rmdir()


def _remove_if_ours(ignore: Path) -> None:
    if ignore.is_file() and ignore.read_bytes() == _IGNORE_ALL.encode():
        ignore.unlink()


def _links_to(link: Path, source: Path) -> bool:
    return link.is_symlink() and link.readlink() == source
