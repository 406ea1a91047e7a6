"""Taking a deployment's change back out of its branch, by a new commit."""

from collections.abc import Callable
from dataclasses import dataclass

from pipelines.deploys.records import Deployment
from resources.errors import WorkError
from resources.git import BranchMoved, Repository, WouldTouchWork

_TRIES = 5


@dataclass(frozen=True)
class Reverted:
    """`branch` is None when there was nothing to revert."""

    branch: str | None
    message: str


def revert(repo: Repository, deployment: Deployment, intend: Callable[[str], None]) -> Reverted:
    """Undo all that the deployment added to the previous release, and nothing that came later.

    `intend` stores the revert's commit before a branch is moved, so it is never made twice.
    """
    bad, own_branch = deployment.commit_id, f"backline/revert-{deployment.id}"
    good = repo.merge_base(deployment.previous.commit, bad)
    if good is None or good == bad:
        return Reverted(None, "It added no commit to the previous release, so none was reverted.")
    story = [f"This reverts commit {bad}, rolled back in {deployment.id}:", *repo.log(good, bad)]
    message = "\n".join([f"Revert {bad[:12]}\n", *story[:50]])
    intended = deployment.revert_commit
    for _ in range(_TRIES):
        tip = deployment.branch and repo.find(f"refs/heads/{deployment.branch}")
        if tip and intended and repo.is_ancestor(intended, tip):
            return Reverted(deployment.branch, f"The change was reverted on {deployment.branch}.")
        branch = deployment.branch if tip and repo.is_ancestor(bad, tip) else None
        onto = tip if tip and branch else bad
        undone = repo.revert(good, bad, onto, message)
        if undone.conflicts:
            files = ", ".join(undone.conflicts[:10])
            said = f"the revert of {bad[:12]} on {branch} conflicts with later commits, in {files}"
            raise WorkError("revert_conflict", said)
        if undone.commit == onto:
            return Reverted(None, "The change was already gone from its branch.")
        intend(intended := undone.commit)
        why = "No branch holds the commit"
        try:
            if branch:
                repo.advance(branch, onto, intended)
                return Reverted(branch, f"The change was reverted on {branch}.")
        except BranchMoved:
            continue
        except WouldTouchWork:
            why = f"Uncommitted work is in the way on {branch}"
        repo.set_branch(own_branch, intended)
        return Reverted(own_branch, f"{why}, so the revert waits on {own_branch}.")
    raise WorkError("revert_conflict", f"{deployment.branch} kept moving during the revert")
