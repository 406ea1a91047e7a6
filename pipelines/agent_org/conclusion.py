"""What follows a verdict: the next round, or `done`, with the merge if one was asked for."""

from pipelines.agent_org import artifacts, lifecycle
from pipelines.agent_org.agents.protocol import NeedsPerson
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import ORG, Graph, Org
from pipelines.agent_org.workshop import Workshop
from resources.git import BranchMoved, WouldTouchWork
from resources.store.machines import move


def bug_in_hand(shop: Workshop) -> str | None:
    """The bug of a validation that has just failed."""
    graph, verdict = shop.graph(Org.VALIDATING), shop.task().verdict
    failed = graph and graph.state is Graph.DONE and verdict and verdict.faults
    return bugs.failure_id(graph.id) if graph and failed else None


def conclude(shop: Workshop) -> None:
    graph = shop.graph(Org.VALIDATING)
    if graph is None or graph.state is not Graph.DONE:
        return
    if bug_id := bug_in_hand(shop):
        with shop.advancing(Org.VALIDATING) as (tx, task):
            if (bug := Bug.load(tx, bug_id)).route:
                lifecycle.route(tx, task, bug.route, bug.title)
        return
    task = shop.task()
    with shop.sorting_errors():
        if task.request.merge and not _merge(shop, task):
            return
        shop.clear_away()
    where = f"Merged into {task.request.base_branch}" if task.request.merge else f"On {task.branch}"
    said = f"{where}, as {task.head[:12]}, whose tests passed."
    with shop.advancing(Org.VALIDATING) as (tx, _):
        move(tx, ORG, task.id, Org.VALIDATING, Org.DONE, message=said, merged=task.request.merge)


def _merge(shop: Workshop, task: Task) -> bool:
    """Whether the base now holds the validated commit. Anything else is validated first.

    The stored verdict is the intent, and the branch is looked at before it is moved, so a merge
    that a kill hid is found and not repeated.
    """
    repo, base = shop.repo, task.request.base_branch or ""
    if (tip := repo.find(f"refs/heads/{base}")) is None:
        raise _conflict(f"The branch {base} no longer exists. Restore it.")
    if repo.is_ancestor(task.head, tip):
        return True
    if not repo.is_ancestor(task.base_commit, tip):
        raise _conflict(f"{base} was rewritten, and no longer holds {task.base_commit[:12]}.")
    # A person may have resolved a conflict on the task's branch.
    theirs = repo.find(f"refs/heads/{task.branch}")
    ours = theirs if theirs and repo.is_ancestor(task.head, theirs) else task.head
    merge = repo.merge(ours, tip, f"Merge {base} into {task.branch}")
    if merge.conflicts:
        raise _conflict(
            f"{base} has moved, and conflicts in {', '.join(merge.conflicts[:10])}. "
            f"Merge {base} into {task.branch} yourself."
        )
    if merge.commit != task.head:
        benchmark = repo.merge(task.benchmark, tip, f"Merge {base}").commit
        repo.set_branch(task.branch, merge.commit)
        commits = {"base_commit": tip, "benchmark_commit": benchmark, "head_commit": merge.commit}
        diff = repo.diff(tip, merge.commit)
        with shop.advancing(Org.VALIDATING) as (tx, _):
            artifacts.write(tx, shop.home.results, task, {"diff": diff})
            lifecycle.validate_again(tx, task.id, **commits)
        return False
    with shop.advancing(Org.VALIDATING):
        pass  # A task that was canceled or taken over just now must not be merged by this run.
    try:
        repo.advance(base, tip, task.head)
    except BranchMoved:
        return False
    except WouldTouchWork as error:
        raise _conflict(str(error)) from None
    return True


def _conflict(message: str) -> NeedsPerson:
    return NeedsPerson("merge_conflict", message)
