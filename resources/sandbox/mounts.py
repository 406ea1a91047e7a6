"""Mount dependency folders and git's data into a worktree, leaving nothing to commit."""

import os
import re
import stat
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from resources.llm.errors import CallAborted
from resources.sandbox.process import POLL_SECONDS, Mount, failure
from resources.system.posix import lock_descriptor

_IGNORE_ALL = "# Lent by Backline.\n*\n"
_GIT_INSIDE = Path("/run/backline/git")
_GIT_SHARED = ("objects", "refs", "packed-refs", "reftable", "shallow", "HEAD")
_GIT_OWN = ("HEAD", "index", "sharedindex.*", "reftable")
# How to read the repository. Any other setting may hold a token.
_GIT_SETTINGS = (
    r"^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol)"
    r"|extensions\.(objectformat|refstorage))$"
)


@contextmanager
def folder_lock(folder: Path, stopping: Callable[[], bool]) -> Iterator[None]:
    """Lock a folder for one command, since a second could move the first one's mount points."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while not stopping():
            with suppress(BlockingIOError):
                lock_descriptor(handle, wait=False)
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
                ignore = place / ".gitignore"
                if ignore.is_file() and ignore.read_bytes() == _IGNORE_ALL.encode():
                    ignore.unlink()
            place.rmdir()


def _links_to(link: Path, source: Path) -> bool:
    return link.is_symlink() and link.readlink() == source


def untracked(checkout: Path) -> list[Path]:
    """List untracked and ignored entries. A folder with no tracked file is one entry."""
    listed = _git(checkout, "ls-files", "--others", "--directory", "-z")
    if listed.returncode:
        raise failure(f"git cannot list {checkout}: {os.fsdecode(listed.stderr).strip()}")
    return [Path(name) for name in os.fsdecode(listed.stdout).split("\0") if name]


def git_mounts(
    folder: Path, root: Path, git_dir: Path, scratch: Path, unlisted: Iterable[Path]
) -> Iterator[Mount]:
    """Yield mounts for git's objects and the worktree's index, without settings, hooks or logs.

    The worktree is mounted at the repository's path, so it gets a new `.git` file.
    """
    if not os.path.lexists(folder / ".git"):
        return
    own = _worktree_git_dir(folder, git_dir)
    view, inside = scratch / "git", _GIT_INSIDE / "worktrees" / "task"
    excluded = git_dir / "info" / "exclude"
    patterns = [os.fsdecode(excluded.read_bytes())] if excluded.is_file() else []
    patterns += ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", str(path)) for path in unlisted]
    written = {
        _GIT_INSIDE / "config": _git_settings(git_dir),
        _GIT_INSIDE / "info" / "exclude": "\n".join(patterns),
        inside / "commondir": "../..",
        root / ".git": f"gitdir: {inside}",
    }
    view.mkdir()
    for at, text in written.items():
        (view / at.name).write_bytes(os.fsencode(f"{text}\n"))
        yield Mount("ro-bind", at, view / at.name)
    for name in _GIT_SHARED:
        yield Mount("ro-bind-try", _GIT_INSIDE / name, git_dir / name)
    if (alternates := git_dir / "objects/info/alternates").is_file():
        for line in alternates.read_text().splitlines():
            if line.startswith("/"):
                yield Mount("ro-bind-try", Path(line), Path(line))
    for pattern in _GIT_OWN:
        for path in own.glob(pattern):
            yield Mount("ro-bind-try", inside / path.name, path)


def _worktree_git_dir(folder: Path, git_dir: Path) -> Path:
    link = folder / ".git"
    if link.is_file() and not link.is_symlink():
        named = os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()
        if (own := (folder / named).resolve()).parent == git_dir / "worktrees":
            return own
    raise failure(f"{folder} is not a worktree of {git_dir}.")


def _git_settings(git_dir: Path) -> str:
    found = _git(git_dir, "config", "--file", "config", "--get-regexp", _GIT_SETTINGS).stdout
    return re.sub(r"(?m)^(\w+)\.(\w+) ", r"[\1]\n\2 = ", os.fsdecode(found))


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments],
        cwd=folder,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
