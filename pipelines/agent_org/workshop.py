"""What the roles work with in one run: the task, its repository, the sandbox and an agent."""

import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.agent_org import journals, lifecycle
from pipelines.agent_org.agents.protocol import Agent, Answer, Assignment, GotNowhere, NeedsPerson
from pipelines.agent_org.evidence import TestRun, run_tests
from pipelines.agent_org.records import Task
from pipelines.agent_org.states import Org
from pipelines.agent_org.tables import baselines
from pipelines.agent_org.work_graph.records import WorkGraph
from pipelines.items.holder import Holder
from pipelines.items.outcomes import Failed, Stopped, TryAgain
from resources.digest import digest
from resources.errors import BacklineError, Refused, WorkError
from resources.git import Repository
from resources.limits.holds import Held, Hold
from resources.llm.errors import GaveUp, ModelError, Trouble, excerpt
from resources.runtime.control import Ending
from resources.sandbox import Sandbox, why_unavailable
from resources.store.database import StoreError, insert_if_new
from resources.store.leases import LeaseLost

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

_SET_UP_SECONDS = 1800


class Workshop:
    """The holder's item is the task itself, or a person's report of a bug in it."""

    def __init__(
        self, holder: Holder, task_id: str, client_for: Callable[[str], "ModelClient"]
    ) -> None:
        self.holder = holder
        self.home = holder.home
        self.task_id = task_id
        self.request = self.task().request
        self.worktrees = self.home.path / "work" / task_id
        self._client_for = client_for
        # Outside a sandbox, test runs share this machine's ports and /tmp.
        self._testing = nullcontext() if self.request.confined else threading.Lock()

    def task(self) -> Task:
        with self.home.store.read() as tx:
            return self.task_in(tx)

    def task_in(self, tx: sa.Connection) -> Task:
        return Task.load(tx, self.task_id)

    def graph(self, stage: Org) -> WorkGraph | None:
        """The work graph in hand, if the task is at this stage."""
        with self.home.store.read() as tx:
            task = self.task_in(tx)
            return (
                WorkGraph.load(tx, task.graph_id) if task.graph_id and task.state == stage else None
            )

    @contextmanager
    def advancing(self, state: Org) -> Iterator[tuple[sa.Connection, Task]]:
        """A transaction for moving the task on, unless it was blocked or canceled meanwhile."""
        with self.holder.fenced() as tx:
            task = self.task_in(tx)
            if task.state == state:
                yield tx, task
        if task.state != state:
            self.holder.control.end(Ending.STALLED, f"{task.id} is {task.state}.")
            raise Stopped
        self.holder.made_progress = True

    @cached_property
    def repo(self) -> Repository:
        try:
            return Repository.open(self.request.repo)
        except Refused as error:
            raise NeedsPerson("repository_unusable", str(error)) from None

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(
            self.request.project,
            confined=self.request.confined,
            prepared=self.worktrees / "set-up" if self.request.setup else None,
            stopping=self.holder.stopping,
        )

    @cached_property
    def _agent(self) -> Agent:
        from pipelines.agent_org.agents.claude import ClaudeCode
        from pipelines.agent_org.agents.loop import ToolLoop

        model = self.request.model
        if self.request.agent == "claude" or model is None:
            return ClaudeCode(self.holder, model, confined=self.request.confined)
        return ToolLoop(self.holder, self._client_for(model), model, self.sandbox)

    def ask(self, assignment: Assignment[Answer]) -> Answer:
        return journals.consult(self.holder, self._agent, assignment)

    def inspect(self) -> None:
        """Find what is amiss with the machine before anything is paid for."""
        if self.repo.find(base := self.task().base_commit) is None:
            raise NeedsPerson("repository_unusable", f"{self.repo.root} has lost commit {base}.")
        if self.request.confined and (cause := why_unavailable()):
            raise NeedsPerson("sandbox_unavailable", cause)

    def set_up(self) -> None:
        """Run the person's set-up command, on their own commit, never on an agent's."""
        task, folder = self.task(), self.worktrees / "set-up"
        if not self.request.setup or (task.is_set_up and folder.exists()):
            return
        self._note_set_up(False)
        self.repo.checkout(folder, task.base_commit)
        ran = self.sandbox.set_up(self.request.setup, folder, _SET_UP_SECONDS)
        if ran.exit_code != 0:
            how = "ran out of time" if ran.exit_code is None else f"exited with {ran.exit_code}"
            raise NeedsPerson("setup_failed", f"The set-up command {how}: {ran.output[-600:]}")
        self._note_set_up(True)

    def _note_set_up(self, done: bool) -> None:
        with self.holder.fenced() as tx:
            lifecycle.save(tx, self.task_id, is_set_up=done)

    def worktree(self, name: str, commit: str) -> Path:
        """The worktree of this name as it was left, or a new one at `commit`."""
        if not self.repo.has_checkout(folder := self.worktrees / name):
            self.repo.checkout(folder, commit)
        return folder

    @contextmanager
    def clean_checkout(self, commit: str) -> Iterator[Path]:
        folder = self.worktree(f"clean-{uuid.uuid4().hex[:8]}", commit)
        try:
            yield folder
        finally:
            self.repo.remove_checkout(folder)

    def test(self, command: str, commit: str) -> TestRun:
        with self._testing, self.clean_checkout(commit) as folder:
            return run_tests(self.sandbox, command, folder, self.home.settings.test_seconds)

    def baseline(
        self, command: str, commit: str, worth_keeping: Callable[[TestRun], bool] = lambda run: True
    ) -> TestRun:
        """How the tests did before the change. That is run once."""
        key = {"task_id": self.task_id, "digest": digest(commit, command)}
        with self.home.store.read() as tx:
            if kept := tx.scalar(sa.select(baselines.c.run).filter_by(**key)):
                return TestRun.model_validate(kept)
        if worth_keeping(run := self.test(command, commit)):
            with self.holder.fenced() as tx:
                insert_if_new(tx, baselines, {**key, "run": run.model_dump(mode="json")})
        return run

    def clear_away(self) -> None:
        for folder in list(self.worktrees.glob("*/")):
            self.repo.remove_checkout(folder)
        shutil.rmtree(self.worktrees, ignore_errors=True)

    @contextmanager
    def sorting_errors(self) -> Iterator[None]:
        """Park or block the item for what is not the work's fault. The rest becomes `Failed`."""
        try:
            yield
        except (Failed, Stopped, TryAgain, GaveUp, LeaseLost, StoreError):
            raise
        except Exception as error:
            if hold := _hold_for(error):
                raise self._park(hold) from None
            if isinstance(error, GotNowhere | ModelError):
                raise Failed(error.reason, str(error)) from None
            message = f"Backline hit an error of its own: {excerpt(repr(error))}"
            raise Failed("internal_error", message) from error

    def _park(self, hold: Hold) -> Stopped:
        if hold.until is None:
            with self.holder.fenced_row() as (tx, row):
                self.holder.item.pipeline.block(tx, row, hold)
        self.holder.control.end(Ending.PARKED, hold.message)
        return Stopped()


def _hold_for(error: Exception) -> Hold | None:
    match error:
        case Held():
            return error.hold
        case NeedsPerson() | WorkError() | ModelError(trouble=Trouble.FATAL):
            return Hold(error.reason, str(error))
        case OSError():
            return Hold("write_failed", f"{error.filename or 'A file'}: {error.strerror}.")
        case BacklineError():
            return Hold("write_failed", str(error))
    return None
