"""A work graph: its manifest and the gate for it, its stored state, and what a role provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import sqlalchemy as sa

from pipelines.agent_org.states import GraphState, TaskState
from pipelines.agent_org.tables import work_graphs, work_nodes
from pipelines.agent_org.work_graph.manifest import Manifest, Node
from resources.frozen import Frozen

Output = dict[str, Any]


class Branch(Frozen):
    name: str
    output: Output | None
    failure: str | None
    gaps: tuple[str, ...] | None
    start_commit: str | None

    @property
    def is_open(self) -> bool:
        return self.output is None and self.failure is None


class WorkGraph(Frozen):
    """A stored work graph. After a reflection, `merged` is the rejected result until the next."""

    id: str
    number: int
    stage: TaskState
    loop_round: int
    state: GraphState
    message: str | None
    manifest: Manifest | None
    merged: Output | None
    reflections: int
    branches: Mapping[str, Branch]

    @classmethod
    def load(cls, tx: sa.Connection, graph_id: str) -> Self:
        graph = tx.execute(work_graphs.select().filter_by(id=graph_id)).one()
        rows = tx.execute(work_nodes.select().filter_by(graph_id=graph_id))
        branches = {row.name: row._asdict() for row in rows}
        return cls.model_validate({**graph._asdict(), "branches": branches})

    @property
    def work(self) -> list[Node]:
        return self.manifest.of_kind("work") if self.manifest else []

    @property
    def outputs(self) -> dict[str, Output]:
        """The outputs of the branches that succeeded, in the manifest's order."""
        found = {node.name: self.branches[node.name].output for node in self.work}
        return {name: output for name, output in found.items() if output is not None}

    def runnable(self) -> list[Node]:
        """Return the open branches whose dependencies have all succeeded."""
        done = self.outputs.keys()
        return [n for n in self.work if self.branches[n.name].is_open and set(n.needs) <= done]


@dataclass(frozen=True)
class Gaps:
    """The problems that the verifier found, by the branch that has to fix them."""

    by_branch: Mapping[str, str]

    def __str__(self) -> str:
        return " ".join(dict.fromkeys(self.by_branch.values()))


# Saves a verified result and moves the task on, in the transaction that ends the graph.
Conclusion = Callable[[sa.Connection], None]


class Stage(Protocol):
    """A role's work. Each method may be called again after a kill, and pays for nothing twice."""

    state: ClassVar[TaskState]

    def plan(self, graph: WorkGraph) -> Manifest: ...

    def work(self, graph: WorkGraph, node: Node) -> Output: ...

    def merge(self, graph: WorkGraph) -> Output: ...

    def verify(self, graph: WorkGraph, merged: Output) -> Gaps | Conclusion: ...
