"""Move branches, and fast-forward the user's checkout when that is safe."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from resources.fault_points import Point, around
from resources.git.checkouts import Worktree, read_record_file, users_worktrees
from resources.git.command import BranchMoved, Git, GitError, WouldTouchWork
from resources.git.objects import ABSENT, changed_entries, find, is_ancestor
from resources.text import printable

_STALE_LOCK_SECONDS = 60
_FILES_NAMED = 20
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_START": "bisect",
}
# While HEAD is detached for a rebase or a bisect, these name the branch that it will return to.
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


def set_branch(git: Git, git_dir: Path, branch: str, commit: str) -> None:
    ref = _ref(git, branch)
    with around(Point.BRANCH_MOVE), git.locked(git_dir) as git:
        current = find(git, ref)
        checkouts = _checkouts_of(git, git_dir, branch)
        if current is None or not checkouts:
            _remove_stale_lock(git_dir / f"{ref}.lock")
            git.run("update-ref", "-m", "backline", ref, commit, current or "")
        elif is_ancestor(git, current, commit):
            _fast_forward(git, checkouts, branch, current, commit)
        elif not is_ancestor(git, commit, current):
            raise BranchMoved(
                f"{branch} is checked out in {printable(str(checkouts[0].folder))} and has commits "
                f"that {commit[:12]} lacks. Switch to another branch there, then try again."
            )


def advance(git: Git, git_dir: Path, branch: str, old: str, new: str) -> None:
    ref = _ref(git, branch)
    with git.locked(git_dir) as git:
        current = find(git, ref)
        if current and is_ancestor(git, new, current):
            return
        _expect(branch, current, old)
        if not is_ancestor(git, old, new):
            raise GitError(f"{new[:12]} does not follow from {branch}. Merge the two first.")
        try:
            if checkouts := _checkouts_of(git, git_dir, branch):
                _fast_forward(git, checkouts, branch, old, new)
            else:
                git.run("update-ref", "-m", "backline: fast-forward", ref, new, old)
        except GitError:
            _expect(branch, find(git, ref), old)  # The user may have committed just now.
            raise


def _ref(git: Git, branch: str) -> str:
    ref = f"refs/heads/{branch}"
    invalid = branch == "HEAD" or branch.startswith("-") or printable(branch) != branch
    if invalid or git.answer("check-ref-format", ref) is None:
        raise GitError(f"'{printable(branch)}' is not a name that git allows for a branch.")
    return ref


def _expect(branch: str, current: str | None, old: str) -> None:
    if current != old:
        now = f"is at {current[:12]}" if current else "is gone"
        raise BranchMoved(f"The branch {branch} was at {old[:12]}, and now {now}.")


def _checkouts_of(git: Git, git_dir: Path, branch: str) -> list[Worktree]:
    """Return the user's checkouts of a branch. A deleted one counts only if it is locked."""
    checkouts = []
    for worktree in users_worktrees(git, git_dir):
        if worktree.folder.exists() or (worktree.record / "locked").exists():
            head = git.using(GIT_DIR=str(worktree.record)).answer("symbolic-ref", "-q", "HEAD")
            names = {head, *(read_record_file(worktree.record / file) for file in _RETURNS_TO)}
            if names & {branch, f"refs/heads/{branch}"}:
                checkouts.append(worktree)
    return checkouts


def _fast_forward(git: Git, checkouts: list[Worktree], branch: str, old: str, new: str) -> None:
    if old == new:
        return
    worktree = checkouts[0]
    git = replace(git, folder=worktree.folder)

    def refusal(why: str) -> WouldTouchWork:
        return WouldTouchWork(f"{branch} is checked out in {git.place}, {why}, then try again.")

    def would_overwrite(paths: list[str]) -> WouldTouchWork:
        names = ", ".join(map(printable, paths[:_FILES_NAMED]))
        more = " and more" if len(paths) > _FILES_NAMED else ""
        return refusal(f"with uncommitted work in the way: {names}{more}. Commit or move it")

    if len(checkouts) > 1:
        other = printable(str(checkouts[1].folder))
        raise refusal(f"and in {other} too. Switch one of them to another branch")
    if not worktree.folder.exists():
        raise refusal("which is missing. Restore it, or remove that worktree")
    for file, operation in _UNFINISHED.items():
        if (worktree.record / file).exists():
            raise refusal(f"in the middle of a {operation}. Finish or abort that")
    # Git would silently restore a file that the user has deleted.
    written = {p for p, (_, now) in changed_entries(git, old, new).items() if now.mode != ABSENT}
    if deleted := written.intersection(git.records("ls-files", "--deleted")):
        raise would_overwrite(sorted(deleted))
    result = git.using(
        GIT_CONFIG_COUNT="1",
        GIT_CONFIG_KEY_0=f"branch.{branch}.mergeOptions",
        GIT_CONFIG_VALUE_0="",
        GIT_REFLOG_ACTION="backline",
    ).attempt(
        *("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore"),
        *("--no-verify-signatures", new),
    )
    if result.returncode:
        stderr_lines = result.stderr.decode(errors="replace").split("\n")
        paths = [line[1:] for line in stderr_lines if line.startswith("\t")]
        paths += [record.split("\t", 1)[1] for record in git.records("ls-files", "--unmerged")]
        raise would_overwrite(sorted(set(paths))) if paths else git.failure(result)


def _remove_stale_lock(lock: Path) -> None:
    """Delete a stale ref lock. Git holds one only briefly, so an old one is from a killed git."""
    with suppress(OSError):
        if time.time() - lock.stat().st_mtime > _STALE_LOCK_SECONDS:
            lock.unlink()
