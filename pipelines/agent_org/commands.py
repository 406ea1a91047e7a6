"""Submitting a coding task, and reporting a bug."""

import re
from collections.abc import Iterator
from typing import get_args

import sqlalchemy as sa

from pipelines.agent_org import delivery, lifecycle
from pipelines.agent_org.environment.spec import open_repository, resolve, target_branch
from pipelines.agent_org.kind import BUGS, TASKS
from pipelines.agent_org.lifecycle import tasks
from pipelines.agent_org.records import AgentRole, Bug, Decisions, Task, TaskSpec, clean, title_of
from pipelines.agent_org.request import BugRequest, TaskRequest
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TASK, TRACE_ENDED, TaskState, TraceState
from pipelines.agent_org.tables import bugs as bug_rows
from pipelines.agent_org.tables import org_tasks, work_graphs
from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest, Source, find
from resources.claude_code.process import require_claude
from resources.digest import digest
from resources.errors import Refused
from resources.git import Repository
from resources.home import Home
from resources.limits.budgets import require_price
from resources.llm.providers import HOW_TO_ADD_A_MODEL, choose_model
from resources.settings import Settings
from resources.store.database import insert_if_new
from resources.system.platform import refuse_on_windows
from resources.translation import _

_TASKS_SEARCHED = 50


class NoModel(Refused):
    """No provider is set, and the task does not use Claude Code."""


def _spec_for(home: Home, request: TaskRequest, repository: Repository, base: str) -> TaskSpec:
    """Fill the request in from the settings and the repository. Refuse what cannot work."""
    settings, goal = home.settings, clean(request.goal, "goal")
    branch = target_branch(repository, request.base, base)
    role_models = {**role_models_of(settings), **role_models_of(request)}
    if (agent := request.agent or settings.agent) == "claude":
        require_claude(settings)
        model = request.model or settings.claude_model
    elif (model := choose_model(settings, request.model)) is None:
        raise NoModel(f"A task needs a model: {HOW_TO_ADD_A_MODEL}, or pass --agent claude.")
    else:
        role_models = {role: choose_model(settings, m) or m for role, m in role_models.items()}
        with home.store.read() as tx:
            for each in (model, *role_models.values()):
                require_price(tx, settings, each)
    if branch is None and request.merge:
        why = _("{repo} has a detached HEAD", repo=repository.root)
        if request.base:
            why = _("{base} is not one, nor in the current one", base=request.base)
        raise Refused(_("--merge needs a branch, and {why}.", why=why))
    return TaskSpec(
        **dict(resolve(home, request, repository, base)),
        goal=goal,
        base_branch=branch,
        merge=request.merge,
        agent=agent,
        model=model,
        role_models=role_models,
        review_plan=request.review_plan,
    )


def role_models_of(source: Settings | TaskRequest) -> dict[AgentRole, str]:
    named = {role: getattr(source, f"{role}_model") for role in get_args(AgentRole)}
    return {role: model for role, model in named.items() if model}


def _resubmitted(task: Task, request: TaskRequest, spec: TaskSpec) -> TaskSpec:
    """Return the new spec, keeping the person's decisions and the options that they left unset."""
    old = task.request
    kept: dict[str, object] = {
        "decisions": old.decisions,
        "review_plan": old.review_plan or spec.review_plan,
        "role_models": old.role_models | spec.role_models,
    }
    for name in ("include", "env"):
        if not getattr(request, name):
            kept[name] = tuple(dict.fromkeys((*getattr(old, name), *getattr(spec, name))))
    if task.plan:  # Its evidence is of the commands that it began with.
        kept |= {"test": old.test, "lint": old.lint}
    return spec.model_copy(update=kept)


def submit(home: Home, request: TaskRequest, *, bug_id: str | None = None) -> Item:
    """Create the task, or retry the one with the same goal on the same commit."""
    refuse_on_windows("Coding tasks")
    repository, base = open_repository(request.repo, request.base)
    spec = _spec_for(home, request, repository, base)
    again = RetryRequest(Source.RESUBMISSION)
    with home.store.write() as tx:
        merged_here = sa.select(tasks.id).where(tasks.merged, tasks.head_commit == base)
        for merged in tx.scalars(merged_here):
            if Task.load(tx, merged).request.goal == spec.goal:
                # A cancel may have just missed the merge.
                items.retry_in(tx, Item(TASKS, merged), again)
                return Item(TASKS, merged)
        is_new = tx.scalar(sa.select(tasks.id).filter_by(id=_task_id(spec, base))) is None
        # The same command with `--merge` merges its result, also when the branch has moved since.
        earlier = unmerged_results(tx, spec, base) if is_new and spec.merge else iter(())
        found = next(earlier, None)
        item = Item(TASKS, found.id) if found else _add(tx, spec, base, bug_id)
        task = Task.load(tx, items.lock(tx, item).id)
        if not task.merged:  # How it is run and delivered may change; what it is may not.
            # `merge` and `no_sandbox` act on a person's behalf, so each submission restates them.
            spec = _resubmitted(task, request, spec)
            lifecycle.save(tx, task.id, request=spec.model_dump(mode="json"))
        if request.merge:
            delivery.continue_to_merge(tx, task)
        elif task.state != TaskState.DONE:
            items.retry_in(tx, item, again)
        return item


def unmerged_results(tx: sa.Connection, spec: TaskSpec, base: str) -> Iterator[Task]:
    """Yield the validated tasks for this request, on earlier commits, that `base` does not hold."""
    same = tasks.title == title_of(spec.goal), ~tasks.merged, tasks.state != TaskState.CANCELED
    for task_id in tx.scalars(
        sa.select(tasks.id).where(*same).order_by(tasks.created_at.desc())
    ).all():
        task = Task.load(tx, task_id)
        is_same = _task_id(task.request, base) == _task_id(spec, base)
        if is_same and task.is_validated and task.request.base_branch == spec.base_branch:
            repo = Repository.open(spec.repo)
            is_earlier = repo.find(task.head) and repo.is_ancestor(task.base_commit, base)
            if is_earlier and not repo.is_ancestor(task.head, base):
                yield task


def report_bug(home: Home, request: BugRequest) -> Item:
    """Record a report. The same text about the same task is the same bug."""
    refuse_on_windows("Coding tasks")
    text, merge = clean(request.text, "report"), request.merge
    with home.store.write() as tx:
        try:
            task_id = find(tx, [TASKS], request.task).id if request.task else None
        except Refused as refusal:
            raise Refused(f"task: {refusal}") from None
        if request.engine:
            return Item(BUGS, bugs.record_engine_bug(tx, "human", text, task_id=task_id))
        task_id = task_id or _likeliest_task(tx, text)
        bug_id = f"bug-{digest(task_id, text)}"
        values = {"state": TraceState.REPORTED, "task_id": task_id, "merge_fix": merge}
        bugs.add(tx, bug_id, "human", text, **values)
        return Item(BUGS, bug_id)


def follow_up(tx: sa.Connection, bug: Bug) -> None:
    """Hand a traced report to its task, or open a linked one if that has finished."""
    if bug.category == "environment":
        return bugs.save(tx, bug.id, message="Its cause is outside the code, so no task is opened.")
    task = Task.load(tx, items.lock(tx, Item(TASKS, bug.task_id or "")).id)
    told = f"{bug.text}\n\nIts root cause, as traced: {bug.detail}"
    if task.state != TaskState.DONE:
        lifecycle.add_note(tx, task, f"A bug was reported: {told}"[:20_000])
        return bugs.save(tx, bug.id, message=f"{task.id} is not finished, and has been told.")
    repo, branch = Repository.open(task.request.repo), task.request.base_branch
    tip = repo.find(f"refs/heads/{branch}") if branch else None
    base = tip if tip and repo.is_ancestor(task.head, tip) else task.head
    changes = {
        "goal": f"Fix: {told}\n\nIt came with the work on this goal: {task.goal}",
        "base_branch": branch if base == tip else task.branch,
        "merge": bug.merge_fix,
        "decisions": Decisions(),
    }
    fix = _add(tx, task.request.model_copy(update=changes), base, bug.id)
    action = f"`backline resume {fix.id}` or `backline up` runs what is left of it."
    return bugs.save(tx, bug.id, message=f"{fix.id} was opened to fix it.", next_action=action)


def follow_up_late_reports(tx: sa.Connection, task_id: str) -> None:
    """Open a task for each report that came after the last briefing of this task's Coder."""
    graphs, reports = work_graphs.c, bug_rows.c
    coding = graphs.task_id == task_id, graphs.stage == TaskState.CODING
    briefed = sa.select(sa.func.max(graphs.created_at)).where(*coding)
    unheard = (
        reports.task_id == task_id,
        reports.source == "human",
        reports.route.is_not(None),
        reports.category.in_(bugs.CAUSES),
        reports.state.in_(TRACE_ENDED),
        reports.updated_at > briefed.scalar_subquery(),
        ~sa.exists().where(tasks.bug_id == reports.id),
    )
    for bug in Bug.find(tx, *unheard):
        follow_up(tx, bug)


def _task_id(request: TaskSpec, base: str) -> str:
    identity = {"goal", "repo", "test", "setup", "agent", "model"}
    what = request.model_dump(mode="json", include=identity)
    what |= dict.fromkeys(identity & request.origins.keys())  # Only a typed command counts.
    return f"task-{digest(what, base)}"


def _add(tx: sa.Connection, request: TaskSpec, base: str, bug_id: str | None) -> Item:
    row = TASK.new_row(
        _task_id(request, base),
        title=title_of(request.goal),
        request=request.model_dump(mode="json"),
        stage=TaskState.QUEUED,
        rounds_allowed=lifecycle.ROUNDS,
        base_commit=base,
        bug_id=bug_id,
    )
    insert_if_new(tx, org_tasks, row)
    return Item(TASKS, row["id"])


def _likeliest_task(tx: sa.Connection, text: str) -> str:
    """The recent task whose goal and plan share most words with the report; else the newest."""
    newest = sa.select(*tasks["id", "request", "plan"]).order_by(tasks.created_at.desc())
    if not (recent := tx.execute(newest.limit(_TASKS_SEARCHED)).all()):
        raise Refused("There is no task yet for the bug to belong to. Start with `backline task`.")
    words = _words(text)
    return str(max(recent, key=lambda t: len(words & _words(f"{t.request['goal']} {t.plan}"))).id)


def _words(text: str) -> set[str]:
    """Long Latin words, and single characters of the scripts that are written without spaces."""
    return set(re.findall(r"[a-z0-9]{4,}|[^\W\x00-\u2fff]", text.lower()))
