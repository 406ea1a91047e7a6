"""The task's branch, which a person may commit to as well."""

from itertools import count, takewhile

from pipelines.agent_org.records import Task
from resources.git import Repository


def publish(repo: Repository, task: Task, commit: str) -> None:
    """Move the branch. A person's commits that it would lose get a branch of their own first."""
    tip = repo.find(f"refs/heads/{task.branch}")
    # The same files in another commit are our own, from before a kill.
    if tip and tip != task.head and repo.changes(tip, commit):
        kept = set_aside(repo, task)
        holders = (task.head, commit, *(f"refs/heads/{name}" for name in kept))
        if not any(repo.is_ancestor(tip, lease) for lease in holders):
            repo.set_branch(_kept_branch(task, len(kept) + 1), tip)
    repo.set_branch(task.branch, commit)


def set_aside(repo: Repository, task: Task) -> list[str]:
    names = (_kept_branch(task, number) for number in count(1))
    return list(takewhile(lambda name: repo.find(f"refs/heads/{name}"), names))


def _kept_branch(task: Task, number: int) -> str:
    return f"{task.branch}-kept-{number}"
