"""Running one pass of a stage's work graph: plan, fan out, merge, verify.

A pass is a Dagster run. Branches that need others, and those that a reflection sends back, run in
the next one. A step whose part is already done does nothing.
"""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org import lifecycle
from pipelines.agent_org.agents.protocol import AgentFailed
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.states import GRAPH, GraphState, TaskState
from pipelines.agent_org.steps import TaskStepRecord
from pipelines.agent_org.tables import work_graphs, work_nodes
from pipelines.agent_org.work_graph.records import Gaps, Stage, WorkGraph, flaws
from pipelines.core.errors import Failure
from pipelines.core.steps import StepFailed, run_step
from resources.store.machines import move

_Work = Callable[[WorkGraph], None]


class GraphRunner:
    def __init__(self, ctx: TaskContext, stage: Stage) -> None:
        self._ctx = ctx
        self._stage = stage

    def plan(self) -> list[str]:
        """Begin or continue the stage, and return the branches that can run now."""
        if not self._enter():
            return []
        self._run(GraphState.PLANNING, self._plan)
        self._run(GraphState.REFLECTING, partial(self._advance, GraphState.RUNNING))
        graph = self._graph_in(GraphState.RUNNING)
        return [node.name for node in graph.runnable()] if graph else []

    def work(self, name: str) -> None:
        graph = self._graph_in(GraphState.RUNNING)
        node = next((n for n in graph.runnable() if n.name == name), None) if graph else None
        if graph is None or node is None:
            return

        # Also when the task has just been blocked or canceled, since the work is paid for.
        def save(tx: sa.Connection, **values: Any) -> None:
            tx.execute(work_nodes.update().filter_by(graph_id=graph.id, name=name), values)
            self._ctx.lease.made_progress = True

        def save_failure(tx: sa.Connection, failure: Failure) -> None:
            save(tx, failure=f"{failure.reason}: {failure.message}")

        def work(_step: object) -> None:
            output = self._stage.work(graph, node)
            with self._ctx.lease.fenced() as tx:
                save(tx, output=output)

        with nullcontext() if node.required else suppress(StepFailed):
            run_step(self._ctx.lease, TaskStepRecord(f"{graph.id}#{name}", save_failure), work)

    def merge(self) -> None:
        if (graph := self._graph_in(GraphState.RUNNING)) and not graph.runnable():
            end = GraphState.FAILED if graph.outputs else GraphState.BLOCKED
            self._run(GraphState.RUNNING, self._collect_branches, end)
        self._run(GraphState.MERGING, self._merge)

    def verify(self) -> None:
        self._run(GraphState.VERIFYING, self._verify)

    def _run(self, state: GraphState, work: _Work, failed: GraphState = GraphState.FAILED) -> None:
        """Run `work` as a step if the graph is in `state`. A rejection moves it to `failed`."""
        if (graph := self._graph_in(state)) is None:
            return

        def fail_graph(tx: sa.Connection, failure: Failure) -> None:
            if (task := self._ctx.task_in(tx)).state == self._stage.state:
                _move(tx, graph, failed, **failure.columns())
                lifecycle.fail_attempt(tx, task, failure)
                self._ctx.lease.made_progress = True

        record = TaskStepRecord(f"{graph.id}#{state}", fail_graph)
        run_step(self._ctx.lease, record, lambda _step: work(graph))

    def _plan(self, graph: WorkGraph) -> None:
        manifest = self._stage.plan(graph)
        if found := flaws(manifest):
            raise AgentFailed("manifest_rejected", " ".join(found))
        with self._ctx.advancing(self._stage.state) as (tx, _task):
            names = [{"graph_id": graph.id, "name": n.name} for n in manifest.of_kind("work")]
            tx.execute(work_nodes.insert(), names)
            _move(tx, graph, GraphState.RUNNING, manifest=manifest.model_dump(mode="json"))

    def _collect_branches(self, graph: WorkGraph) -> None:
        lost = [node for node in graph.work if node.name not in graph.outputs]
        if not graph.outputs or any(node.required for node in lost):
            failures = (graph.branches[node.name].failure for node in lost)
            reason, _, message = next(filter(None, failures)).partition(": ")
            raise AgentFailed(reason, message)
        self._advance(GraphState.MERGING, graph)

    def _merge(self, graph: WorkGraph) -> None:
        self._advance(GraphState.VERIFYING, graph, merged=self._stage.merge(graph))

    def _verify(self, graph: WorkGraph) -> None:
        assert graph.manifest
        found = self._stage.verify(graph, graph.merged or {})
        if isinstance(found, Gaps) and graph.reflections >= graph.manifest.retries:
            raise AgentFailed("not_verified", str(found))
        with self._ctx.advancing(self._stage.state) as (tx, _task):
            if isinstance(found, Gaps):
                _reflect(tx, graph, found)
            else:
                _move(tx, graph, GraphState.DONE)
                found(tx)

    def _advance(self, new: GraphState, graph: WorkGraph, **values: Any) -> None:
        with self._ctx.advancing(self._stage.state) as (tx, _task):
            _move(tx, graph, new, **values)

    def _enter(self) -> bool:
        """Give the task a work graph for this stage. Return False if it is at another stage."""
        ctx, stage = self._ctx, self._stage.state
        with ctx.lease.fenced() as tx:
            lifecycle.return_to_stage(tx, ctx.task_in(tx))
        state = ctx.task().state
        starts = (state, stage) == (TaskState.QUEUED, TaskState.PLANNING)
        if state != stage and not starts:
            return False
        ctx.workspace.inspect(ctx.task())
        with ctx.still_in(state) as (tx, task):
            if starts:
                lifecycle.enter(tx, task.id, TaskState.QUEUED, stage)
            if task.graph_id is None:
                earlier = sa.select(sa.func.count()).where(work_graphs.c.task_id == task.id)
                number = tx.execute(earlier).scalar_one() + 1
                place = {"number": number, "stage": stage, "loop_round": task.loop_round}
                row = GRAPH.new_row(f"{task.id}/{number}", task_id=task.id, **place)
                tx.execute(work_graphs.insert(), row)
                lifecycle.save(tx, task.id, graph_id=row["id"])
        # In every pass: a wait may have outlasted its files.
        if not self._graph_in(GraphState.DONE):
            ctx.workspace.set_up(ctx.task())
        return True

    def _graph_in(self, state: GraphState) -> WorkGraph | None:
        graph = self._ctx.graph(self._stage.state)
        return graph if graph and graph.state is state else None


def _move(tx: sa.Connection, graph: WorkGraph, new: GraphState, **values: Any) -> None:
    move(tx, GRAPH, graph.id, graph.state, new, **values)


def _reflect(tx: sa.Connection, graph: WorkGraph, gaps: Gaps) -> None:
    """Reopen only the branches that the gaps concern."""
    for name, gap in gaps.by_branch.items():
        gaps_so_far = [*(graph.branches[name].gaps or ()), gap]
        reopened = {"output": None, "start_commit": None, "gaps": gaps_so_far}
        tx.execute(work_nodes.update().filter_by(graph_id=graph.id, name=name), reopened)
    _move(tx, graph, GraphState.REFLECTING, message=str(gaps), reflections=graph.reflections + 1)
