"""The Reviewer: a fresh look at a change whose tests pass. It can veto, and never grant.

A finding counts only if Backline confirms it: its test fails, or its lines are in the diff.
"""

import posixpath

from pydantic import Field

from pipelines.agent_org.agents.protocol import Assignment
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.evidence.assessment import check_problem
from pipelines.agent_org.evidence.diffs import find_tampering
from pipelines.agent_org.evidence.grading import GoalKind, ReviewResult
from pipelines.agent_org.evidence.paths import is_test_file
from pipelines.agent_org.evidence.runs import Finding, Outcome, TestRun
from pipelines.agent_org.records import Bug, Verdict
from pipelines.agent_org.roles import briefing
from pipelines.agent_org.roles.plan import Citation, ReviewTest, Veto, fenced, is_plain_path
from pipelines.agent_org.tables import bugs
from pipelines.agent_org.work_graph.records import WorkGraph
from resources.frozen import Frozen
from resources.git import GitError
from resources.text import clipped, printable, storable

NODE = "review"
_MOST_FINDINGS = 5
_SKIPPED_LISTED = 30
_CODES = ("review_test", "special_case", "unasked_change")
_CONTEXT_LINES = 40


class FailingTest(Frozen):
    path: str
    content: str
    command: str


class ReviewFinding(Frozen):
    problem: str
    test: FailingTest | None = None
    citation: Citation | None = None


class Review(Frozen):
    goal_kind: GoalKind
    summary: str
    findings: tuple[ReviewFinding, ...] = Field((), description="Empty if the change is right.")
    untested: str = Field("", description="Empty, or the goal that no test checks at all.")


class Reviewed(Verdict):
    """The review's part of a verdict. `tests` are to join the Benchmark."""

    review: ReviewResult | None = None
    tests: tuple[ReviewTest, ...] = ()
    vetoes: tuple[Veto, ...] = ()


class _Unconfirmed(Exception):
    """Why a finding does not count, worded for the Reviewer."""


class Reviewer:
    def __init__(self, ctx: TaskContext, tested: Verdict, benchmark: str) -> None:
        """`tested` is what the tests showed, and `benchmark` the commit before the Coder's work."""
        self._ctx = ctx
        self._task = ctx.task()
        self._tested = tested
        self._benchmark = benchmark

    def review(self, graph: WorkGraph) -> Reviewed:
        """Ask for a review, and once more if it has findings and none is confirmed."""
        ctx, task = self._ctx, self._task
        if standing := [_fault(each) for each in task.planned.vetoes if self._is_in_change(each)]:
            return Reviewed(commit=task.head, faults=tuple(standing))
        folder = ctx.workspace.worktree(f"{graph.number}-{NODE}", task.head)
        instructions, subject = briefing.prompt("reviewer"), f"{graph.id}/{NODE}"

        def ask(*replies: str) -> tuple[Reviewed, list[str]]:
            requests = briefing.requests(task, self._brief(), replies)
            assignment = Assignment(subject, instructions, requests, Review, folder)
            return self._confirm(ctx.ask("reviewer", assignment))

        result, rejections = ask()
        if rejections and not result.faults:
            result, _ = ask(f"{briefing.bullets(rejections)}\n{briefing.prompt('unconfirmed')}")
        return result

    def _brief(self) -> dict[str, str | None]:
        task, repo, runs = self._task, self._ctx.repo, self._tested.runs
        room = self._ctx.home.settings.agent_context_tokens  # As characters, a quarter of it.

        def diff(old: str, new: str, most: int) -> str | None:
            # What a change leaves out is often in the lines around it.
            wide = repo.diff(old, new, _CONTEXT_LINES)
            text = wide if len(wide) <= most // 2 else repo.diff(old, new)
            rest = f"\n`git diff {old} {new}` prints all of it." * (len(text) > most)
            return text and fenced(clipped(text, most)) + rest

        skipped = dict.fromkeys(test for run in runs for test in run.skipped)
        with self._ctx.home.store.read() as tx:
            earlier = Bug.find(tx, bugs.c.item_id == task.id)
        found = (x.message for bug in earlier for x in bug.faults or () if x.code in _CODES)
        return {
            "Goal": task.goal,
            "The Planner's requirements": briefing.bullets(
                f"{each.id}: {each.text}" for each in task.planned.prd
            ),
            "The change": diff(self._benchmark, task.head, room),
            "On the branch before it: the Benchmark's tests, and any earlier work": diff(
                task.base_commit, self._benchmark, room // 4
            ),
            "What Backline ran, and found no fault in": briefing.bullets(
                dict.fromkeys(briefing.describe_run(run, 0) for run in runs)
            ),
            "Skipped here, so nothing checks them": briefing.bullets(
                list(skipped)[:_SKIPPED_LISTED]
            ),
            "Remarks on those runs": briefing.bullets(
                each.message for each in self._tested.notes[:_SKIPPED_LISTED]
            ),
            "Found in earlier attempts. Report one again only if it still holds": briefing.bullets(
                dict.fromkeys(found)
            ),
        }

    def _confirm(self, review: Review) -> tuple[Reviewed, list[str]]:
        """Check each finding. Return the result, and why each of the others was not confirmed."""
        faults, tests, vetoes, runs, unconfirmed, rejections = [], {}, [], [], [], []
        for finding in review.findings[:_MOST_FINDINGS]:
            problem, reasons = " ".join(storable(finding.problem).split()), []
            if test := finding.test:
                try:
                    if test.path in tests:
                        raise _Unconfirmed("each finding needs a test file of its own.")
                    runs.append(self._see_it_fail(test))
                    tests[test.path] = ReviewTest(problem=problem, **test.model_dump())
                    message = f"{problem} The Reviewer's test {test.path} fails."
                    faults.append(Finding(code="review_test", message=message, subject=test.path))
                    continue
                except _Unconfirmed as why:
                    reasons.append(str(why))
            if cited := finding.citation:
                if self._is_in_change(cited):
                    vetoes.append(Veto(problem=problem, **cited.model_dump()))
                    faults.append(_fault(vetoes[-1]))
                    continue
                reasons.append(f"the change adds or removes no such lines in {cited.path}.")
            unconfirmed.append(problem)
            why_not = " And ".join(reasons) or "it has neither a test nor a citation."
            rejections.append(f"“{problem}” is not confirmed: {why_not}")
        result = ReviewResult(
            goal_kind=review.goal_kind,
            summary=" ".join(storable(review.summary).split()),
            confirmed=tuple(fault.message for fault in faults),
            unconfirmed=tuple(unconfirmed),
            untested=" ".join(storable(review.untested).split()),
        )
        found = {"faults": faults, "runs": runs, "tests": list(tests.values()), "vetoes": vetoes}
        return Reviewed(commit=self._task.head, review=result, **found), rejections

    def _see_it_fail(self, test: FailingTest) -> TestRun:
        """Return the test's failing run on the change, or raise why it shows nothing."""
        ctx, head = self._ctx, self._task.head
        if not (is_plain_path(test.path) and is_test_file(test.path)):
            raise _Unconfirmed(f"{printable(test.path)} is not named like a file of tests.")
        if ctx.repo.read(head, test.path) is not None:
            raise _Unconfirmed(f"{test.path} exists. Give a new file.")
        try:
            commit = ctx.repo.commit_files(head, {test.path: test.content.encode()}, "Review")
        except GitError as error:
            if error.retryable:
                raise
            raise _Unconfirmed(f"{test.path} cannot be committed. {error}") from None
        changes = ctx.repo.changes(head, commit)
        for weakened in find_tampering(changes, protected=(), may_change=(), commands=[]):
            raise _Unconfirmed(weakened.message)

        run = ctx.workspace.test(test.command, commit)
        seen = briefing.describe_run(run, 1500)
        if run.passed:
            raise _Unconfirmed(f"its test does not fail. {seen}")
        if check_problem(run) or (run.counts and Outcome.FAILED not in run.tests.values()):
            raise _Unconfirmed(f"its test did not get as far as an assertion. {seen}")
        without = ctx.workspace.test(test.command, head)
        name = posixpath.basename(test.path).partition(".")[0]
        is_its_own = run.counts or without.passed or name in test.command
        if set(run.failing) & set(without.failing) or not is_its_own:
            raise _Unconfirmed(f"its command fails without its file too. Run only that. {seen}")
        if run.exit_code is not None and ctx.workspace.test(test.command, commit).passed:
            raise _Unconfirmed("its test failed once and then passed. Make it fail every time.")
        return run

    def _is_in_change(self, cited: Citation) -> bool:
        """True if the quoted lines are in that file and the change adds or removes some."""
        changes = self._ctx.repo.changes(self._benchmark, self._task.head)
        path = posixpath.normpath(cited.path)
        if (change := next((each for each in changes if each.path == path), None)) is None:
            return False
        before, after = (
            [" ".join(line.split()) for line in (side or b"").decode(errors="replace").split("\n")]
            for side in (change.before, change.after)
        )
        known = {*before, *after}
        # A line may be quoted with the diff's sign before it.
        quoted = [
            line if line in known else line[1:].strip() if line[0] in "+-" else line
            for line in (" ".join(each.split()) for each in cited.lines.split("\n"))
            if line
        ]
        is_changed = any(line and before.count(line) != after.count(line) for line in quoted)
        return is_changed and known >= set(quoted)


def _fault(veto: Veto) -> Finding:
    lines = storable(veto.lines).strip("\n")
    message = f"{veto.problem} In {veto.path}:\n{lines}"
    return Finding(code=veto.kind, message=message, subject=veto.path)
