"""What a person can do with a validated task: merge it, or ask for a revision."""

import sqlalchemy as sa

from pipelines.agent_org import artifacts, lifecycle
from pipelines.agent_org.kind import TASKS
from pipelines.agent_org.records import RevisionRequest, Task, clean
from pipelines.agent_org.states import TASK, TaskState
from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source
from resources.errors import Refused
from resources.git import Repository
from resources.home import Home
from resources.store.machines import move
from resources.system.platform import refuse_on_windows


def merge(home: Home, task_id: str) -> Item:
    """Queue the merge of a validated task. Asking again does nothing twice."""
    refuse_on_windows("Coding tasks")
    item = Item(TASKS, task_id)
    with home.store.write() as tx:
        task = Task.load(tx, items.lock(tx, item).id)
        if not (task.is_validated or task.merged):
            why = f"{task_id} is {task.state}, and only validated work can be merged."
            if task.revisions:
                why += f" `git merge {task.start[:12]}` merges the work before its last revision."
            raise Refused(why)
        _set_merge(tx, task, True)
        continue_to_merge(tx, task)
    return item


def continue_to_merge(tx: sa.Connection, task: Task) -> None:
    item = Item(TASKS, task.id)
    if task.state != TaskState.DONE:
        items.retry_in(tx, item, RetryRequest(Source.RESUBMISSION))
    elif not task.merged:
        move(tx, TASK, task.id, TaskState.DONE, TaskState.VALIDATING)
        items.dispatch_again(tx, item)


def revise(home: Home, task_id: str, text: str, *, merge: bool = False) -> Item:
    """Plan, code and validate a change on top of a validated task's branch, with new rounds."""
    refuse_on_windows("Coding tasks")
    item, text = Item(TASKS, task_id), clean(text, "revision")
    with home.store.write() as tx:
        task = Task.load(tx, items.lock(tx, item).id)
        if task.revisions and task.revisions[-1].text == text:  # The same request again.
            if merge:
                _set_merge(tx, task, True)
            if merge or task.state != TaskState.DONE:
                continue_to_merge(tx, task)
            return item
        stopped = (TaskState.DONE, TaskState.BLOCKED, TaskState.CANCELED)
        if not (task.is_validated and task.state in stopped):
            raise Refused(
                f"{task_id} is {task.state}, not done. "
                f"`backline resume {task_id} --note TEXT` tells its agents something."
            )
        _set_merge(tx, task, merge)
        artifacts.remove_pull_request(tx, task)
        _start_revision(tx, task, text)
        items.dispatch_again(tx, item)
    return item


def _start_revision(tx: sa.Connection, task: Task, text: str) -> None:
    assert task.verdict
    start, base, is_in_base = _revision_start(task)
    counted = {run.command for run in task.verdict.runs if run.counts}
    revision = RevisionRequest(
        text=text,
        start_commit=start,
        commands=tuple(each for each in task.planned.commands if each in counted),
        may_change=tuple(task.planned.may_change),
        was_weak=task.is_weak and not is_in_base,
        failing_to_passing=task.evidence.failing_to_passing if task.evidence else (),
    )
    lifecycle.enter(
        tx,
        task.id,
        task.state,
        TaskState.PLANNING,
        revisions=[each.model_dump(mode="json") for each in (*task.revisions, revision)],
        # The Reviewer's tests are ordinary tests of the branch from now on.
        plan=task.planned.model_dump(mode="json", exclude={"review_tests", "vetoes"}),
        base_commit=base,
        benchmark_commit=start,
        head_commit=start,
        verdict=None,
        merged=False,
        is_set_up=False,
        loop_round=task.loop_round + 1,
        rounds_allowed=task.loop_round + lifecycle.ROUNDS,
    )


def _revision_start(task: Task) -> tuple[str, str, bool]:
    """Return the commit to continue from, its base, and whether that base holds the work so far.

    The branch may have gained a person's commits, or been rebased or merged.
    """
    repo, base = Repository.open(task.request.repo), task.base_commit
    if repo.find(task.head) is None:
        raise Refused(f"{repo.root} no longer has this task's work, commit {task.head[:12]}.")
    tip = repo.find(f"refs/heads/{task.branch}")
    start = tip if tip and tip != base and repo.is_ancestor(base, tip) else task.head
    target = task.request.base_branch and repo.find(f"refs/heads/{task.request.base_branch}")
    if target and repo.is_ancestor(start, target):
        start = target
    if target and (shared := repo.merge_base(start, target)) and repo.is_ancestor(base, shared):
        base = shared
    return start, base, start == base


def _set_merge(tx: sa.Connection, task: Task, merge: bool) -> None:
    if merge and task.request.base_branch is None:
        raise Refused(
            f"{task.id} did not start from a branch, so there is none to merge into. "
            f"Run `git merge {task.branch}` where you want it."
        )
    lifecycle.save(tx, task.id, request=task.request.model_dump(mode="json") | {"merge": merge})
