"""The Validator's stage. No model is asked: the engine runs the tests, and they decide."""

from collections.abc import Sequence
from typing import ClassVar

import sqlalchemy as sa

from pipelines.agent_org import artifacts, lifecycle
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.environment.config import CONFIG_FILE
from pipelines.agent_org.environment.spec import DETECTED
from pipelines.agent_org.evidence.assessment import assess_check, assess_lint, assess_suite
from pipelines.agent_org.evidence.diffs import find_tampering
from pipelines.agent_org.evidence.runs import Assessment, Counts, Finding, TestRun
from pipelines.agent_org.records import Task, Verdict
from pipelines.agent_org.root_cause import bugs
from pipelines.agent_org.states import TaskState
from pipelines.agent_org.work_graph.records import Conclusion, Manifest, Node, Output, WorkGraph
from pipelines.core.errors import Failure


class Validator:
    state: ClassVar[TaskState] = TaskState.VALIDATING

    def __init__(self, ctx: TaskContext) -> None:
        self._ctx = ctx

    def plan(self, graph: WorkGraph) -> Manifest:
        names = ["guard", "benchmark", *(["tests"] if self._ctx.request.test else [])]
        return Manifest.around([Node(name=name) for name in names], retries=0)

    def work(self, graph: WorkGraph, node: Node) -> Output:
        examine = {"guard": self._guard, "benchmark": self._benchmark, "tests": self._tests}
        return examine[node.name](self._ctx.task()).model_dump(mode="json")

    def merge(self, graph: WorkGraph) -> Output:
        parts = graph.outputs.values()
        (commit,) = {part["commit"] for part in parts}
        lists = ("faults", "notes", "runs")
        return {"commit": commit} | {key: [x for part in parts for x in part[key]] for key in lists}

    def verify(self, graph: WorkGraph, merged: Output) -> Conclusion:
        task, verdict = self._ctx.task(), Verdict.model_validate(merged)
        if verdict.commit != task.head:
            raise AssertionError(f"the evidence is of {verdict.commit}, not of {task.head}")
        old_fault = self._preexisting_fault(task, graph, verdict)

        def conclude(tx: sa.Connection) -> None:
            artifacts.write(tx, self._ctx.home.results, task, {"tests": _evidence(verdict)})
            lifecycle.save(tx, task.id, verdict=merged)
            if old_fault and old_fault.code == "timed_out":
                lifecycle.validate_again(tx, task.id)
            elif verdict.faults:
                bugs.record_failure(tx, task.id, graph.id, verdict.faults)
            if old_fault:
                reason = "suite_too_slow" if old_fault.code == "timed_out" else "suite_hidden"
                message = (
                    f"The Benchmark passes on {task.branch}, but your test command cannot check "
                    f"the change: it has the same problem as before. {old_fault.message}"
                )
                lifecycle.block(tx, task.id, self.state, Failure(reason, message))

        return conclude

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
        plan, changes = task.planned, self._ctx.repo.changes(task.benchmark, task.head)
        commands = [task.request.test or "", *(check.command for check in plan.benchmark)]
        faults = find_tampering(
            changes,
            protected=[file.path for file in plan.test_files],
            may_change=plan.may_change,
            commands=list(filter(None, commands)),
        )
        if not changes:
            message = "The Coder's commits change nothing."
            faults.append(Finding(code="empty_change", message=message, subject=task.id))
        if CONFIG_FILE not in task.request.goal and any(c.path == CONFIG_FILE for c in changes):
            message = f"{CONFIG_FILE} was changed, which the goal does not ask for. Undo that."
            faults.append(Finding(code="settings_changed", message=message, subject=CONFIG_FILE))
        found, runs = [Assessment(faults=tuple(faults))], []
        if lint := task.request.lint:
            before = self._ctx.workspace.baseline(lint, task.base_commit)
            runs.append(self._ctx.workspace.test(lint, task.head))
            found.append(assess_lint(before, runs[0]))
        return _verdict(task, found, runs)

    def _benchmark(self, task: Task) -> Verdict:
        commands = list(dict.fromkeys(check.command for check in task.planned.benchmark))
        before = [self._ctx.workspace.baseline(command, task.benchmark) for command in commands]
        after = [self._ctx.workspace.test(command, task.head) for command in commands]
        return _verdict(task, list(map(assess_check, before, after)), after)

    def _tests(self, task: Task) -> Verdict:
        command = task.request.test or ""
        before = self._ctx.workspace.baseline(command, task.base_commit)
        after = self._ctx.workspace.test(command, task.head)
        found = assess_suite(before, after, task.planned.may_change)
        if (
            task.request.origins.get("test") == DETECTED
            and before.counts == after.counts == Counts()
        ):
            found = Assessment(notes=found.faults)  # The repository has no tests to keep passing.
        if skipped := after.counts and after.counts.skipped:
            text = f"skips {skipped} in the sandbox. If you skip fewer, see --env and --include."
            notes = (*found.notes, after.finding("not_run", text))
            found = Assessment(faults=found.faults, notes=notes)
        return _verdict(task, [found], [after])


def _verdict(task: Task, found: Sequence[Assessment], runs: Sequence[TestRun]) -> Verdict:
    return Verdict(
        commit=task.head,
        faults=tuple(fault for each in found for fault in each.faults),
        notes=tuple(note for each in found for note in each.notes),
        runs=tuple(runs),
    )


def _evidence(verdict: Verdict) -> str:
    lines = [f"Commit {verdict.commit} {'failed' if verdict.faults else 'passed'}."]
    lines += dict.fromkeys(f"Fault: {each.message}" for each in verdict.faults)
    lines += dict.fromkeys(f"Note: {each.message}" for each in verdict.notes)
    lines += [f"\n$ {run.command}\n{run.output.rstrip()}\n→ {run.summary}" for run in verdict.runs]
    return "\n".join([*lines, ""])
