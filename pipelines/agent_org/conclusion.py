"""What follows a verdict: the next round, or `done`, with the merge if one was asked for."""

import sqlalchemy as sa

from pipelines.agent_org import artifacts, commands, lifecycle, summary
from pipelines.agent_org.agents.protocol import NeedsPerson
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.environment.spec import NO_TEST_COMMAND
from pipelines.agent_org.evidence.grading import Evidence
from pipelines.agent_org.records import Bug, Task
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TASK, GraphState, TaskState
from pipelines.agent_org.workspace import kept_branches, publish_branch
from pipelines.core import views
from pipelines.core.errors import Failure
from resources.fault_points import Point, around
from resources.git import BranchMoved, Repository, WouldTouchWork
from resources.store.machines import move
from resources.text import printable


def current_bug(ctx: TaskContext) -> str | None:
    """Return the bug of a validation that has just failed."""
    graph, verdict = ctx.graph(TaskState.VALIDATING), ctx.task().verdict
    failed = graph and graph.state is GraphState.DONE and verdict and verdict.faults
    return bugs.failure_id(graph.id) if graph and failed else None


def conclude(ctx: TaskContext) -> None:
    graph = ctx.graph(TaskState.VALIDATING)
    if graph is None or graph.state is not GraphState.DONE:
        return
    if bug_id := current_bug(ctx):
        with ctx.advancing(TaskState.VALIDATING) as (tx, task):
            if (bug := Bug.load(tx, bug_id)).route:
                lifecycle.route(tx, task, bug.route, bug.title)
            elif bug.category == "environment":
                message = f"The fault is in the environment, not in the work. {bug.detail}"
                lifecycle.block(
                    tx, task.id, task.state, Failure(lifecycle.ENVIRONMENT_FAULT, message)
                )
        return
    task = ctx.task()
    merges = task.request.merge
    if merges and not task.merged and not _merge(ctx, task):
        return
    ctx.workspace.clean_up()
    is_merged = merges or task.merged
    where = f"Merged into {task.request.base_branch}" if is_merged else f"On {task.branch}"
    message = f"{where}, as {task.head[:12]}, whose tests passed."
    if task.evidence and task.is_weak:
        message = f"{where}, as {task.head[:12]}. {_weak(task.evidence)}"
    if kept := kept_branches(ctx.repo, task):
        message += f" Your own commits on its branch were set aside on {', '.join(kept)}."
    said = {"message": message}
    if task.request.test is None:
        said = {"message": f"{message} {NO_TEST_COMMAND}", "next_action": "Give one with --test."}
    with ctx.advancing(TaskState.VALIDATING) as (tx, now):
        if is_merged or not now.request.merge:  # A merge asked for just now is the next pass's.
            move(tx, TASK, task.id, now.state, TaskState.DONE, merged=is_merged, **said)
            _write_pull_request(tx, ctx)
            commands.follow_up_late_reports(tx, task.id)


def _weak(evidence: Evidence) -> str:
    return f"The evidence is weak: {summary.why_weak(evidence)}."


def _write_pull_request(tx: sa.Connection, ctx: TaskContext) -> None:
    if (task := ctx.task_in(tx)).evidence:
        text = summary.pull_request(task, str(views.spend(tx, ctx.lease.item)))
        artifacts.write_pull_request(tx, ctx.home.results, task, text)


def _merge(ctx: TaskContext, task: Task) -> bool:
    """Merge the validated commit, and return False if something must be validated first.

    The stored verdict is the intent, and the branch is looked at before it is moved, so a merge
    that a kill hid is found and not repeated.
    """
    repo, base = ctx.repo, task.request.base_branch or ""
    if (tip := repo.find(f"refs/heads/{base}")) is None:
        raise _conflict(f"The branch {base} no longer exists. Restore it.")
    if repo.is_ancestor(task.head, tip):
        return True
    if not repo.is_ancestor(task.base_commit, tip):
        raise _conflict(f"{base} was rewritten, and no longer holds {task.base_commit[:12]}.")
    accepted = task.request.decisions.accepted_weak_change
    if task.evidence and task.is_weak and task.evidence.change_id != accepted:
        message = f"It is not merged into {base}. {_weak(task.evidence)}"
        raise NeedsPerson(lifecycle.WEAK_EVIDENCE, message)
    if (joined := _join(repo, task, tip)) != task.head:
        _validate_again(ctx, task, tip, joined)
        return False
    with ctx.still_in(TaskState.VALIDATING):
        pass  # A task that was canceled or taken over just now must not be merged by this run.
    try:
        with around(Point.MERGE):
            repo.advance(base, tip, task.head)
    except BranchMoved:
        ctx.lease.made_progress = True  # The next pass validates on the new base.
        return False
    except WouldTouchWork as error:
        raise _conflict(str(error)) from None
    with ctx.lease.fenced_row() as (tx, row):
        lifecycle.save(tx, task.id, merged=True)
        if row.state == TaskState.CANCELED:
            message = f"The cancel came too late: {task.head[:12]} is already merged into {base}."
            lifecycle.save(tx, task.id, message=message)
    return True


def _join(repo: Repository, task: Task, tip: str) -> str:
    """Merge the base into the task's work, using a person's own merge or rebase if any."""
    base, ours = task.request.base_branch, task.head
    if theirs := repo.find(f"refs/heads/{task.branch}"):
        is_rebased = tip != task.base_commit and repo.is_ancestor(tip, theirs)
        ours = theirs if is_rebased or repo.is_ancestor(ours, theirs) else ours
    merge = repo.merge(ours, tip, f"Merge {base} into {task.branch}")
    if paths := ", ".join(map(printable, merge.conflicts[:10])):
        raise _conflict(
            f"{base} has moved, and conflicts in {paths}. "
            f"Merge {base} into {task.branch} yourself, or rebase."
        )
    return merge.commit


def _validate_again(ctx: TaskContext, task: Task, tip: str, joined: str) -> None:
    repo, base = ctx.repo, task.request.base_branch
    merge = repo.merge(task.benchmark, tip, f"Merge {base}")
    # Where the Benchmark's own files conflicted, they are as the person resolved them.
    contents = {path: repo.read(joined, path) for path in merge.conflicts}
    resolved = {path: content for path, content in contents.items() if content is not None}
    benchmark = merge.commit
    if resolved:
        benchmark = repo.commit_files(benchmark, resolved, "Resolve the Benchmark's conflicts")
    reviews_tests = {test.path for test in task.planned.review_tests}
    rest = repo.changes(tip if task.planned.adds_only_tests else benchmark, joined)
    if all(change.path in reviews_tests for change in rest):
        raise _conflict(
            f"{base} now holds the same change, so there is nothing to merge. The task's tests "
            f"are on {task.branch}.",
            "`backline cancel {id}` closes it.",
        )
    publish_branch(repo, task, joined)
    commits = {"base_commit": tip, "benchmark_commit": benchmark, "head_commit": joined}
    diff = repo.diff(tip, joined)
    # A new plan for a revision must start from a commit that holds the new base.
    revisions = [each.model_dump(mode="json") for each in task.revisions]
    if revisions:
        start = repo.merge(task.start, tip, f"Merge {base}")
        revisions[-1]["start_commit"] = joined if start.conflicts else start.commit
    with ctx.advancing(TaskState.VALIDATING) as (tx, _):
        artifacts.write(tx, ctx.home.results, task, {"diff": diff})
        artifacts.remove_pull_request(tx, task)
        # The new base may need other things installed.
        lifecycle.validate_again(
            tx, task.id, is_set_up=False, revisions=revisions or None, **commits
        )


def _conflict(message: str, next_action: str | None = None) -> NeedsPerson:
    return NeedsPerson("merge_conflict", message, next_action=next_action)
