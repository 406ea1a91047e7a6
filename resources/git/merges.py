"""Merge or revert commits in a temporary folder."""

from dataclasses import dataclass
from pathlib import Path

from resources.git.command import Git, as_input, scratch_folder
from resources.git.commits import commit_tree, stage
from resources.git.errors import GitError
from resources.git.objects import SUBMODULE, entries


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
