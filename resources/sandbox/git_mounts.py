"""Mount git's objects and the worktree's index, without settings, hooks or logs."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from resources.sandbox.bubblewrap import Mount
from resources.sandbox.process import failure

_INSIDE = Path("/run/backline/git")
_SHARED = ("objects", "refs", "packed-refs", "reftable", "shallow", "HEAD")
_OWN = ("HEAD", "index", "sharedindex.*", "reftable")
# How to read the repository. Any other setting may hold a token.
_SETTINGS = (
    r"^(core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol)"
    r"|extensions\.(objectformat|refstorage))$"
)


def untracked(checkout: Path) -> list[Path]:
    """List untracked and ignored entries. A folder with no tracked file is one entry."""
    listed = _git(checkout, "ls-files", "--others", "--directory", "-z")
    if listed.returncode:
        raise failure(f"git cannot list {checkout}: {os.fsdecode(listed.stderr).strip()}")
    return [Path(name) for name in os.fsdecode(listed.stdout).split("\0") if name]


def git_mounts(
    folder: Path, root: Path, git_dir: Path, scratch: Path, unlisted: Iterable[Path]
) -> Iterator[Mount]:
    """Yield the mounts for git.

    The worktree is mounted at the repository's path, so it gets a new `.git` file.
    """
    if not os.path.lexists(folder / ".git"):
        return
    own = _worktree_git_dir(folder, git_dir)
    view, inside = scratch / "git", _INSIDE / "worktrees" / "task"
    excluded = git_dir / "info" / "exclude"
    patterns = [os.fsdecode(excluded.read_bytes())] if excluded.is_file() else []
    patterns += ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", str(path)) for path in unlisted]
    written = {
        _INSIDE / "config": _settings(git_dir),
        _INSIDE / "info" / "exclude": "\n".join(patterns),
        inside / "commondir": "../..",
        root / ".git": f"gitdir: {inside}",
    }
    view.mkdir()
    for at, text in written.items():
        (view / at.name).write_bytes(os.fsencode(f"{text}\n"))
        yield Mount("ro-bind", at, view / at.name)
    for name in _SHARED:
        yield Mount("ro-bind-try", _INSIDE / name, git_dir / name)
    if (alternates := git_dir / "objects/info/alternates").is_file():
        for line in alternates.read_text().splitlines():
            if line.startswith("/"):
                yield Mount("ro-bind-try", Path(line), Path(line))
    for pattern in _OWN:
        for path in own.glob(pattern):
            yield Mount("ro-bind-try", inside / path.name, path)


def _worktree_git_dir(folder: Path, git_dir: Path) -> Path:
    link = folder / ".git"
    if link.is_file() and not link.is_symlink():
        named = os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()
        if (own := (folder / named).resolve()).parent == git_dir / "worktrees":
            return own
    raise failure(f"{folder} is not a worktree of {git_dir}.")


def _settings(git_dir: Path) -> str:
    found = _git(git_dir, "config", "--file", "config", "--get-regexp", _SETTINGS).stdout
    return re.sub(r"(?m)^(\w+)\.(\w+) ", r"[\1]\n\2 = ", os.fsdecode(found))


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments],
        cwd=folder,
        env={"PATH": os.environ.get("PATH", os.defpath)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
