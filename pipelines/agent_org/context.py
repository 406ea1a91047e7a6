"""What the roles work with in one run: the task, its workspace and an agent."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.agent_org import activity, steps
from pipelines.agent_org.agents.protocol import Agent, Answer, Assignment
from pipelines.agent_org.records import AgentRole, Task
from pipelines.agent_org.roles import briefing
from pipelines.agent_org.states import TaskState
from pipelines.agent_org.work_graph.records import WorkGraph
from pipelines.agent_org.workspace import TaskWorkspace
from pipelines.core.run_lease import NotRunnable, RunLease
from resources.git import Repository

if TYPE_CHECKING:
    from resources.llm.client import ModelClient


class TaskContext:
    """One run's access to a task. The lease's item is the task, or a reported bug in it."""

    def __init__(
        self, lease: RunLease, task_id: str, client_for: Callable[[str], "ModelClient"]
    ) -> None:
        self.lease = lease
        self.home = lease.home
        self.task_id = task_id
        self.request = self.task().request
        self.workspace = TaskWorkspace(lease, self.task())
        self._client_for = client_for
        self._agents: dict[str | None, Agent] = {}
        self._agents_lock = threading.Lock()

    def task(self) -> Task:
        with self.home.store.read() as tx:
            return self.task_in(tx)

    def task_in(self, tx: sa.Connection) -> Task:
        return Task.load(tx, self.task_id)

    def graph(self, stage: TaskState) -> WorkGraph | None:
        """Return the current work graph, if the task is at this stage."""
        with self.home.store.read() as tx:
            task = self.task_in(tx)
            graph_id = task.graph_id if task.state == stage else None
            return WorkGraph.load(tx, graph_id) if graph_id else None

    @contextmanager
    def advancing(self, state: TaskState) -> Iterator[tuple[sa.Connection, Task]]:
        """Open a transaction that advances the task. A run that makes none counts as a crash."""
        with self.still_in(state) as held:
            yield held
        self.lease.made_progress = True

    @contextmanager
    def still_in(self, state: TaskState) -> Iterator[tuple[sa.Connection, Task]]:
        """Open a transaction, or stop the run if the task was blocked or canceled meanwhile."""
        with self.lease.fenced() as tx:
            task = self.task_in(tx)
            if task.state == state:
                yield tx, task
        if task.state != state:
            raise NotRunnable(f"{task.id} is {task.state}.")

    @property
    def repo(self) -> Repository:
        return self.workspace.repo

    def _agent(self, role: AgentRole) -> Agent:
        """Return the role's agent. Roles with the same model share one."""
        model = self.request.role_models.get(role, self.request.model)
        with self._agents_lock:
            if model not in self._agents:
                self._agents[model] = self._new_agent(model)
            return self._agents[model]

    def _new_agent(self, model: str | None) -> Agent:
        from pipelines.agent_org.agents.claude import ClaudeCode
        from pipelines.agent_org.agents.loop import ToolLoop

        if self.request.agent == "claude" or model is None:
            sandbox, checkout = self.workspace.sandbox, self.request.project.root
            return ClaudeCode(self.lease, model, sandbox, checkout, confined=self.request.confined)
        return ToolLoop(self.lease, self._client_for(model), model, self.workspace.sandbox)

    @cached_property
    def _conventions(self) -> str:
        return briefing.conventions(self.repo, self.task().base_commit)

    def ask(self, role: AgentRole, assignment: Assignment[Answer], part: str = "") -> Answer:
        """Ask an agent, with the repository's own instructions, and without the user's secrets.

        `part` tells it apart, in the log, from others of its role.
        """
        mask = self.workspace.inputs.mask_source
        name = role.capitalize() + f" ({part})" * bool(part)
        assignment = replace(
            assignment,
            instructions=f"{assignment.instructions}\n\n{self._conventions}".strip(),
            requests=tuple(map(mask, assignment.requests)),
            log=lambda verb, text: activity.record(self.lease, name, verb, mask(text)),
        )
        return steps.run_agent(self.lease, self._agent(role), assignment)
