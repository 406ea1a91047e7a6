"""Moves the task's branch without losing commits that a person made on it."""

from itertools import count, takewhile

from pipelines.agent_org.records import Task
from resources.git import Repository


def publish_branch(repo: Repository, task: Task, commit: str) -> None:
    """Move the branch, first saving any commits by a person on a `-kept-` branch."""
    tip = repo.find(f"refs/heads/{task.branch}")
    # The same files in another commit are our own, from before a kill.
    if tip and tip != task.head and repo.changes(tip, commit):
        kept = kept_branches(repo, task)
        refs = (task.head, commit, *(f"refs/heads/{name}" for name in kept))
        if not any(repo.is_ancestor(tip, ref) for ref in refs):
            repo.set_branch(_kept_branch(task, len(kept) + 1), tip)
    repo.set_branch(task.branch, commit)


def kept_branches(repo: Repository, task: Task) -> list[str]:
    names = (_kept_branch(task, number) for number in count(1))
    return list(takewhile(lambda name: repo.find(f"refs/heads/{name}"), names))


def _kept_branch(task: Task, number: int) -> str:
    return f"{task.branch}-kept-{number}"
