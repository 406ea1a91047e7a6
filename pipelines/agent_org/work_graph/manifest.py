"""A work graph as data, and the gate that keeps out the known ways for one to go wrong."""

import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from pathlib import PurePosixPath
from typing import Literal, Self

from resources.frozen import Frozen

MOST_BRANCHES = 8
MOST_RETRIES = 3
# A node's name is its Dagster mapping key and its worktree's name.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")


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
