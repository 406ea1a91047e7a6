"""The Validator's stage: the engine runs the tests, the Reviewer may veto, and code grades it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import ClassVar

import sqlalchemy as sa

from pipelines.agent_org import artifacts, lifecycle, summary
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.environment.config import CONFIG_FILE
from pipelines.agent_org.environment.spec import DETECTED
from pipelines.agent_org.evidence.assessment import (
    assess_check,
    assess_lint,
    assess_suite,
    check_problem,
)
from pipelines.agent_org.evidence.diffs import find_tampering
from pipelines.agent_org.evidence.runs import Assessment, Counts, Finding, TestRun
from pipelines.agent_org.records import Bug, Task, Verdict
from pipelines.agent_org.roles import coder, reviewer
from pipelines.agent_org.roles.grader import Grader, change_id
from pipelines.agent_org.roles.plan import AcceptedPlan
from pipelines.agent_org.roles.reviewer import Reviewed, Reviewer
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TaskState
from pipelines.agent_org.tables import bugs as bug_rows
from pipelines.agent_org.work_graph.records import Conclusion, Manifest, Node, Output, WorkGraph
from pipelines.agent_org.workspace import publish_branch
from pipelines.core.errors import Failure

_WEAK_REPAIR = (
    "No counted test of the bug went from failing to passing, so nothing shows that it is fixed. "
    "The plan needs a test, run by the project's test runner, that fails because of the bug."
)


class Validator:
    state: ClassVar[TaskState] = TaskState.VALIDATING

    def __init__(self, ctx: TaskContext) -> None:
        self._ctx = ctx

    def plan(self, graph: WorkGraph) -> Manifest:
        names = ("guard", "benchmark", *(["tests"] if self._ctx.request.test else []))
        nodes = [*(Node(name=name) for name in names), Node(name=reviewer.NODE, needs=names)]
        return Manifest.around(nodes, retries=0)

    def work(self, graph: WorkGraph, node: Node) -> Output:
        examine: dict[str, Callable[[Task], Verdict]] = {
            "guard": self._guard,
            "benchmark": self._benchmark,
            "tests": self._tests,
            reviewer.NODE: partial(self._review, graph),
        }
        return examine[node.name](self._ctx.task()).model_dump(mode="json")

    def merge(self, graph: WorkGraph) -> Output:
        parts = graph.outputs.values()
        (commit,) = {part["commit"] for part in parts}
        lists = ("faults", "notes", "runs")
        return {"commit": commit} | {key: [x for part in parts for x in part[key]] for key in lists}

    def verify(self, graph: WorkGraph, merged: Output) -> Conclusion:
        ctx, task, verdict = self._ctx, self._ctx.task(), Verdict.model_validate(merged)
        if verdict.commit != task.head:
            raise AssertionError(f"the evidence is of {verdict.commit}, not of {task.head}")
        if reviewer.NODE not in graph.outputs:  # Version 0.1.0 began this graph.
            return partial(lifecycle.validate_again, task_id=task.id)
        old_fault = self._preexisting_fault(task, graph, verdict)
        reviewed = Reviewed.model_validate(graph.outputs[reviewer.NODE])
        with ctx.home.store.read() as tx:
            is_self_repair = bugs.is_self_repair(tx, task)
        grader = Grader(ctx, verdict, self._before)
        verdict = grader.graded(reviewed.review, is_self_repair=is_self_repair)
        # Nobody reads a self-repair's warning before it is deployed.
        is_weak_repair = is_self_repair and verdict.is_weak
        weak = Finding(code=lifecycle.WEAK_EVIDENCE, message=_WEAK_REPAIR, subject=task.id)
        faults = (weak,) if is_weak_repair else verdict.faults
        changes = summary.describe_changes(ctx.repo, task)
        verdict = verdict.model_copy(update={"faults": faults, "changes": changes})
        plan, head = self._keep_findings(task, reviewed)

        def conclude(tx: sa.Connection) -> None:
            texts = {"tests": _report(verdict)}
            if reviewed.tests:
                texts["benchmark"] = plan.documents()["benchmark"]
            lifecycle.save(tx, task.id, plan=plan.model_dump(mode="json"), head_commit=head)
            artifacts.write(tx, ctx.home.results, task, texts)
            lifecycle.save(tx, task.id, verdict=verdict.model_dump(mode="json"))
            if old_fault and old_fault.code == "timed_out":
                lifecycle.validate_again(tx, task.id)
            elif verdict.faults:
                bugs.record_failure(tx, task.id, graph.id, verdict.faults)
            if is_weak_repair:
                bugs.blame_the_plan(tx, bugs.failure_id(graph.id), _WEAK_REPAIR)
            if old_fault:
                reason = "suite_too_slow" if old_fault.code == "timed_out" else "suite_hidden"
                message = (
                    f"The Benchmark passes on {task.branch}, but your test command cannot check "
                    f"the change: it has the same problem as before. {old_fault.message}"
                )
                lifecycle.block(tx, task.id, self.state, Failure(reason, message))

        return conclude

    @cached_property
    def _before(self) -> str:
        """The commit with all of the Benchmark's tests, and none of the Coder's work."""
        task = self._ctx.task()
        files = {test.path: test.content.encode() for test in task.planned.review_tests}
        repo = self._ctx.repo
        return repo.commit_files(task.benchmark, files, "Test") if files else task.benchmark

    def _preexisting_fault(self, task: Task, graph: WorkGraph, verdict: Verdict) -> Finding | None:
        """Return the only fault if the user's test command already had it, so it costs no round.

        This cannot be checked before the change, whose goal may be to fix that fault.
        """
        command = task.request.test
        if not (command and len(verdict.faults) == 1 and graph.outputs["tests"]["faults"]):
            return None
        (fault,) = verdict.faults
        before = self._ctx.workspace.baseline(command, task.base_commit)
        old = {each.code for each in assess_suite(before, before, ()).faults}
        return fault if fault.code in old else None

    def _guard(self, task: Task) -> Verdict:
        plan, changes = task.planned, self._ctx.repo.changes(self._before, task.head)
        faults = find_tampering(
            changes,
            protected=plan.files,
            may_change=plan.may_change,
            commands=list(filter(None, [task.request.test, *plan.commands])),
        )
        objections = self._objections(task)
        if not (changes or objections.faults or plan.adds_only_tests):
            message = "The Coder's commits change nothing."
            faults.append(Finding(code="empty_change", message=message, subject=task.id))
        if CONFIG_FILE not in task.goal and any(c.path == CONFIG_FILE for c in changes):
            message = f"{CONFIG_FILE} was changed, which the goal does not ask for. Undo that."
            faults.append(Finding(code="settings_changed", message=message, subject=CONFIG_FILE))
        found, runs = [objections, Assessment(faults=tuple(faults))], []
        if lint := task.request.lint:
            before = self._ctx.workspace.baseline(lint, task.base_commit)
            runs.append(self._ctx.workspace.test(lint, task.head))
            found.append(assess_lint(before, runs[0]))
        return _verdict(task, found, runs)

    def _objections(self, task: Task) -> Assessment:
        """Return the Coder's objections as faults, or as notes if they have had their vote."""
        with self._ctx.home.store.read() as tx:
            raised = coder.objections(tx, task)
            decided = Bug.find(tx, bug_rows.c.item_id == task.id, bug_rows.c.detail.is_not(None))
        heard = {fault for bug in decided for fault in bug.faults or ()}
        return Assessment(
            faults=tuple(each for each in raised if each not in heard),
            notes=tuple(each for each in raised if each in heard),
        )

    def _benchmark(self, task: Task) -> Verdict:
        assess, current = self._ctx.workspace.assess, task.planned.commands
        results = [assess(each, self._before, task.head, assess_check) for each in current]
        # A revision may change what an earlier check tests, but only as its plan declares.
        as_suite = partial(assess_suite, may_change=task.may_change)
        earlier = [each for each in task.earlier_commands if each not in current]
        for command in earlier:
            found, run = assess(command, self._before, task.head, as_suite)
            if not _has_lost_its_tests(run, task.may_change):
                results.append((found, run))
        return _verdict(task, [found for found, _ in results], [run for _, run in results])

    def _tests(self, task: Task) -> Verdict:
        workspace, command = self._ctx.workspace, task.request.test or ""
        as_suite = partial(assess_suite, may_change=task.may_change)
        found, after = workspace.assess(command, task.base_commit, task.head, as_suite)
        if (
            task.request.origins.get("test") == DETECTED
            and workspace.baseline(command, task.base_commit).counts == after.counts == Counts()
        ):
            found = Assessment(notes=found.faults)  # The repository has no tests to keep passing.
        if skipped := after.counts and after.counts.skipped:
            text = f"skips {skipped} in the sandbox. If you skip fewer, see --env and --include."
            notes = (*found.notes, after.finding("not_run", text))
            found = Assessment(faults=found.faults, notes=notes)
        return _verdict(task, [found], [after])

    def _review(self, graph: WorkGraph, task: Task) -> Reviewed:
        """Review a change whose tests pass, unless this very change has passed a review."""
        tested, last = Verdict.model_validate(self.merge(graph)), task.evidence
        if tested.faults:
            return Reviewed(commit=task.head)
        is_same = last and last.change_id == change_id(self._ctx.repo, task)
        if last and is_same and last.review and not last.review.confirmed:
            return Reviewed(commit=task.head, review=last.review)
        return Reviewer(self._ctx, tested, self._before).review(graph)

    def _keep_findings(self, task: Task, reviewed: Reviewed) -> tuple[AcceptedPlan, str]:
        """Commit the Reviewer's tests on the branch. Return the plan and the head to be saved."""
        head, plan = task.head, task.planned
        if files := {test.path: test.content.encode() for test in reviewed.tests}:
            head = self._ctx.repo.commit_files(head, files, "Test: what the review found")
            publish_branch(self._ctx.repo, task, head)
        found = {
            "review_tests": (*plan.review_tests, *reviewed.tests),
            "vetoes": (*plan.vetoes, *reviewed.vetoes),
        }
        return plan.model_copy(update=found), head


def _has_lost_its_tests(run: TestRun, may_change: Sequence[str]) -> bool:
    """True if a command finds nothing to run in a file that a plan has let change."""
    files = (PurePosixPath(entry.partition("::")[0]) for entry in may_change)
    problem = check_problem(run)
    is_gone = problem and problem.code in ("no_tests", "usage_error", "check_broken")
    return bool(is_gone) and any(file.stem in run.command for file in files)


def _verdict(task: Task, found: Sequence[Assessment], runs: Sequence[TestRun]) -> Verdict:
    return Verdict(
        commit=task.head,
        faults=tuple(fault for each in found for fault in each.faults),
        notes=tuple(note for each in found for note in each.notes),
        runs=tuple(runs),
    )


def _report(verdict: Verdict) -> str:
    lines = [f"Commit {verdict.commit} {'failed' if verdict.faults else 'passed'}."]
    lines += dict.fromkeys(f"Fault: {each.message}" for each in verdict.faults)
    lines += dict.fromkeys(f"Note: {each.message}" for each in verdict.notes)
    lines += [f"\n$ {run.command}\n{run.output.rstrip()}\n→ {run.summary}" for run in verdict.runs]
    return "\n".join([*lines, ""])
