"""Reverts a deployment's change on its branch with a new commit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pipelines.deploys.records import Deployment
from resources.errors import WorkError
from resources.fault_points import Point, around
from resources.git import BranchMoved, Repository, WouldTouchWork

_TRIES = 5


@dataclass(frozen=True)
class Reverted:
    """The outcome of a revert. `branch` is None when there was nothing to revert."""

    branch: str | None
    message: str


def revert(
    repo: Repository,
    deployment: Deployment,
    intended: Sequence[str],
    save_intent: Callable[[str], None],
) -> Reverted:
    """Undo all that the deployment added to the previous release, and nothing that came later.

    `save_intent` stores the revert's commit before a branch is moved, so it is never made twice.
    `intended` holds those stored so far for this commit, by earlier deployments of it too.
    """
    bad, own_branch = deployment.commit_id, f"backline/revert-{deployment.id}"
    good = repo.merge_base(deployment.previous.commit, bad)
    if good is None or good == bad:
        return Reverted(None, "It added no commit to the previous release, so none was reverted.")
    body = [f"This reverts commit {bad}, rolled back in {deployment.id}:", *repo.log(good, bad)]
    message = "\n".join([f"Revert {bad[:12]}\n", *body[:50]])
    made = [commit for commit in intended if repo.find(commit)]
    for _ in range(_TRIES):
        tip = deployment.branch and repo.find(f"refs/heads/{deployment.branch}")
        if tip and any(repo.is_ancestor(commit, tip) for commit in made):
            return Reverted(deployment.branch, f"The change was reverted on {deployment.branch}.")
        branch = deployment.branch if tip and repo.is_ancestor(bad, tip) else None
        onto = tip if tip and branch else bad
        undone = repo.revert(good, bad, onto, message)
        if undone.conflicts:
            files = ", ".join(undone.conflicts[:10])
            reason = (
                f"the revert of {bad[:12]} on {branch} conflicts with later commits, in {files}"
            )
            raise WorkError("revert_conflict", reason)
        if undone.commit == onto:
            return Reverted(None, "The change was already gone from its branch.")
        save_intent(undone.commit)
        why = "The commit is not from a local branch"
        try:
            if branch:
                with around(Point.REVERT):
                    repo.advance(branch, onto, undone.commit)
                return Reverted(branch, f"The change was reverted on {branch}.")
        except BranchMoved:
            continue
        except WouldTouchWork:
            why = f"Uncommitted work is in the way on {branch}"
        repo.set_branch(own_branch, undone.commit)
        return Reverted(own_branch, f"{why}, so the revert waits on {own_branch}.")
    raise WorkError("revert_conflict", f"{deployment.branch} kept moving during the revert")
