"""A task and a bug as the rules see them, and the checks of the text that a person gives them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import sqlalchemy as sa
from pydantic import BeforeValidator

from pipelines.agent_org.evidence.grading import Evidence
from pipelines.agent_org.evidence.runs import Finding, TestRun
from pipelines.agent_org.roles.plan import AcceptedPlan
from pipelines.agent_org.states import TaskState, TraceState
from pipelines.agent_org.tables import bugs, org_tasks
from resources.errors import Refused
from resources.frozen import Frozen
from resources.sandbox import Project
from resources.text import storable

Role = Literal["planner", "coder"]
AgentRole = Literal["planner", "coder", "reviewer", "judge"]
Cause = Literal["planning", "coder", "skill_defect", "environment"]
Route = Literal["fast_lane", "full_replan"]
Source = Literal["validator", "human", "engine", "rollback"]
# The reason of an engine bug that gets no more tasks.
GIVEN_UP = "given_up"
CORE_ENGINE = "core_engine"
_MAX_CHARACTERS = 50_000
_TITLE_CHARACTERS = 100


class EnvironmentSpec(Frozen):
    """What a task's commands are, and what they run with. `env` holds only names."""

    repo: Path
    project: Project
    test: str | None
    setup: str | None
    lint: str | None = None
    include: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    confined: bool
    origins: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Where each command that the person did not type came from."""
    untrusted: str | None = None
    """What the repository's config file asks for, and the person has not accepted."""


class Decisions(Frozen):
    """What a person has allowed by resuming the task."""

    fixes_tests: bool = False
    """The goal is to fix the tests that fail the pre-flight check."""
    accepted_commit: str | None = None
    """The Coder's commit whose manifests may be installed."""
    installed_commit: str | None = None
    """The base with those manifests, once the set-up has passed on it."""
    approved_plan: str | None = None
    accepted_weak_change: str | None = None
    """The change that may be merged although its evidence is weak."""


class TaskSpec(EnvironmentSpec):
    """What the person asked for. `base_branch` is None for a detached HEAD."""

    goal: str
    base_branch: str | None
    merge: bool
    agent: Literal["loop", "claude"]
    model: str | None
    role_models: dict[AgentRole, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The roles that use another model than `model`."""
    review_plan: bool = False
    decisions: Decisions = Decisions()


class RevisionRequest(Frozen):
    """A change that a person asked for after validation, and how the task stood then."""

    text: str
    start_commit: str
    commands: tuple[str, ...]
    """The checks that ran counted tests. They must keep passing."""
    may_change: tuple[str, ...]
    was_weak: bool
    failing_to_passing: tuple[str, ...] = ()


class Verdict(Frozen):
    """What validation showed of one commit. `notes` are not held against it."""

    commit: str
    faults: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    runs: tuple[TestRun, ...] = ()
    evidence: Evidence | None = None
    """None in the verdicts of version 0.1.0."""
    changes: tuple[str, ...] = ()
    """What changed, in words."""

    @property
    def is_weak(self) -> bool:
        return self.evidence is not None and self.evidence.grade == "weak"


class Task(Frozen):
    id: str
    title: str
    state: TaskState
    reason: str | None
    stage: TaskState
    request: TaskSpec
    loop_round: int
    rounds_allowed: int
    retry_count: int
    setback: str | None
    notes: tuple[str, ...] | None
    graph_id: str | None
    is_set_up: bool
    plan: AcceptedPlan | None
    base_commit: str
    benchmark_commit: str | None
    head_commit: str | None
    verdict: Verdict | None
    merged: bool
    bug_id: str | None
    revisions: Annotated[tuple[RevisionRequest, ...], BeforeValidator(lambda stored: stored or ())]

    @classmethod
    def load(cls, tx: sa.Connection, task_id: str) -> Self:
        row = tx.execute(org_tasks.select().filter_by(id=task_id)).one()
        return cls.model_validate(row._asdict())

    @property
    def branch(self) -> str:
        return f"backline/{self.id}"

    @property
    def goal(self) -> str:
        """The goal, with the revisions that the person has asked for since."""
        asked = (f"Revision {n}: {each.text}" for n, each in enumerate(self.revisions, 1))
        return "\n\n".join([self.request.goal, *asked])

    @property
    def start(self) -> str:
        """The commit that the current plan starts from."""
        return self.revisions[-1].start_commit if self.revisions else self.base_commit

    @property
    def may_change(self) -> list[str]:
        """The tests that may differ from the base's."""
        return [*(x for each in self.revisions for x in each.may_change), *self.planned.may_change]

    @property
    def earlier_commands(self) -> list[str]:
        return list(dict.fromkeys(x for each in self.revisions for x in each.commands))

    @property
    def evidence(self) -> Evidence | None:
        return self.verdict.evidence if self.verdict else None

    @property
    def is_weak(self) -> bool:
        return self.verdict is not None and self.verdict.is_weak

    @property
    def is_validated(self) -> bool:
        """True if its work has passed validation, and at most the merge is left."""
        verdict = self.verdict
        has_passed = verdict is not None and not verdict.faults and verdict.commit == self.head
        return has_passed and self.stage == TaskState.VALIDATING

    @property
    def planned(self) -> AcceptedPlan:
        assert self.plan is not None, f"{self.id} has no plan yet"
        return self.plan

    @property
    def benchmark(self) -> str:
        return self.benchmark_commit or self.base_commit

    @property
    def head(self) -> str:
        return self.head_commit or self.base_commit


class Vote(Frozen):
    """One view's judgement. Without a cause it abstains, and `detail` says why."""

    view: str
    cause: Cause | None = None
    role: Role | None = None
    detail: str


class Link(Frozen):
    """One chain from a requirement to the tests that hold it."""

    requirement: str
    design: tuple[str, ...]
    commits: tuple[str, ...]
    tests: tuple[str, ...]


class Bug(Frozen):
    id: str
    item_id: str
    title: str
    state: TraceState
    source: Source
    task_id: str | None
    text: str
    faults: tuple[Finding, ...] | None
    notes: tuple[str, ...] | None
    lineage: tuple[Link, ...] | None
    ballot: int
    votes: tuple[Vote, ...] | None
    category: Cause | Literal["core_engine"] | None
    role: Role | None
    detail: str | None
    route: Route | None
    merge_fix: bool
    signals: dict[str, Any] | None

    @classmethod
    def find(cls, tx: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Self]:
        """Return the matching rows, oldest first."""
        rows = tx.execute(bugs.select().where(*where).order_by(bugs.c.created_at, bugs.c.id))
        return [cls.model_validate(row._asdict()) for row in rows]

    @classmethod
    def load(cls, tx: sa.Connection, bug_id: str) -> Self:
        (bug,) = cls.find(tx, bugs.c.id == bug_id)
        return bug


def clean(typed: str, what: str) -> str:
    """Return the text as it is stored, or refuse it if it is empty or too long."""
    if not (text := storable(typed).strip()):
        raise Refused(f"The {what} is empty.")
    if len(text) > _MAX_CHARACTERS:
        raise Refused(f"The {what} is over {_MAX_CHARACTERS:,} characters. Shorten it.")
    return text


def title_of(text: str) -> str:
    line = " ".join(text.partition("\n")[0].split())
    return line if len(line) <= _TITLE_CHARACTERS else f"{line[: _TITLE_CHARACTERS - 1]}…"
