"""List worktrees, and create and remove Backline's own. A half-made one is treated as absent."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from resources.digest import digest
from resources.git.command import Git, GitError
from resources.git.objects import SUBMODULE, entries, find
from resources.text import printable

_OURS = f"backline-{'[0-9a-f]' * 16}"


# Written in the record last, and removed first.
_COMPLETE_MARKER = "backline-whole"


@dataclass(frozen=True)
class Worktree:
    """A checkout, and its record: the folder in which git keeps its HEAD and index."""

    folder: Path
    record: Path


def record_for(git_dir: Path, folder: Path) -> Path:
    """Return the record's path, derived from the folder so that it survives a lost `.git`."""
    return git_dir / "worktrees" / f"backline-{digest(str(folder), length=16)}"


def users_worktrees(git: Git, git_dir: Path) -> list[Worktree]:
    """Return the user's worktrees.

    It reads the records, because `git worktree list` cannot print every path before git 2.36.
    """
    found = []
    if main := _main_folder(git, git_dir):
        found.append(Worktree(main, git_dir))
    for record in git_dir.glob("worktrees/*"):
        if not record.match(_OURS) and (link := read_record_file(record / "gitdir")):
            found.append(Worktree((record / link).parent.resolve(), record))
    return found


def read_record_file(file: Path) -> str | None:
    """Read a one-line file in a worktree's record, or return None."""
    try:
        return os.fsdecode(file.read_bytes()).removesuffix("\n")
    except OSError:
        return None


def _main_folder(git: Git, git_dir: Path) -> Path | None:
    if Path(git.line("rev-parse", "--absolute-git-dir")).resolve() == git_dir:
        return git.folder
    main = Git(git_dir.parent).using(GIT_DIR=str(git_dir))
    if main.line("rev-parse", "--is-bare-repository") == "true":
        return None
    return Path(main.line("rev-parse", "--show-toplevel"))


def make(git: Git, git_dir: Path, folder: Path, commit: str) -> None:
    submodules = _submodules(git, commit)  # Fails on an unknown commit, before anything is lost.
    record = record_for(git_dir, folder)
    with git.locked(git_dir) as git, _translate_errors(folder):
        _clear(git, git_dir, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Git names the record after the folder that it was first made in.
        first = str(folder.with_name(record.name))
        git.run("worktree", "add", "--quiet", "--detach", "--no-checkout", first, commit)
        git.run("worktree", "move", first, str(folder))
        git.working_in(folder, record).run("read-tree", "--reset", "-u", commit)
        _copy_submodules(git, git.folder, folder, submodules)
        (record / _COMPLETE_MARKER).touch()


def is_complete(git_dir: Path, folder: Path) -> bool:
    try:
        return (record_for(git_dir, folder) / _COMPLETE_MARKER).exists() and any(folder.iterdir())
    except OSError:
        return False


def remove(git: Git, git_dir: Path, folder: Path) -> None:
    with git.locked(git_dir) as git, _translate_errors(folder):
        _clear(git, git_dir, folder)


def _clear(git: Git, git_dir: Path, folder: Path) -> None:
    theirs = [git_dir, *(worktree.folder for worktree in users_worktrees(git, git_dir))]
    if any(place.is_relative_to(folder) for place in theirs) or _is_tracked(git, folder):
        raise GitError(f"{printable(str(folder))} holds your own files. Use another folder.")
    record = record_for(git_dir, folder)
    (record / _COMPLETE_MARKER).unlink(missing_ok=True)
    _delete(folder)
    _delete(folder.with_name(record.name))
    # We hold the lock, so incomplete records are stale. Git refuses new worktrees while one exists.
    for each in list(git_dir.glob(f"worktrees/{_OURS}")):
        if not (each / _COMPLETE_MARKER).exists():
            _delete(each)


def _is_tracked(git: Git, folder: Path) -> bool:
    literal = git.using(GIT_LITERAL_PATHSPECS="1")
    return folder.is_relative_to(git.folder) and bool(literal.records("ls-files", str(folder)))


def _submodules(git: Git, commit: str) -> dict[str, str]:
    return {path: e.id for path, e in entries(git, commit).items() if e.mode == SUBMODULE}


def _copy_submodules(git: Git, source: Path, folder: Path, submodules: dict[str, str]) -> None:
    """Check out each submodule's commit, if the user's copy of that submodule has it."""
    for path, commit in submodules.items():
        theirs = source / path / ".git"
        module = git.working_in(folder / path, theirs)
        if theirs.exists() and find(module, commit):
            with module.with_own_index() as copying:
                copying.run("read-tree", "--reset", "-u", commit)
            _copy_submodules(git, source / path, folder / path, _submodules(module, commit))


def _delete(path: Path) -> None:
    """Delete a tree, including read-only folders, without following symlinks."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(stat.S_IRWXU)
    for parent, names, _ in os.walk(path):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


@contextmanager
def _translate_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GitError(printable(f"The checkout in {folder} cannot be changed: {error}.")) from None
