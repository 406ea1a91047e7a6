"""A task's repository, branch, worktrees, sandbox and test runs."""

import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path

import sqlalchemy as sa

from pipelines.agent_org import lifecycle
from pipelines.agent_org.agents.protocol import NeedsPerson
from pipelines.agent_org.evidence.running import run_tests
from pipelines.agent_org.evidence.runs import TestRun
from pipelines.agent_org.records import Task
from pipelines.agent_org.tables import baselines
from pipelines.core.run_lease import RunLease
from resources.digest import digest
from resources.errors import Refused
from resources.git import Repository
from resources.sandbox import Sandbox, why_unavailable
from resources.store.database import insert_if_new

_SET_UP_SECONDS = 1800


class TaskWorkspace:
    def __init__(self, lease: RunLease, task: Task) -> None:
        self._lease = lease
        self._task_id = task.id
        self._request = task.request
        self.worktrees = lease.home.work / task.id
        self._seconds = lease.home.settings.test_seconds
        # Outside a sandbox, test runs share this machine's ports and /tmp.
        self._test_lock = nullcontext() if task.request.confined else threading.Lock()

    @cached_property
    def repo(self) -> Repository:
        try:
            return Repository.open(self._request.repo)
        except Refused as error:
            raise NeedsPerson("repository_unusable", str(error)) from None

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(
            self._request.project,
            confined=self._request.confined,
            prepared=self.worktrees / "set-up" if self._request.setup else None,
            stopping=self._lease.stopping,
        )

    def inspect(self, task: Task) -> None:
        """Check the repository and the sandbox before anything is paid for."""
        if self.repo.find(base := task.base_commit) is None:
            raise NeedsPerson("repository_unusable", f"{self.repo.root} has lost commit {base}.")
        if self._request.confined and (cause := why_unavailable()):
            raise NeedsPerson("sandbox_unavailable", cause)

    def set_up(self, task: Task) -> None:
        """Run the person's set-up command, on their own commit, never on an agent's."""
        folder = self.worktrees / "set-up"
        if not self._request.setup or (task.is_set_up and folder.exists()):
            return
        self._save_set_up(False)
        self.repo.checkout(folder, task.base_commit)
        ran = self.sandbox.set_up(self._request.setup, folder, _SET_UP_SECONDS)
        if ran.exit_code != 0:
            how = "ran out of time" if ran.exit_code is None else f"exited with {ran.exit_code}"
            message = f"The set-up command {how}.\n{ran.output.strip()[-600:]}".strip()
            raise NeedsPerson("setup_failed", message)
        self._save_set_up(True)

    def _save_set_up(self, done: bool) -> None:
        with self._lease.fenced() as tx:
            lifecycle.save(tx, self._task_id, is_set_up=done)

    def worktree(self, name: str, commit: str) -> Path:
        """Return the existing worktree of this name, or create one at `commit`."""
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
        with self._test_lock, self.clean_checkout(commit) as folder:
            return run_tests(self.sandbox, command, folder, self._seconds)

    def baseline(
        self, command: str, commit: str, should_cache: Callable[[TestRun], bool] = lambda run: True
    ) -> TestRun:
        """Return the test run before the change. It is cached for each time limit."""
        key = {"task_id": self._task_id, "digest": digest(commit, command, self._seconds)}
        with self._lease.home.store.read() as tx:
            if cached := tx.scalar(sa.select(baselines.c.run).filter_by(**key)):
                return TestRun.model_validate(cached)
        if should_cache(run := self.test(command, commit)):
            with self._lease.fenced() as tx:
                insert_if_new(tx, baselines, {**key, "run": run.model_dump(mode="json")})
        return run

    def clean_up(self) -> None:
        for folder in list(self.worktrees.glob("*/")):
            self.repo.remove_checkout(folder)
        shutil.rmtree(self.worktrees, ignore_errors=True)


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
