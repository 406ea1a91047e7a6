"""Graphs prepared for SVG, such as a state machine with the path that one item took."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from pipelines.core.web.layout import BOX_HEIGHT, Edge, Point, lay_out
from resources.store.machines import Machine

# Labels are in a 12 px monospace font, so that the server can know their widths.
_CHARACTER = 7.3
_PADDING = 22
_HEAD = 7
# Nearly every state has edges to and from states with these prefixes, which would hide the rest.
_SIDE_STATES = ("blocked", "cancel")
_PATH_SHOWN = 40


@dataclass(frozen=True)
class Box:
    label: str
    look: str
    x: int
    y: int
    width: int
    height: int = BOX_HEIGHT


@dataclass(frozen=True)
class Arrow:
    """`line` and `head` are SVG path data."""

    line: str
    head: str
    hint: str
    is_taken: bool


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]


@dataclass(frozen=True)
class Diagram:
    """`path` is the end of the item's path, in words."""

    drawing: Drawing
    path: list[str]
    left_out: list[str]


def of(machine: Machine, item: Mapping[str, Any]) -> Diagram:
    """Draw the machine with the moves of an item, given as its `--json` fields."""
    moves = [(m["from"], m["to"]) for m in item["history"] if m["machine"] == machine.name]
    path = [moves[0][0], *(new for _old, new in moves)] if moves else [item["state"]]
    taken = Counter(moves)
    hints = {
        edge: cause + (f" ({taken[edge]} times)" if taken[edge] > 1 else "")
        for edge, cause in machine.edges.items()
        if edge in taken or not any(state.startswith(_SIDE_STATES) for state in edge)
    }
    shown = (machine.initial, *(state for edge in hints for state in edge), item["state"])
    looks = {state: "visited" if state in path else "" for state in shown}
    return Diagram(
        draw(looks | {item["state"]: "present"}, hints, taken=list(taken)),
        ["…"] * (len(path) > _PATH_SHOWN) + path[-_PATH_SHOWN:],
        sorted({state for edge in machine.edges for state in edge} - looks.keys()),
    )


def draw(looks: Mapping[str, str], hints: Mapping[Edge, str], taken: Sequence[Edge]) -> Drawing:
    """`looks` maps each box's label to a CSS class, and `hints` each edge to what it means."""
    widths = {label: round(len(label) * _CHARACTER) + _PADDING for label in looks}
    edges = [(old, new) for old, new in hints if old != new]
    laid = lay_out(widths, edges)
    arrows = []
    # What was taken is drawn last, over the edge that goes the other way.
    for old, new in sorted(edges, key=taken.__contains__):
        points = laid.lines.get((old, new)) or laid.lines[new, old][::-1]
        hint = f"{old} → {new}: {hints[old, new]}".removesuffix(": ")
        arrows.append(Arrow(_curve(points), _head(points), hint, (old, new) in taken))
    boxes = [Box(label, look, *laid.boxes[label], widths[label]) for label, look in looks.items()]
    return Drawing(laid.width, laid.height, boxes, arrows)


def _curve(points: Sequence[Point]) -> str:
    """Return SVG path data that is vertical at every point, and straight under an arrowhead."""
    (x0, y0), *between, (x1, y1) = points
    lead = _HEAD if y0 < y1 else -_HEAD
    bends = (
        f"C{a},{(b + y) // 2} {x},{(b + y) // 2} {x},{y}"
        for (a, b), (x, y) in pairwise([(x0, y0 + lead), *between, (x1, y1 - lead)])
    )
    return " ".join([f"M{x0},{y0} v{lead}", *bends])


def _head(points: Sequence[Point]) -> str:
    (_, before), (x, y) = points[-2:]
    return f"M{x},{y} l-4,{-_HEAD if before < y else _HEAD} h8 z"
