"""Read git's records of a repository's worktrees."""

import os
from dataclasses import dataclass
from pathlib import Path

from resources.digest import digest
from resources.git.command import Git

_OURS = f"backline-{'[0-9a-f]' * 16}"


@dataclass(frozen=True)
class Worktree:
    """A checkout, and its record: the folder in which git keeps its HEAD and index."""

    folder: Path
    record: Path


def record_for(git_dir: Path, folder: Path) -> Path:
    """Return the record's path, derived from the folder so that it survives a lost `.git`."""
    return git_dir / "worktrees" / f"backline-{digest(str(folder), length=16)}"


def our_records(git_dir: Path) -> list[Path]:
    return list(git_dir.glob(f"worktrees/{_OURS}"))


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
