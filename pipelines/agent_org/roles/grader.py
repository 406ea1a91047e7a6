"""Gathers the evidence of a validation, and grades it. It asks no model."""

from collections.abc import Iterable

from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.evidence import grading
from pipelines.agent_org.evidence.grading import Evidence, Grade, ReviewResult
from pipelines.agent_org.evidence.paths import is_declared, is_test_path, split_id
from pipelines.agent_org.evidence.reruns import FLAKY, most_reruns
from pipelines.agent_org.evidence.runs import Finding, Outcome, TestRun
from pipelines.agent_org.records import Task, Verdict
from resources.git import Repository


def change_id(repo: Repository, task: Task) -> str:
    ends = task.base_commit, task.head
    return grading.change_id(task.goal, repo.changes(*ends), repo.diff(*ends))


class Grader:
    def __init__(self, ctx: TaskContext, verdict: Verdict, benchmark: str) -> None:
        """`benchmark` is the commit with the Benchmark's tests and none of the Coder's work."""
        self._repo, self._workspace, self._task = ctx.repo, ctx.workspace, ctx.task()
        self._verdict = verdict
        self._benchmark = benchmark
        self._runs = {run.command: run for run in verdict.runs}
        self._unsteady: list[str] = []

    def graded(self, review: ReviewResult | None, *, is_self_repair: bool) -> Verdict:
        """Return the verdict with its evidence."""
        task, verdict = self._task, self._verdict
        by_this_plan, fixed = self._failing_to_passing()
        grade: Grade = "strong" if fixed else "behaviour_kept"
        if verdict.faults or review is None:
            grade = "failed"
        elif self._lacks_a_test(review, by_this_plan, is_self_repair) or self._stays_weak(fixed):
            grade = "weak"
        text = "passes without the change too, though it failed at first. It is not counted."
        notes = [Finding(code=FLAKY, message=f"{x} {text}", subject=x) for x in self._unsteady]
        notes = list(dict.fromkeys([*verdict.notes, *notes]))
        suite = self._runs.get(task.request.test or "")
        evidence = Evidence(
            grade=grade,
            failing_to_passing=tuple(fixed),
            repository_tests=suite.counts if suite else None,
            skipped=tuple(dict.fromkeys(test for run in verdict.runs for test in run.skipped)),
            flaky=tuple(dict.fromkeys(note.subject for note in notes if note.code == FLAKY)),
            review=review,
            change_id=change_id(self._repo, task),
        )
        return verdict.model_copy(update={"evidence": evidence, "notes": tuple(notes)})

    def _lacks_a_test(self, review: ReviewResult, fixed: list[str], is_self_repair: bool) -> bool:
        """True if this plan's goal needs a test that goes from failing to passing, and has none."""
        task = self._task
        if is_self_repair or review.goal_kind == "behaviour":
            return not fixed or bool(review.untested)
        if review.untested and task.revisions and task.revisions[-1].was_weak:
            return True
        if task.planned.adds_only_tests:
            return review.goal_kind != "tests"
        if fixed or task.planned.keeps_behaviour.strip():
            return False
        changes = self._repo.changes(self._benchmark, task.head)
        return not grading.changes_only_documentation(changes)

    def _stays_weak(self, fixed: list[str]) -> bool:
        """True if the work before the last revision was weak, and no test has been gained since."""
        return any(
            last.was_weak and set(fixed) <= set(last.failing_to_passing)
            for last in self._task.revisions[-1:]
        )

    def _failing_to_passing(self) -> tuple[list[str], list[str]]:
        """Return the tests that this plan's work made pass, and those that the whole task did."""
        task = self._task
        checks = [self._runs[command] for command in task.planned.commands]
        by_this_plan = self._fixed(checks, task.start, self._benchmark)
        if self._verdict.faults:
            return by_this_plan, by_this_plan
        by_this_plan = by_this_plan or self._fixed_since(task.start)
        earlier = self._fixed_since(task.base_commit) if task.revisions else []
        return by_this_plan, list(dict.fromkeys([*earlier, *by_this_plan]))

    def _fixed_since(self, start: str) -> list[str]:
        """Try today's tests, the Coder's too, on the code as it was at `start`."""
        changes = self._repo.changes(start, self._task.head)
        files = {c.path: c.after for c in changes if is_test_path(c.path) and c.after is not None}
        with_tests = self._repo.commit_files(start, files, "Test") if files else start
        return self._fixed([run for run in self._runs.values() if run.counts], start, with_tests)

    def _fixed(self, runs: Iterable[TestRun], start: str, with_tests: str) -> list[str]:
        """Return the passing tests of these runs that fail at `with_tests`, every time."""
        fixed: list[str] = []
        for run in runs:
            before = self._workspace.baseline(run.command, with_tests)
            found = [
                test
                for test in grading.failing_to_passing(before, run)
                if test not in (*fixed, *self._unsteady)
                # An old test is not fixed just because its file gained an import that failed.
                and (test in before.tests or not self._passed_at(start, test))
            ]
            fixed += self._still_failing(found, before, run, with_tests)
        return fixed

    def _still_failing(
        self, tests: list[str], before: TestRun, after: TestRun, commit: str
    ) -> list[str]:
        """Run the tests again without the change, since chance or a service may have failed them.

        After a change of dependencies that cannot be done: the old ones are no longer installed.
        """
        if self._verdict.faults or self._task.request.decisions.installed_commit:
            return tests
        # Nobody wrote an old test for this goal, so its failure is likelier to be chance.
        for _ in range(most_reruns(before) if all(map(self._is_unchanged, tests)) else 1):
            if tests:
                again = self._workspace.test(after.command, commit)
                failing = set(grading.failing_to_passing(again, after))
                self._unsteady += [test for test in tests if test not in failing]
                tests = [test for test in tests if test in failing]
        return tests

    def _passed_at(self, commit: str, test: str) -> bool:
        command = self._task.request.test
        if not command or is_declared(test, self._task.may_change):
            return False
        return self._workspace.baseline(command, commit).tests.get(test) is Outcome.PASSED

    def _is_unchanged(self, test: str) -> bool:
        file, task = split_id(test)[0], self._task
        old = file and self._repo.read(task.base_commit, file)
        return bool(old) and old == self._repo.read(task.head, file)
