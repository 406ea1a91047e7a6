"""Tracing one bug to its root cause. A step whose part is already done does nothing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org import artifacts, commands
from pipelines.agent_org.agents.protocol import Assignment
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.records import Bug, Cause, Link, Role, Route, Task, Vote
from pipelines.agent_org.roles import briefing, skills
from pipelines.agent_org.roles.briefing import bullets
from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TRACE, TraceState
from pipelines.agent_org.tables import bugs as bug_rows
from pipelines.core.errors import Failure
from pipelines.core.run_lease import NotRunnable
from pipelines.core.steps import StepFailed
from resources.errors import BacklineError
from resources.frozen import Frozen
from resources.git import Repository
from resources.store.machines import move
from resources.text import clipped

_TRIES = 2
VIEWS = ("correctness", "requirements", "skills")


class Judgement(Frozen):
    detail: str
    cause: Cause
    role: Role | None = None


class Revision(Frozen):
    habits: str


class Tracer:
    def __init__(self, ctx: TaskContext, bug_id: str) -> None:
        self._ctx = ctx
        self._bug_id = bug_id

    def trace(self) -> list[str]:
        """Read the lineage, and name the views that have yet to vote."""
        if (bug := self._bug()).state in (TraceState.TEST_FAILED, TraceState.REPORTED):
            self._move(bug.state, TraceState.TRACING)
        if self._bug().state is TraceState.TRACING:
            self._read_lineage()
        bug = self._bug()
        voted = {vote.view for vote in bug.votes or ()}
        is_open = bug.state is TraceState.JUDGING and bug.category is None
        return [view for view in VIEWS if is_open and view not in voted]

    def judge(self, view: str) -> None:
        """Store one view's vote. Each view has its own conversation, and sees no other vote."""
        bug = self._bug()
        has_voted = any(vote.view == view for vote in bug.votes or ())
        if has_voted or bug.state is not TraceState.JUDGING:
            return
        instructions = f"{briefing.prompt('judge')}\n\n{briefing.prompt(f'view_{view}')}"
        subject = f"{bug.id}/{bug.ballot}/{view}"
        try:
            assignment = Assignment(subject, instructions, (self._case(bug),), Judgement)
            answer = self._ctx.ask("judge", assignment, view)
            role = bugs.role_at_fault(answer.cause, answer.role)
            vote = Vote(view=view, cause=answer.cause, role=role, detail=answer.detail)
            if not answer.detail.strip():
                vote = Vote(view=view, detail="Abstained. It gave no reason.")
        except StepFailed as failure:
            vote = Vote(view=view, detail=f"Abstained. {failure}")
        with self._ctx.lease.fenced() as tx:
            votes = sorted((*(Bug.load(tx, bug.id).votes or ()), vote), key=lambda each: each.view)
            bugs.save(tx, bug.id, votes=[each.model_dump() for each in votes])

    def record(self) -> None:
        """Count the votes and fill the record in. A skill is revised first, so all is one write."""
        if (bug := self._bug()).state is not TraceState.JUDGING:
            return
        if bug.category is None:
            if len(bug.votes or ()) < len(VIEWS):
                return
            if (vote := agreed(bug.votes or ())) is None:
                raise self._escalate(bug)
            verdict = {"category": vote.cause, "role": vote.role, "detail": vote.detail}
            bug = bug.model_copy(update=verdict)
        role = bug.role if bug.category == "skill_defect" else None
        habits = self._revise(bug, role) if role else None
        with self._in_state(TraceState.JUDGING) as tx:
            routed = bug_rows.c.route.is_not(None)
            earlier = Bug.find(tx, bug_rows.c.item_id == bug.item_id, routed)
            route = route_for(bug, earlier[-1] if earlier else None)
            cause = bug.model_dump(include={"category", "role", "detail"})
            move(tx, TRACE, bug.id, TraceState.JUDGING, TraceState.RECORDED, route=route, **cause)
            if role:
                _iterate_skill(tx, bug, role, habits)
            if bug.source == "human":
                commands.follow_up(tx, bug)

    def _read_lineage(self) -> None:
        tracing, failed = TraceState.TRACING, TraceState.TRACING_FAILED
        for tries_left in reversed(range(_TRIES)):
            try:
                links = trace(self._ctx.repo, self._ctx.task(), self._bug())
            except BacklineError as error:
                failure = Failure("tracing_failed", f"The bug's lineage cannot be read. {error}")
                if not tries_left:
                    raise self._wait_for_person(tracing, failed, failure) from None
                with self._in_state(tracing) as tx:
                    move(tx, TRACE, self._bug_id, tracing, failed, message=failure.message)
                    move(tx, TRACE, self._bug_id, failed, tracing)
            else:
                self._move(tracing, TraceState.JUDGING, lineage=[x.model_dump() for x in links])
                return

    def _case(self, bug: Bug) -> str:
        with self._ctx.home.store.read() as tx:
            task = self._ctx.task_in(tx)
            texts = artifacts.latest(tx, task.id)
            habits = {f"The {r}'s habits": skills.current(tx, r).text for r in skills.ROLES}
            earlier = Bug.find(tx, bug_rows.c.task_id == task.id, bug_rows.c.detail.is_not(None))
        diff, tests = texts.get("diff", ""), texts.get("tests", "")
        chains = (
            f"{link.requirement} ← design {'; '.join(link.design)} ← commits "
            f"{'; '.join(link.commits)} ← checked by {'; '.join(link.tests)}"
            for link in bug.lineage or ()
        )
        parts = {
            "A person's report" if bug.source == "human" else "What validation found": bug.text,
            "Goal": task.goal,
            "The plan": briefing.plan_text(task),
            "Lineage": bullets(chains),
            "The change, with the Benchmark's files": fenced(clipped(diff, 12_000)),
            "Test output": fenced(clipped(tests, 8000)),
            "Earlier bugs of this task": bullets(f"{b.category}: {b.detail}" for b in earlier),
            **habits,
            "Notes from a person": bullets((*(task.notes or ()), *(bug.notes or ()))),
        }
        return briefing.sections(parts)

    def _revise(self, bug: Bug, role: Role) -> str | None:
        with self._ctx.home.store.read() as tx:
            old = skills.current(tx, role).text
        told = {f"The {role}'s habits": old, "The bug": bug.text, "Its root cause": bug.detail}
        instructions, requests = briefing.prompt("revise"), (briefing.sections(told),)
        for attempt in range(_TRIES):
            assignment = Assignment(f"{bug.id}/skill/{attempt}", instructions, requests, Revision)
            with suppress(StepFailed):
                new = self._ctx.ask("judge", assignment, "habits").habits.strip()
                if new not in ("", old) and len(new) <= skills.MAX_CHARACTERS:
                    return new
        return None

    def _escalate(self, bug: Bug) -> NotRunnable:
        views = "; ".join(f"{vote.view}: {vote.cause or 'abstained'}" for vote in bug.votes or ())
        failure = Failure(
            "inconclusive_root_cause",
            f"No two views agree on the cause ({views}).",
            "Read them with `backline show {id}`, then `backline resume {id} --cause CAUSE`.",
        )
        return self._wait_for_person(TraceState.JUDGING, TraceState.INCONCLUSIVE, failure)

    def _wait_for_person(self, old: TraceState, new: TraceState, failure: Failure) -> NotRunnable:
        lease = self._ctx.lease
        with self._in_state(old) as tx:
            move(tx, TRACE, self._bug_id, old, new, **failure.columns())
            lease.item.kind.lifecycle.fail(tx, lease.row(tx), failure)
        return NotRunnable(failure.message)

    def _bug(self) -> Bug:
        with self._ctx.home.store.read() as tx:
            return Bug.load(tx, self._bug_id)

    def _move(self, old: TraceState, new: TraceState, **values: Any) -> None:
        with self._in_state(old) as tx:
            move(tx, TRACE, self._bug_id, old, new, **values)

    @contextmanager
    def _in_state(self, state: TraceState) -> Iterator[sa.Connection]:
        with self._ctx.lease.fenced() as tx:
            if still := Bug.load(tx, self._bug_id).state is state:
                yield tx
        if not still:
            raise NotRunnable(f"{self._bug_id} is no longer {state}.")
        self._ctx.lease.made_progress = True


def _iterate_skill(tx: sa.Connection, bug: Bug, role: Role, habits: str | None) -> None:
    iterating = TraceState.SKILL_ITERATION
    said = habits and f"The {role}'s skill is now version {skills.add(tx, role, habits, bug.id)}."
    move(tx, TRACE, bug.id, TraceState.RECORDED, iterating, message=said)
    if habits is None:
        kept = f"No usable revision came in {_TRIES} tries, so the {role} keeps its skill."
        move(tx, TRACE, bug.id, iterating, TraceState.SKILL_UPDATE_FAILED, message=kept)


def trace(repo: Repository, task: Task, bug: Bug) -> list[Link]:
    """Return the requirements whose checks failed, or all of them if none did."""
    if task.plan is None:
        return []
    commits = tuple(repo.log(task.base_commit, task.head))
    runs = task.verdict.runs if task.verdict and bug.faults else ()
    failed = {run.command for run in runs if not run.passed}
    links = [
        Link(
            requirement=f"{need.id}: {need.text}",
            design=tuple(f"{d.id}: {d.change}" for d in task.plan.sdd if need.id in d.requirements),
            commits=commits,
            tests=tuple(c.command for c in task.plan.benchmark if need.id in c.requirements),
        )
        for need in task.plan.prd
    ]
    return [link for link in links if failed.intersection(link.tests)] or links


def agreed(votes: Sequence[Vote]) -> Vote | None:
    """Return the first of two votes for the same cause. An abstention agrees with nothing."""
    causes = [vote.cause for vote in votes]
    return next((vote for vote in votes if vote.cause and causes.count(vote.cause) >= 2), None)


def route_for(bug: Bug, before: Bug | None) -> Route | None:
    """Choose the route. A failure that survives a fix is replanned, whoever is blamed."""
    if bug.category == "environment":
        return None
    is_planners_skill = bug.category == "skill_defect" and bug.role == "planner"
    is_the_plans = bug.category == "planning" or is_planners_skill
    came_twice = before is not None and bool(bug.faults) and _failure(before) == _failure(bug)
    return "full_replan" if is_the_plans or came_twice else "fast_lane"


def _failure(bug: Bug) -> set[tuple[str, str]]:
    return {(fault.code, fault.subject) for fault in bug.faults or ()}
