"""Taking a stage's work graph through one pass: plan, fan out, merge, verify.

A pass is a Dagster run. Branches that need others, and those that a reflection sends back, run in
the next one. A step whose part is already done does nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from pipelines.agent_org import lifecycle
from pipelines.agent_org.agents.protocol import AgentFailed
from pipelines.agent_org.context import TaskContext
from pipelines.agent_org.states import GRAPH, GraphState, TaskState
from pipelines.agent_org.tables import work_graphs, work_nodes
from pipelines.agent_org.troubles import sorting_errors
from pipelines.agent_org.work_graph.manifest import flaws
from pipelines.agent_org.work_graph.records import Gaps, Stage, WorkGraph
from pipelines.core.steps import StepFailed
from resources.runtime.control import StopReason
from resources.store.machines import move


class GraphRunner:
    def __init__(self, ctx: TaskContext, stage: Stage) -> None:
        self._ctx = ctx
        self._stage = stage

    def plan(self) -> list[str]:
        """Begin or continue the stage, and name the branches that can run now."""
        if not self._enter():
            return []
        if graph := self._graph_in(GraphState.PLANNING):
            with self._failing(graph):
                manifest = self._stage.plan(graph)
                if found := flaws(manifest):
                    raise AgentFailed("manifest_rejected", " ".join(found))
            with self._ctx.advancing(self._stage.state) as (tx, _task):
                names = [{"graph_id": graph.id, "name": n.name} for n in manifest.of_kind("work")]
                tx.execute(work_nodes.insert(), names)
                _move(tx, graph, GraphState.RUNNING, manifest=manifest.model_dump(mode="json"))
        if graph := self._graph_in(GraphState.REFLECTING):
            with self._ctx.advancing(self._stage.state) as (tx, _task):
                _move(tx, graph, GraphState.RUNNING)
        graph = self._graph_in(GraphState.RUNNING)
        return [node.name for node in graph.runnable()] if graph else []

    def work(self, name: str) -> None:
        graph = self._graph_in(GraphState.RUNNING)
        node = (
            next((each for each in graph.runnable() if each.name == name), None) if graph else None
        )
        if graph is None or node is None:
            return
        try:
            with sorting_errors(self._ctx.lease):
                output = self._stage.work(graph, node)
        except StepFailed as failure:
            self._save_branch(graph, name, failure=f"{failure.reason}: {failure}")
            if node.required:
                raise
        else:
            self._save_branch(graph, name, output=output)

    def merge(self) -> None:
        if (graph := self._graph_in(GraphState.RUNNING)) and not graph.runnable():
            lost = [node for node in graph.work if node.name not in graph.outputs]
            if not graph.outputs or any(node.required for node in lost):
                failures = (graph.branches[node.name].failure for node in lost)
                reason, _, message = next(filter(None, failures)).partition(": ")
                end = GraphState.FAILED if graph.outputs else GraphState.BLOCKED
                raise self._fail(graph, end, StepFailed(reason, message))
            with self._ctx.advancing(self._stage.state) as (tx, _task):
                _move(tx, graph, GraphState.MERGING)
        if graph := self._graph_in(GraphState.MERGING):
            with self._failing(graph):
                merged = self._stage.merge(graph)
            with self._ctx.advancing(self._stage.state) as (tx, _task):
                _move(tx, graph, GraphState.VERIFYING, merged=merged)

    def verify(self) -> None:
        graph = self._graph_in(GraphState.VERIFYING)
        if graph is None or graph.manifest is None:
            return
        with self._failing(graph):
            found = self._stage.verify(graph, graph.merged or {})
            if isinstance(found, Gaps) and graph.reflections >= graph.manifest.retries:
                raise AgentFailed("not_verified", str(found))
            with self._ctx.advancing(self._stage.state) as (tx, _task):
                if isinstance(found, Gaps):
                    _reflect(tx, graph, found)
                else:
                    _move(tx, graph, GraphState.DONE)
                    found(tx)

    def _enter(self) -> bool:
        """Whether the task is at this stage. If so, it now has a work graph."""
        ctx, stage = self._ctx, self._stage.state
        with ctx.lease.fenced() as tx:
            lifecycle.carry_on(tx, ctx.task_in(tx))
        state = ctx.task().state
        starts = (state, stage) == (TaskState.QUEUED, TaskState.PLANNING)
        if state != stage and not starts:
            return False
        with sorting_errors(ctx.lease):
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
        if not self._graph_in(
            GraphState.DONE
        ):  # In every pass: a wait may have outlasted its files.
            with sorting_errors(ctx.lease):
                ctx.workspace.set_up(ctx.task())
        return True

    def _graph_in(self, state: GraphState) -> WorkGraph | None:
        graph = self._ctx.graph(self._stage.state)
        return graph if graph and graph.state is state else None

    def _save_branch(self, graph: WorkGraph, name: str, **values: Any) -> None:
        """Also when the task has just been blocked or canceled, since the work is paid for."""
        with self._ctx.lease.fenced() as tx:
            tx.execute(work_nodes.update().filter_by(graph_id=graph.id, name=name), values)
        self._ctx.lease.made_progress = True

    @contextmanager
    def _failing(self, graph: WorkGraph) -> Iterator[None]:
        try:
            with sorting_errors(self._ctx.lease):
                yield
        except StepFailed as failure:
            raise self._fail(graph, GraphState.FAILED, failure) from failure.__cause__

    def _fail(self, graph: WorkGraph, end: GraphState, failure: StepFailed) -> StepFailed:
        with self._ctx.advancing(self._stage.state) as (tx, task):
            _move(tx, graph, end, reason=failure.reason, message=str(failure))
            lifecycle.fail_attempt(tx, task, failure.reason, str(failure))
        self._ctx.lease.control.end(StopReason.FAILED, str(failure))
        return failure


def _move(tx: sa.Connection, graph: WorkGraph, new: GraphState, **values: Any) -> None:
    move(tx, GRAPH, graph.id, graph.state, new, **values)


def _reflect(tx: sa.Connection, graph: WorkGraph, gaps: Gaps) -> None:
    """Reopen only the branches that the gaps concern."""
    for name, gap in gaps.by_branch.items():
        told = [*(graph.branches[name].gaps or ()), gap]
        reopened = {"output": None, "start_commit": None, "gaps": told}
        tx.execute(work_nodes.update().filter_by(graph_id=graph.id, name=name), reopened)
    _move(tx, graph, GraphState.REFLECTING, message=str(gaps), reflections=graph.reflections + 1)
