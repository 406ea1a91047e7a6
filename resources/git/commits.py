"""Make, merge and revert commits with a private index, so that no branch or checkout moves."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from resources.git.command import Git, GitError, as_input, scratch_folder
from resources.git.objects import FILE, LINK, SUBMODULE, changed_entries, entries
from resources.text import printable

_CACHES = ("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_ALWAYS_IGNORED = (*_CACHES, "node_modules", ".venv", ".coverage")
_IDENTITY = {"user.name": "Backline", "user.email": "backline@localhost"}


def commit_folder(git: Git, parent: str, message: str) -> str:
    """Commit the files in git's folder. Submodules stay as they are in the parent."""
    with git.with_own_index() as git:
        git.run("read-tree", parent)
        tracked = [path for path, entry in entries(git, parent).items() if entry.mode != SUBMODULE]
        stage(git, tracked)
        _keep_line_endings(git, parent)
        ignoring = ["--exclude-standard", *(f"--exclude={pattern}" for pattern in _ALWAYS_IGNORED)]
        stage(git, _untracked(git, ignoring))
        return _commit_if_changed(git, parent, message)


def commit_files(git: Git, parent: str, files: Mapping[str, bytes], message: str) -> str:
    modes = {path: entry.mode for path, entry in entries(git, parent).items()}
    for path in files:
        if modes.get(path) == SUBMODULE:
            raise GitError(f"{printable(path)} is a submodule, and cannot be written as a file.")
    with git.with_own_index() as git, scratch_folder() as scratch:
        git.run("read-tree", parent)
        copies = [scratch / str(number) for number in range(len(files))]
        for copy, content in zip(copies, files.values(), strict=True):
            copy.write_bytes(content)
        blobs = git.line("hash-object", "-w", "--no-filters", *map(str, copies)).split()
        # Unlike --index-info, this refuses a bad path and a file in the place of a folder.
        additions = [
            word
            for path, blob in zip(files, blobs, strict=True)
            for word in ("--cacheinfo", f"{modes.get(path, FILE)},{blob},{path}")
        ]
        git.run("update-index", "--add", *additions)
        return _commit_if_changed(git, parent, message)


def commit_tree(git: Git, tree: str, parents: list[str], message: str) -> str:
    unset = [
        f"{name}={value}" for name, value in _IDENTITY.items() if not git.answer("config", name)
    ]
    text = message.replace("\0", "").strip().encode(errors="replace") + b"\n"
    parent_flags = [word for parent in parents for word in ("-p", parent)]
    return git.using(*unset).line("commit-tree", "--no-gpg-sign", *parent_flags, tree, stdin=text)


def stage(git: Git, paths: list[str]) -> None:
    """Make the index agree with the folder on these paths.

    `git add` would look into any repository that it met there, and obey its settings.
    """

    @cache
    def is_real(folder: Path) -> bool:
        return Path(os.path.realpath(folder)) == folder

    present: list[str] = []
    gone: list[str] = []
    for path in paths:
        file = git.folder / path
        try:
            is_there = is_real(file.parent) and (file.is_symlink() or file.is_file())
        except OSError as error:
            raise GitError(f"{printable(str(file))} cannot be read: {error.strerror}.") from None
        (present if is_there else gone).append(path)
    if gone:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=as_input(gone))
    if present:
        git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=as_input(present))


def _keep_line_endings(git: Git, parent: str) -> None:
    """Undo line-ending conversion of unedited files that predate a .gitattributes rule."""
    untouched = as_input(
        f"{was.mode} {was.id}\t{path}"
        for path, (was, now) in changed_entries(git, parent, git.line("write-tree")).items()
        if was.mode == now.mode != LINK and _matches_blob(git.folder / path, was.id)
    )
    if untouched:
        git.run("update-index", "-z", "--index-info", stdin=untouched)


def _matches_blob(file: Path, blob: str) -> bool:
    start = hashlib.new("sha1" if len(blob) == 40 else "sha256", b"blob %d\0" % file.stat().st_size)
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: start).hexdigest() == blob


def _untracked(git: Git, ignoring: list[str]) -> list[str]:
    """Return new files, including those in nested repositories. `stage` drops the placeholders."""
    placeholders: list[str] = []
    while True:
        found = git.records("ls-files", "--others", *ignoring)
        # Git names a nested repository as one folder, unless the index has something in it.
        nested = {f"{path}.backline" for path in found if path.endswith("/")} - set(placeholders)
        if not nested:
            return found + placeholders
        empty = git.line("hash-object", "-w", "--stdin")
        lines = as_input(f"{FILE} {empty}\t{path}" for path in nested)
        git.run("update-index", "-z", "--index-info", stdin=lines)
        placeholders += nested


def _commit_if_changed(git: Git, parent: str, message: str) -> str:
    tree = git.line("write-tree")
    if tree == git.line("rev-parse", f"{parent}^{{tree}}"):
        return parent
    return commit_tree(git, tree, [parent], message)


@dataclass(frozen=True)
class Merge:
    """A merged commit. Where there are `conflicts`, its text files hold the markers."""

    commit: str
    conflicts: tuple[str, ...]


def merge(git: Git, git_dir: Path, ours: str, theirs: str, message: str) -> Merge:
    bases = (git.answer("merge-base", "--all", ours, theirs) or "").split()
    if not bases:
        raise GitError(f"{ours[:12]} and {theirs[:12]} share no history, so they cannot be merged.")
    if theirs in bases:
        return Merge(ours, ())
    if ours in bases:
        return Merge(theirs, ())
    with scratch_folder() as folder, git.working_in(folder, git_dir).with_own_index() as git:
        git.run("read-tree", "--reset", "-u", ours)
        # `merge-tree --write-tree` needs no folder, but it needs git 2.38.
        result = git.using(
            "merge.conflictStyle=merge",
            "merge.directoryRenames=false",
            **{f"GITHEAD_{ours}": "ours", f"GITHEAD_{theirs}": "theirs"},
        ).attempt("merge-recursive", *bases, "--", ours, theirs)
        unmerged = git.records("ls-files", "--unmerged")
        conflicts = sorted({record.split("\t", 1)[1] for record in unmerged})
        if result.returncode != (1 if conflicts else 0):
            raise git.failure(result)
        if conflicts:
            _stage_conflicts(git, ours, conflicts)
        commit = commit_tree(git, git.line("write-tree"), [ours, theirs], message)
    return Merge(commit, tuple(conflicts))


def revert(git: Git, git_dir: Path, old: str, new: str, onto: str, message: str) -> Merge:
    undoing = commit_tree(git, f"{old}^{{tree}}", [new], message)
    merged = merge(git, git_dir, onto, undoing, message)
    tree, unchanged = git.line("rev-parse", f"{merged.commit}^{{tree}}", f"{onto}^{{tree}}").split()
    commit = onto if tree == unchanged else commit_tree(git, tree, [onto], message)
    return Merge(commit, merged.conflicts)


def _stage_conflicts(git: Git, ours: str, conflicts: list[str]) -> None:
    stage(git, conflicts)
    # A file that met a folder of the same name was set aside, as `name~ours` or `name~theirs`.
    stage(git, git.records("ls-files", "--others"))
    submodules = as_input(
        f"{SUBMODULE} {entry.id}\t{path}"
        for path, entry in entries(git, ours).items()
        if entry.mode == SUBMODULE and path in conflicts
    )
    git.run("update-index", "-z", "--index-info", stdin=submodules)
