"""A task's environment with what is stored about it: its set-up, its baselines and its branch."""

from collections.abc import Callable
from functools import partial
from itertools import count, takewhile

import sqlalchemy as sa

from pipelines.agent_org import activity, lifecycle
from pipelines.agent_org.agents.protocol import NeedsPerson, Verb
from pipelines.agent_org.environment import manifests
from pipelines.agent_org.environment.preflight import Preflight
from pipelines.agent_org.environment.prepared import Environment
from pipelines.agent_org.evidence.diffs.edits import FileEdit
from pipelines.agent_org.evidence.paths import split_id
from pipelines.agent_org.evidence.reruns import EnvironmentChanged, assess_with_reruns
from pipelines.agent_org.evidence.runs import Assessment, TestRun
from pipelines.agent_org.records import Task
from pipelines.agent_org.tables import baselines
from pipelines.core.run_lease import RunLease
from resources.digest import digest
from resources.git import Repository
from resources.sandbox import why_unavailable
from resources.store.database import insert_if_new
from resources.text import clipped, storable

_DIFF_SHOWN = 6000


class TaskWorkspace(Environment):
    def __init__(self, lease: RunLease, task: Task) -> None:
        folder, seconds = lease.home.work / task.id, lease.home.settings.test_seconds
        super().__init__(task.request, task.base_commit, folder, seconds, lease.stopping)
        self._lease = lease
        self._task_id = task.id

    def inspect(self, task: Task) -> None:
        """Check the repository, the sandbox and its inputs before anything is paid for."""
        if self.repo.find(base := task.base_commit) is None:
            raise NeedsPerson("repository_unusable", f"{self.repo.root} has lost commit {base}.")
        if self.spec.confined and (cause := why_unavailable()):
            raise NeedsPerson("sandbox_unavailable", cause)
        self.require_inputs()

    def set_up(self, task: Task) -> None:
        """Run the set-up on the person's commit and the manifests that they have accepted."""
        if self.spec.setup and not (task.is_set_up and self.set_up_folder.exists()):
            self._set_up_at(self._installed_commit(task))

    def preflight(self, task: Task) -> None:
        """Block unless the person's commands can run on the base."""
        check, base = Preflight(self, task.base_commit), task.base_commit
        allowed = lifecycle.BROKEN_TESTS if task.request.decisions.fixes_tests else ()

        def problem(run: TestRun) -> NeedsPerson | None:
            found = check.problem(run) or check.wrong_copy_problem(run)
            return found if found and found.reason not in allowed else None

        for command, judge in ((self.spec.test, problem), (self.spec.lint, check.lint_problem)):
            if not command:
                continue
            run = self._cached(command, base) or self.test(command, base)
            # A run that blocks is repeated, since the person may fix its cause. A hang is too slow.
            if not (found := judge(run)) or run.exit_code is None:
                self._cache(base, run)
            if found:
                raise found

    def install_dependencies(self, task: Task, commit: str) -> str | None:
        """Set up again if `commit` changes the dependencies. Return the error if that fails.

        The set-up has the network, so the task blocks until a person has accepted the change.
        """
        edits = manifests.changed_manifests(self.repo.changes(task.base_commit, commit))
        if not any(map(manifests.changes_dependencies, edits)):
            if task.request.decisions.installed_commit:  # Or an undeclared package would pass.
                self._install(task, task.base_commit)
            return None
        installed = self.repo.changes(self._installed_commit(task), commit)
        if not any(map(manifests.changes_dependencies, manifests.changed_manifests(installed))):
            return None
        accepted = task.request.decisions.accepted_commit
        if accepted is None or self._since(accepted, edits):
            diff = storable(self.inputs.mask_source("\n".join(map(manifests.describe, edits))))
            message = f"The Coder changed the dependencies, in commit {commit[:12]}:\n"
            raise NeedsPerson(
                lifecycle.DEPENDENCIES_CHANGED,
                message + clipped(diff, _DIFF_SHOWN),
                next_action="If you accept that, `backline resume {id}` runs the set-up again."
                if self.spec.setup
                else "If you accept that, install them yourself, then `backline resume {id}`.",
            )
        files = {edit.path: edit.after or b"" for edit in edits}
        try:
            self._install(task, self.repo.commit_files(task.base_commit, files, "Dependencies"))
        except NeedsPerson as error:
            return str(error)
        return None

    def _install(self, task: Task, commit: str) -> None:
        self._set_up_at(commit)
        with self._lease.fenced() as tx:
            changed = None if commit == task.base_commit else commit
            lifecycle.decide(tx, task.id, installed_commit=changed)

    def _since(self, commit: str, edits: list[FileEdit]) -> list[FileEdit]:
        """Return what these files would change in `commit`."""
        found = (
            FileEdit(each.path, self.repo.read(commit, each.path), each.after) for each in edits
        )
        return [edit for edit in found if edit.before != edit.after]

    def _installed_commit(self, task: Task) -> str:
        if (installed := task.request.decisions.installed_commit) is None:
            return task.base_commit
        return self.repo.merge(task.base_commit, installed, "Merge the dependencies").commit

    def _set_up_at(self, commit: str) -> None:
        self._save_set_up(False)
        self.run_set_up(commit)
        self._save_set_up(True)

    def _save_set_up(self, done: bool) -> None:
        with self._lease.fenced() as tx:
            lifecycle.save(tx, self._task_id, is_set_up=done)

    def test(self, command: str, commit: str) -> TestRun:
        activity.record(self._lease, "Backline", Verb.RUNS, f"{command} (on {commit[:8]})")
        run = super().test(command, commit)
        activity.record(self._lease, "Backline", Verb.SEES, f"{run.summary} ({command})")
        return run

    def assess(
        self,
        command: str,
        base: str,
        commit: str,
        compare: Callable[[TestRun, TestRun], Assessment],
        run: TestRun | None = None,
    ) -> tuple[Assessment, TestRun]:
        """Compare a command's run on `commit` with that on `base`, rerunning any new failure."""
        before, run = self.baseline(command, base), run or self.test(command, commit)
        runs = [run]

        def on_change() -> TestRun:
            runs.append(self.test(command, commit))
            return runs[-1]

        def is_old(subject: str) -> bool:
            if subject == command:
                return before.passed
            if before.names_every_test or subject in before.tests:
                named = {name for test in before.tests for name in (test, split_id(test)[0])}
                return subject in named and subject not in before.failing
            file = split_id(subject)[0]
            is_new = file and self.repo.read(commit, file) and not self.repo.read(base, file)
            return not (is_new or file in before.failing)

        try:
            found = assess_with_reruns(
                partial(compare, before),
                run,
                is_old=is_old,
                on_change=on_change,
                on_base=partial(self.test, command, base),
            )
        except EnvironmentChanged as error:
            if self._has_new_dependencies():  # The base has just run with them too.
                return compare(before, run), run
            message = (
                f"`{command}` now fails without the change too, unlike when the task began, so "
                f"something outside the repository has changed. {error}"
            )
            raise NeedsPerson(lifecycle.ENVIRONMENT_FAULT, message) from None
        return found, run if found.faults else min(runs, key=lambda each: len(each.failing))

    def _has_new_dependencies(self) -> bool:
        with self._lease.home.store.read() as tx:
            return Task.load(tx, self._task_id).request.decisions.installed_commit is not None

    def baseline(self, command: str, commit: str) -> TestRun:
        """Return the test run before the change. It is cached for each time limit and input."""
        if (run := self._cached(command, commit)) is None:
            self._cache(commit, run := self.test(command, commit))
        return run

    def _cached(self, command: str, commit: str) -> TestRun | None:
        with self._lease.home.store.read() as tx:
            cached = tx.scalar(sa.select(baselines.c.run).filter_by(**self._key(command, commit)))
        return TestRun.model_validate(cached) if cached else None

    def _cache(self, commit: str, run: TestRun) -> None:
        row = {**self._key(run.command, commit), "run": run.model_dump(mode="json")}
        with self._lease.fenced() as tx:
            insert_if_new(tx, baselines, row)

    def _key(self, command: str, commit: str) -> dict[str, str]:
        inputs = [*self.spec.include, *self.spec.env]
        inputs += [self.spec.setup or ""] * ("setup" in self.spec.origins)
        return {"task_id": self._task_id, "digest": digest(commit, command, self.seconds, *inputs)}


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
