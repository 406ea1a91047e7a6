"""The Planner's stage: one draft, or two and an adjudicator after a plan has failed."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import sqlalchemy as sa

from pipelines.agent_org import artifacts, lifecycle
from pipelines.agent_org.agents.protocol import Assignment
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.evidence.assessment import check_problem
from pipelines.agent_org.evidence.diffs import find_tampering
from pipelines.agent_org.evidence.paths import is_among, is_test_file
from pipelines.agent_org.records import Task
from pipelines.agent_org.roles import briefing, skills
from pipelines.agent_org.roles.briefing import describe_run
from pipelines.agent_org.roles.plan import AcceptedPlan, Plan, fenced, plan_problems
from pipelines.agent_org.roles.questions import ask_person
from pipelines.agent_org.states import TaskState
from pipelines.agent_org.work_graph.records import (
    Conclusion,
    Gaps,
    Manifest,
    Node,
    Output,
    WorkGraph,
)
from pipelines.agent_org.workspace import publish_branch
from resources.frozen import Frozen
from resources.git import GitError
from resources.text import clipped, printable

_REFLECTIONS = 2
_FILES_LISTED = 300
_FOLDERS_LISTED = 10
_REPLAN_BRIEFS = {
    "mended": "Keep what was right in the last plan, and fix what made it fail.",
    "afresh": "Set the last plan's approach aside, and look for a different one.",
}


class Choice(Frozen):
    reason: str
    draft: Literal["mended", "afresh"]


class Planner:
    state: ClassVar[TaskState] = TaskState.PLANNING

    def __init__(self, ctx: TaskContext) -> None:
        self._ctx = ctx

    def plan(self, graph: WorkGraph) -> Manifest:
        task = self._ctx.task()
        self._ctx.workspace.preflight(task)
        drafts = [Node(name=n, brief=b, required=False) for n, b in _REPLAN_BRIEFS.items()]
        has_failed = task.verdict and task.verdict.faults
        return Manifest.around(drafts if has_failed else [Node(name="draft")], retries=_REFLECTIONS)

    def work(self, graph: WorkGraph, node: Node) -> Output:
        ctx, task = self._ctx, self._ctx.task()
        with ctx.home.store.read() as tx:
            instructions = skills.instructions(tx, "planner")
            failure = briefing.last_failure(tx, task)
        discarded = ctx.repo.diff(task.benchmark, task.head) if task.head != task.start else ""
        so_far = ctx.repo.diff(task.base_commit, task.start)
        paths, test = ctx.repo.files(task.start), task.request.test
        suite = ctx.workspace.baseline(test, task.start) if test else None
        listed = sorted(sorted(paths, key=lambda path: path.count("/"))[:_FILES_LISTED])
        as_things_are = describe_run(suite, 1500) if suite else None
        sections = {
            "Goal": task.goal,
            "Plan only the last revision. The work before it is done, and in your folder": (
                so_far and fenced(clipped(so_far, 12_000))
            ),
            f"Files ({len(listed)} of {len(paths)})": "\n".join(map(printable, listed)),
            "The person's test command, as things are": as_things_are,
            "The lint command, which your test files must not make worse": task.request.lint,
            "Where the tests are": _test_folders(paths),
            "The last plan": briefing.plan_text(task),
            "What the Coder made of it (now discarded)": (
                discarded and fenced(clipped(discarded, 6000))
            ),
            "Why that failed": failure,
            "Your angle": node.brief,
        }
        requests = briefing.requests(task, sections, graph.branches[node.name].gaps)
        folder = ctx.workspace.worktree(f"{graph.number}-{node.name}", task.start)
        assignment = Assignment(f"{graph.id}/{node.name}", instructions, requests, Plan, folder)
        plan = ctx.ask("planner", assignment, node.name * (len(graph.work) > 1))
        if plan.question.strip():
            ask_person(ctx, graph, node.name, "Planner", plan.question)
        return plan.model_dump(mode="json")

    def merge(self, graph: WorkGraph) -> Output:
        drafts = graph.outputs
        chosen = next(iter(drafts)) if len(drafts) == 1 else self._adjudicate(graph)
        return {"draft": chosen, "plan": drafts[chosen]}

    def verify(self, graph: WorkGraph, merged: Output) -> Gaps | Conclusion:
        ctx, task, draft = self._ctx, self._ctx.task(), Plan.model_validate(merged["plan"])
        earlier = task.plan.review_tests if task.plan else ()
        dropped = [entry.partition("::")[0] for entry in draft.may_change]
        kept = [test for test in earlier if not is_among(test.path, dropped)]
        plan = AcceptedPlan(**dict(draft), review_tests=tuple(kept))
        found = plan_problems(plan, {*ctx.repo.files(task.start), *(x.path for x in earlier)})
        found += [
            f"{test.path} is the Reviewer's, and stays. If it is wrong, put it in tests_to_change."
            for test in kept
            if plan.files.count(test.path) > 1
        ]
        if not found:
            existing = partial(ctx.repo.read, task.start)
            files = {file.path: file.whole(existing(file.path)) for file in plan.test_files}
            files |= {test.path: test.content.encode() for test in kept}
            try:
                commit = ctx.repo.commit_files(task.start, files, f"Test: {task.title}")
            except GitError as error:  # Such as a file in the place of a folder.
                if error.retryable:
                    raise
                found = [f"The test_files cannot be committed. {error}"]
            else:
                found = list(self._benchmark_problems(task, plan, commit))
        if found:
            message = f"The plan was not accepted:\n{briefing.bullets(found)}"
            return Gaps(
                {merged["draft"]: f"{message}\nAnswer with the whole plan again, corrected."}
            )
        publish_branch(ctx.repo, task, commit)

        def conclude(tx: sa.Connection) -> None:
            artifacts.write(tx, ctx.home.results, task, plan.documents())
            planned = dict.fromkeys(("benchmark_commit", "head_commit"), commit)
            lifecycle.save(tx, task.id, plan=plan.model_dump(mode="json"))
            lifecycle.enter(tx, task.id, self.state, TaskState.CODING, **planned)

        return conclude

    def _adjudicate(self, graph: WorkGraph) -> str:
        task = self._ctx.task()
        with self._ctx.home.store.read() as tx:
            failure = briefing.last_failure(tx, task)
        parts = {"Goal": task.goal, "Why the last plan failed": failure}
        for name, draft in graph.outputs.items():
            parts[f"Draft `{name}`"] = "\n".join(Plan.model_validate(draft).documents().values())
        instructions, requests = briefing.prompt("choose"), briefing.requests(task, parts)
        assignment = Assignment(f"{graph.id}/merge", instructions, requests, Choice)
        return self._ctx.ask("planner", assignment, "adjudicator").draft

    def _benchmark_problems(self, task: Task, plan: Plan, commit: str) -> Iterator[str]:
        """Yield a Benchmark's problems. It may weaken no test, and must fail before the change."""
        changes = self._ctx.repo.changes(task.start, commit)
        commands = [task.request.test] if task.request.test else []
        found = find_tampering(changes, protected=(), may_change=plan.may_change, commands=commands)
        yield from (f"In test_files: {each.message}" for each in found)
        runs = [self._ctx.workspace.baseline(check.command, commit) for check in plan.benchmark]
        for check, run in zip(plan.benchmark, runs, strict=True):
            # One that passes already may stay, to guard behaviour that must not change.
            if (problem := check_problem(run)) and problem.code != "already_passes":
                yield f"{check.id} proves nothing. {problem.message}\n{describe_run(run, 1500)}"
        if not all(run.passed for run in runs):
            return
        if not plan.keeps_behaviour.strip():
            yield "Every check already passes before any change, so none can show the goal is met."
        elif not (task.request.test or any(run.counts for run in runs)):
            yield (
                "No check runs a test that can be counted, and the person gave no --test command, "
                "so nothing would show that behaviour is kept. Run or supply real tests."
            )


def _test_folders(paths: list[str]) -> str:
    """List the folders with the most test files, each with an example of their names."""
    tests = [printable(path) for path in paths if is_test_file(path)]
    example = {posixpath.dirname(path): path for path in tests}
    return briefing.bullets(
        f"{folder or '.'}/ has {count}, such as {example[folder]}"
        for folder, count in Counter(map(posixpath.dirname, tests)).most_common(_FOLDERS_LISTED)
    )
