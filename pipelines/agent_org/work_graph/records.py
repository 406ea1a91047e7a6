"""A work graph: its manifest and the gate for it, its stored state, and what a role provides."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, Protocol, Self

import sqlalchemy as sa

from pipelines.agent_org.states import GraphState, TaskState
from pipelines.agent_org.tables import work_graphs, work_nodes
from resources.frozen import Frozen

MOST_BRANCHES = 8
MOST_RETRIES = 3
# A node's name is its Dagster mapping key and its worktree's name.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")


Output = dict[str, Any]


class Node(Frozen):
    """A node of a work graph. `retries` is how often a verifier may send work back."""

    name: str
    kind: Literal["work", "merge", "verify"] = "work"
    brief: str = ""
    needs: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    required: bool = True
    retries: int | None = 0


class Manifest(Frozen):
    nodes: tuple[Node, ...]

    @classmethod
    def around(cls, branches: Sequence[Node], *, retries: int) -> Self:
        """Build a manifest in which these branches are merged, if several, and verified."""
        ends = tuple(branch.name for branch in branches)
        merge = [Node(name="merge", kind="merge", needs=ends)] if len(ends) > 1 else []
        needs = ("merge",) if merge else ends
        verify = Node(name="verify", kind="verify", needs=needs, retries=retries)
        return cls(nodes=(*branches, *merge, verify))

    def of_kind(self, kind: str) -> list[Node]:
        return [node for node in self.nodes if node.kind == kind]

    @property
    def retries(self) -> int:
        return min(node.retries or 0 for node in self.of_kind("verify"))

    def upstream(self, name: str) -> set[str]:
        needs = {node.name: node.needs for node in self.nodes}
        found: set[str] = set()
        waiting = list(needs[name])
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += needs.get(each, ())
        return found


def flaws(manifest: Manifest) -> list[str]:
    """Return the reasons why the manifest may not run, worded for the agent that planned it."""
    return list(_broken_links(manifest)) or list(_anti_patterns(manifest))


def _broken_links(manifest: Manifest) -> Iterator[str]:
    names = [node.name for node in manifest.nodes]
    for name in dict.fromkeys(names):
        if not _NAME.fullmatch(name):
            yield f"The name {name!r} must be up to 40 lower-case letters, digits and _."
        if names.count(name) > 1:
            yield f"Two nodes are named {name}."
    for node in manifest.nodes:
        if node.kind == "verify" and (node.writes or node.name in node.needs):
            yield f"{node.name} verifies its own work."
        for need in node.needs:
            if need not in names:
                yield f"{node.name} needs {need!r}, which does not exist."
    try:
        TopologicalSorter({node.name: node.needs for node in manifest.nodes}).prepare()
    except CycleError as cycle:
        yield f"There is a cycle: {' → '.join(cycle.args[1])}."


def _anti_patterns(manifest: Manifest) -> Iterator[str]:
    branches, verifiers = manifest.of_kind("work"), manifest.of_kind("verify")
    before = {node.name: manifest.upstream(node.name) for node in manifest.nodes}
    if not branches:
        yield "There is no work."
    if len(branches) > MOST_BRANCHES:
        yield f"There are {len(branches)} branches, and {MOST_BRANCHES} is the most."
    if not verifiers:
        yield "There is no verifier."
    verified = {name for node in verifiers for name in (node.name, *before[node.name])}
    for node in manifest.nodes:
        if verifiers and node.name not in verified:
            yield f"Nothing uses or verifies {node.name}."
        if node.retries is None or not 0 <= node.retries <= MOST_RETRIES:
            yield f"{node.name} must have between 0 and {MOST_RETRIES} retries."
    for one, other in combinations(branches, 2):
        if one.name in before[other.name] or other.name in before[one.name]:
            continue
        pair = {one.name, other.name}
        if not any(pair <= before[merge.name] for merge in manifest.of_kind("merge")):
            yield f"Nothing merges {one.name} and {other.name}."
        if shared := [a for a in one.writes for b in other.writes if _overlap(a, b)]:
            yield f"{one.name} and {other.name} run in parallel and both write {shared[0]}."


def _overlap(one: str, other: str) -> bool:
    a, b = PurePosixPath(one), PurePosixPath(other)
    return a.is_relative_to(b) or b.is_relative_to(a)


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
