"""The Coder's stage: writes each part in its own worktree, merges them, and runs their tests."""

import re
from functools import partial
from typing import ClassVar

import sqlalchemy as sa
from pydantic import Field

from pipelines.agent_org import artifacts, lifecycle, steps
from pipelines.agent_org.agents.protocol import AgentFailed, Assignment, NeedsPerson
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.evidence.additions import leaked_inputs, unplanned_files
from pipelines.agent_org.evidence.assessment import assess_suite
from pipelines.agent_org.evidence.runs import Finding
from pipelines.agent_org.records import Task
from pipelines.agent_org.roles import briefing, skills
from pipelines.agent_org.roles.plan import fenced
from pipelines.agent_org.roles.questions import ask_person
from pipelines.agent_org.states import GraphState, TaskState
from pipelines.agent_org.tables import work_graphs, work_nodes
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
from resources.text import clipped, printable, storable

OBJECTION = "objection"
_REFLECTIONS = 2
# Below this many design entries and files, splitting the work costs more than it saves.
_MIN_SIZE_TO_SPLIT = 3
_FILE_CHARACTER_BUDGET = 24_000
_FILES_NAMED = 20
_FOLDER_LOST = (
    "Your folder was lost while the work was paused, and has been made again as you first found "
    "it. None of your changes since then is in it. Make them again, then answer."
)
_NO_CHANGE = "No file was changed, so nothing is done yet."
_TESTS_FAIL = "Your own tests do not pass on a clean checkout of your work."
_CONFLICT = re.compile(rb"^<{7} .*?^>{7} \S*", re.MULTILINE | re.DOTALL)
_CONFLICT_MARK = re.compile(rb"^(<{7}|>{7})( |$)", re.MULTILINE)


class Part(Frozen):
    name: str
    brief: str
    writes: tuple[str, ...]
    needs: tuple[str, ...] = ()
    required: bool = True


class Split(Frozen):
    parts: tuple[Part, ...]


class Handover(Frozen):
    subject: str = ""
    summary: str
    unit_tests: str
    integration_tests: str = ""
    objection: str = Field("", description="Empty, or why the plan cannot be carried out.")
    question: str = Field("", description="Empty, or what only the person can settle.")


class Resolution(Frozen):
    summary: str


class Coder:
    state: ClassVar[TaskState] = TaskState.CODING

    def __init__(self, ctx: TaskContext) -> None:
        self._ctx = ctx

    def plan(self, graph: WorkGraph) -> Manifest:
        task = self._ctx.task()
        if task.request.review_plan and task.request.decisions.approved_plan != task.planned.id:
            raise NeedsPerson(
                lifecycle.PLAN_REVIEW, "The plan is ready, and no code is written yet."
            )
        size = min(len(task.planned.sdd), len(_designed_files(task)))
        is_rework = task.head_commit != task.benchmark_commit
        if size < _MIN_SIZE_TO_SPLIT or is_rework or task.retry_count >= lifecycle.RETRIES:
            return Manifest.around([Node(name="change")], retries=_REFLECTIONS)
        sections = {"Goal": task.goal, "The plan": briefing.plan_text(task)}
        requests = briefing.requests(task, sections)
        assignment = Assignment(graph.id, briefing.prompt("split"), requests, Split)
        split = self._ctx.ask("coder", assignment, "lead")
        parts = [Node(**part.model_dump()) for part in split.parts]
        return Manifest.around(parts, retries=_REFLECTIONS)

    def work(self, graph: WorkGraph, node: Node) -> Output:
        ctx, task, branch = self._ctx, self._ctx.task(), graph.branches[node.name]
        name, subject = f"{graph.number}-{node.name}", f"{graph.id}/{node.name}"
        gaps = branch.gaps or ()
        if (start := branch.start_commit) is None:
            # After a reflection, a part sees all the others' work beside its own.
            needs = [graph.outputs[need]["commit"] for need in node.needs]
            merged = graph.merged
            start = merged["commit"] if merged else self._merge_commits(graph, node.name, needs)
            ctx.repo.checkout(ctx.workspace.worktrees / name, start)
            self._save_node(graph, node, start_commit=start)
        elif self._has_lost_work(name, subject):
            gaps = (*gaps, _FOLDER_LOST)
            self._save_node(graph, node, gaps=gaps)
        with ctx.home.store.read() as tx:
            instructions = skills.instructions(tx, "coder")
            failure = briefing.last_failure(tx, task)
        requests = briefing.requests(task, self._brief(task, node, start, failure), gaps)
        folder = ctx.workspace.worktree(name, start)
        assignment = Assignment(subject, instructions, requests, Handover, folder)
        handover = ctx.ask("coder", assignment, node.name * (len(graph.work) > 1))
        if handover.question.strip():
            ask_person(ctx, graph, node.name, "Coder", handover.question)
        return {"commit": ctx.repo.commit_all(folder, start, node.name), **handover.model_dump()}

    def merge(self, graph: WorkGraph) -> Output:
        commits = [output["commit"] for output in graph.outputs.values()]
        earlier = [graph.merged["commit"]] if graph.merged else []
        return {"commit": self._merge_commits(graph, "merge", [*earlier, *commits])}

    def verify(self, graph: WorkGraph, merged: Output) -> Gaps | Conclusion:
        ctx, task = self._ctx, self._ctx.task()
        handovers = {name: Handover.model_validate(each) for name, each in graph.outputs.items()}
        joined, objects = merged["commit"], any(x.objection.strip() for x in handovers.values())
        has_work = objects or ctx.repo.changes(task.head, joined) or _needs_no_change(task)
        if problem := has_work and (
            self._unwanted_files(task, joined) or self._install_failure(task, joined)
        ):
            return Gaps(dict.fromkeys(handovers, problem))
        gaps = {} if has_work else dict.fromkeys(handovers, _NO_CHANGE)
        if has_work and not objects:
            gaps = self._test_failures(task, handovers, joined)
        if gaps and not self._stands_by_its_work(task, graph, gaps):
            return Gaps(gaps)
        summary = "\n\n".join(each.summary.strip() for each in handovers.values())
        first, *others = handovers.values()
        subject = task.title if others else " ".join(first.subject.split()) or task.title
        with ctx.workspace.clean_checkout(joined) as folder:  # One commit for the round.
            commit = ctx.repo.commit_all(folder, task.head, f"{subject}\n\n{summary}")
        publish_branch(ctx.repo, task, commit)
        diff = ctx.repo.diff(task.base_commit, commit)

        def conclude(tx: sa.Connection) -> None:
            for name in gaps:
                objection = f"It will not change its work, and says: {handovers[name].summary}"
                output = graph.outputs[name] | {OBJECTION: objection}
                its_row = work_nodes.update().filter_by(graph_id=graph.id, name=name)
                tx.execute(its_row, {"output": output})
            artifacts.write(tx, ctx.home.results, task, {"diff": diff})
            lifecycle.enter(tx, task.id, self.state, TaskState.VALIDATING, head_commit=commit)

        return conclude

    def _stands_by_its_work(self, task: Task, graph: WorkGraph, gaps: dict[str, str]) -> bool:
        """True if there is work, and each part that was sent back for it has changed nothing.

        That counts as an objection, since asking again would get the same answer.
        """
        disputes = (_TESTS_FAIL, _NO_CHANGE) if task.head != task.benchmark else (_TESTS_FAIL,)
        return all(
            each.gaps
            and each.gaps[-1].startswith(disputes)
            and gaps[each.name].startswith(disputes)
            and graph.outputs[each.name]["commit"] == each.start_commit
            for each in (graph.branches[name] for name in gaps)
        )

    def _unwanted_files(self, task: Task, commit: str) -> str:
        """Describe what must not be committed. This precedes the branch, whose history lasts."""
        changes = self._ctx.repo.changes(task.head, commit)
        found = [*unplanned_files(changes, _designed_files(task))]
        found += leaked_inputs(changes, self._ctx.workspace.inputs)
        return briefing.bullets(each.message for each in found[:_FILES_NAMED])

    def _install_failure(self, task: Task, commit: str) -> str | None:
        error = self._ctx.workspace.install_dependencies(task, commit)
        return error and f"Your dependencies cannot be installed. {error}"

    def _has_lost_work(self, worktree: str, subject: str) -> bool:
        ctx = self._ctx
        is_gone = not ctx.repo.has_checkout(ctx.workspace.worktrees / worktree)
        return is_gone and steps.StoredJournal(ctx.home.store, subject).load() is not None

    def _save_node(self, graph: WorkGraph, node: Node, **values: object) -> None:
        with self._ctx.lease.fenced() as tx:
            tx.execute(work_nodes.update().filter_by(graph_id=graph.id, name=node.name), values)

    def _brief(
        self, task: Task, node: Node, start: str, failure: str | None
    ) -> dict[str, str | None]:
        sections = {
            "Goal": task.goal,
            "The plan": briefing.plan_text(task),
            "The person's test command": task.request.test and f"`{task.request.test}`",
            "The lint command, which must not get worse": task.request.lint,
        }
        if node.brief:
            part = f"{node.brief}\nWrite only: {', '.join(node.writes)}"
            sections["Your part (others do the rest)"] = part
        if is_rework := task.head != task.benchmark:
            restoring = f"`git show {task.benchmark}:PATH` prints a file as it was at first."
            diff = self._ctx.repo.diff(task.benchmark, task.head)
            sections["Your last work, which is in the folder"] = fenced(clipped(diff, 8000))
            sections["Why it failed validation"] = f"{failure}\n{restoring}"
        remaining, left_out = _FILE_CHARACTER_BUDGET // (2 if is_rework else 1), []
        found = {p: self._ctx.repo.read(start, p) for p in node.writes or _designed_files(task)}
        for path, content in found.items():
            if content and len(content) <= remaining // 2 and b"\0" not in content:
                sections[f"{path}, as you found it"] = fenced(content.decode(errors="replace"))
                remaining -= len(content)
            elif content:
                left_out.append(f"{path} ({len(content):,} bytes)")
        return sections | {"Too long to show here; search them": briefing.bullets(left_out)}

    def _merge_commits(self, graph: WorkGraph, purpose: str, commits: list[str]) -> str:
        """Merge by git, and ask an adjudicator only where that conflicts."""
        ctx, task = self._ctx, self._ctx.task()
        joined = task.head
        for number, commit in enumerate(commits):
            merge = ctx.repo.merge(joined, commit, "Merge the parts")
            joined = merge.commit
            if not merge.conflicts:
                continue
            name = f"{purpose}-{graph.reflections}-{number}"
            sections = {
                "Goal": task.goal,
                "The plan": briefing.plan_text(task),
                "The parts": briefing.bullets(f"{part.name}: {part.brief}" for part in graph.work),
                "Files with conflicts": briefing.bullets(map(printable, merge.conflicts)),
                "The conflicts": clipped(self._conflicts(joined, merge.conflicts), 8000),
            }
            folder = ctx.workspace.worktree(f"{graph.number}-{name}", joined)
            instructions, requests = briefing.prompt("resolve"), briefing.requests(task, sections)
            assignment = Assignment(
                f"{graph.id}/{name}", instructions, requests, Resolution, folder
            )
            ctx.ask("coder", assignment, "adjudicator")
            joined = ctx.repo.commit_all(folder, joined, "Resolve the conflicts")
            for path in merge.conflicts:
                if _CONFLICT_MARK.search(ctx.repo.read(joined, path) or b""):
                    raise AgentFailed("parts_conflict", f"The parts still conflict in {path}.")
        return joined

    def _conflicts(self, commit: str, paths: tuple[str, ...]) -> str:
        return "\n".join(
            f"In {printable(path)}:\n{fenced(hunk.decode(errors='replace'))}"
            for path in paths
            for hunk in _CONFLICT.findall(self._ctx.repo.read(commit, path) or b"")
        )

    def _test_failures(
        self, task: Task, handovers: dict[str, Handover], commit: str
    ) -> dict[str, str]:
        found = {name: self._test_failure(task, each, commit) for name, each in handovers.items()}
        return {name: gap for name, gap in found.items() if gap}

    def _test_failure(self, task: Task, handover: Handover, commit: str) -> str | None:
        commands = (handover.unit_tests.strip(), handover.integration_tests.strip())
        if not any(commands):
            return "You named no test command. Name one that runs tests of your change."
        for command in dict.fromkeys(filter(None, commands)):
            if (run := self._ctx.workspace.test(command, commit)).passed:
                continue
            # The Coder need not fix what failed before the change.
            compare = partial(assess_suite, may_change=task.may_change)
            found, _ = self._ctx.workspace.assess(command, task.base_commit, commit, compare, run)
            if found.faults:
                return f"{_TESTS_FAIL} {briefing.describe_run(run)}"
        return None


def objections(tx: sa.Connection, task: Task) -> list[Finding]:
    """Return what the Coders objected to in the work that they handed over last."""
    graphs = sa.select(work_graphs.c.id).order_by(work_graphs.c.number.desc())
    last = tx.scalar(graphs.filter_by(task_id=task.id, stage=Coder.state, state=GraphState.DONE))
    outputs = WorkGraph.load(tx, last).outputs if last else {}
    said = {name: storable(each.get(OBJECTION, "")).strip() for name, each in outputs.items()}
    return [
        Finding(code=OBJECTION, message=f"The Coder objects: {clipped(text, 2000)}", subject=name)
        for name, text in said.items()
        if text
    ]


def _needs_no_change(task: Task) -> bool:
    """True if the Planner's tests are the whole work, or an objection was its only fault."""
    if task.planned.adds_only_tests and task.head == task.benchmark:
        return True
    verdict = task.verdict
    codes = {fault.code for fault in verdict.faults} if verdict else set()
    return bool(verdict and verdict.commit == task.head and codes == {OBJECTION})


def _designed_files(task: Task) -> list[str]:
    return list(dict.fromkeys(path for entry in task.planned.sdd for path in entry.files))
