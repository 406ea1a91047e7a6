"""Gives a task's commands their dependencies, set-up result, included files and variables."""

import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path

from pipelines.agent_org.agents.protocol import NeedsPerson
from pipelines.agent_org.evidence.running import run_tests
from pipelines.agent_org.evidence.runs import TestRun
from pipelines.agent_org.records import EnvironmentSpec
from resources.errors import Refused
from resources.git import Repository
from resources.sandbox import PrivateInputs, Sandbox

_SET_UP_SECONDS = 1800


class Environment:
    """Worktrees in one folder, and the one sandbox that agents, validation and `--check` use.

    It stores nothing. Included files and variables are read from this process when first needed.
    """

    def __init__(
        self,
        spec: EnvironmentSpec,
        base_commit: str,
        worktrees: Path,
        seconds: float,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        self.spec = spec
        self.worktrees = worktrees
        self.seconds = seconds
        self.set_up_folder = worktrees / "set-up"
        self._base_commit = base_commit
        self._stopping = stopping
        # Outside a sandbox, test runs share this machine's ports and /tmp.
        self._test_lock = nullcontext() if spec.confined else threading.Lock()

    @cached_property
    def repo(self) -> Repository:
        try:
            return Repository.open(self.spec.repo)
        except Refused as error:
            raise NeedsPerson("repository_unusable", str(error)) from None

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(
            self.spec.project,
            confined=self.spec.confined,
            prepared=self.set_up_folder if self.spec.setup else None,
            inputs=self.inputs,
            stopping=self._stopping,
        )

    @cached_property
    def inputs(self) -> PrivateInputs:
        spec = self.spec
        if not (spec.include or spec.env):
            return PrivateInputs()
        self.require_inputs()
        return PrivateInputs(
            {Path(entry): Path(os.path.realpath(spec.repo / entry)) for entry in spec.include},
            {name: os.environ[name] for name in spec.env},
            committed_paths="\n".join(self.repo.files(self._base_commit)),
            is_committed=partial(self.repo.contains_text, self._base_commit),
        )

    def require_inputs(self) -> None:
        """Block for a variable or an included file that this worker lacks."""
        spec = self.spec
        if unset := ", ".join(name for name in spec.env if name not in os.environ):
            message = f"The tests need {unset}, which is not set where Backline runs them."
            raise NeedsPerson("variable_missing", message)
        absent = [entry for entry in spec.include if not os.access(spec.repo / entry, os.R_OK)]
        if absent:
            message = f"The tests need {', '.join(absent)}, which cannot be read in {spec.repo}."
            raise NeedsPerson("include_missing", message)

    def run_set_up(self, commit: str) -> None:
        """Run the set-up command, with the network. The user must have accepted `commit`."""
        if not self.spec.setup:
            return
        self.repo.checkout(self.set_up_folder, commit)
        ran = self.sandbox.set_up(self.spec.setup, self.set_up_folder, _SET_UP_SECONDS)
        if ran.exit_code != 0:
            how = "ran out of time" if ran.exit_code is None else f"exited with {ran.exit_code}"
            message = f"The set-up command {how}.\n{ran.output.strip()[-600:]}".strip()
            raise NeedsPerson("setup_failed", message)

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
            return run_tests(self.sandbox, command, folder, self.seconds)

    def clean_up(self) -> None:
        for folder in list(self.worktrees.glob("*/")):
            self.repo.remove_checkout(folder)
        shutil.rmtree(self.worktrees, ignore_errors=True)
