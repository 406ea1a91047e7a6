"""Graphs prepared for SVG, such as a state machine with the path that one item took."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import fmean
from typing import Any

from resources.store.machines import Machine

# Labels are in a 12 px monospace font, so that the server can know their widths.
_CHARACTER = 7.3
_PADDING = 22
_HEAD = 7
# Nearly every state has edges to and from states with these prefixes, which would hide the rest.
_SIDE_STATES = ("blocked", "cancel")
_PATH_SHOWN = 40
BOX_HEIGHT = 28
_ROW = 66
_GAP = 18
_MARGIN = 8
_MOST_IN_A_ROW = 4
_SWEEPS = 4
# Under 1, so that rows lean to the middle and a long chain does not drift sideways.
_PULL = 0.6

Edge = tuple[str, str]
Point = tuple[int, int]
# A box's name, or the place where a long edge crosses a row.
_Slot = str | tuple[Edge, int]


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


@dataclass(frozen=True)
class Layout:
    """`boxes` holds top left corners. Lines run downwards, and opposite edges share one."""

    width: int
    height: int
    boxes: Mapping[str, Point]
    lines: Mapping[Edge, Sequence[Point]]


def lay_out(widths: Mapping[str, int], edges: Iterable[Edge]) -> Layout:
    """The first box is the start. Every edge joins two different boxes."""
    edges = list(edges)
    order = _flow_order(list(widths), edges)
    down = list(dict.fromkeys((min(e, key=order.index), max(e, key=order.index)) for e in edges))
    row_of = _rows(list(widths), down)
    chains: dict[Edge, list[_Slot]] = {
        (a, b): [a, *(((a, b), row) for row in range(row_of[a] + 1, row_of[b])), b] for a, b in down
    }
    rows: list[list[_Slot]] = [[] for _ in range(max(row_of.values()) + 1)]
    for slot in dict.fromkeys([*widths, *(slot for chain in chains.values() for slot in chain)]):
        rows[row_of[slot] if isinstance(slot, str) else slot[1]].append(slot)
    size = {slot: widths[slot] if isinstance(slot, str) else 0 for row in rows for slot in row}
    x = _centres(rows, size, [link for chain in chains.values() for link in pairwise(chain)])
    top = {slot: _MARGIN + number * _ROW for number, row in enumerate(rows) for slot in row}

    def port(box: _Slot, towards: _Slot) -> int:
        """A line meets its box on the side that it comes from, so that heads stay apart."""
        reach = size[box] / 2 - 10
        return round(x[box] + max(-reach, min(reach, (x[towards] - x[box]) / 4)))

    lines = {}
    for edge, (first, *between, last) in chains.items():
        lines[edge] = [
            (port(first, [*between, last][0]), top[first] + BOX_HEIGHT),
            *((round(x[slot]), top[slot] + dy) for slot in between for dy in (0, BOX_HEIGHT)),
            (port(last, [first, *between][-1]), top[last]),
        ]
    return Layout(
        width=round(max(x[slot] + size[slot] / 2 for slot in x)) + _MARGIN,
        height=max(top.values()) + BOX_HEIGHT + _MARGIN,
        boxes={name: (round(x[name] - width / 2), top[name]) for name, width in widths.items()},
        lines=lines,
    )


def _flow_order(names: Sequence[str], edges: Sequence[Edge]) -> list[str]:
    """Reverse postorder: only the edges that close a cycle point backwards in it."""
    seen: set[str] = set()
    order: list[str] = []

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for after in (b for a, b in edges if a == name):
                visit(after)
            order.insert(0, name)

    for name in names:
        visit(name)
    return order


def _rows(names: Sequence[str], down: Sequence[Edge]) -> dict[str, int]:
    """Of the boxes that could share a full row, those named last move down."""
    row_of: dict[str, int] = {}
    filled: Counter[int] = Counter()
    waiting = {name: {a for a, b in down if b == name} for name in names}
    while waiting:
        name = next(name for name, above in waiting.items() if above <= row_of.keys())
        row = max((row_of[each] + 1 for each in waiting.pop(name)), default=0)
        while filled[row] == _MOST_IN_A_ROW:
            row += 1
        row_of[name] = row
        filled[row] += 1
    return row_of


def _centres(
    rows: Sequence[list[_Slot]], size: Mapping[_Slot, int], links: Sequence[tuple[_Slot, _Slot]]
) -> dict[_Slot, float]:
    """Sweep up and down, drawing each slot towards its neighbours in the row just placed."""
    above, below = defaultdict(list), defaultdict(list)
    for upper, lower in links:
        above[lower].append(upper)
        below[upper].append(lower)
    x = dict.fromkeys(size, 0.0)
    for sweep, near in [(rows, above), *[(rows[::-1], below), (rows, above)] * _SWEEPS]:
        for row in sweep:
            wish = {slot: fmean([x[each] for each in near[slot]] or [x[slot]]) for slot in row}
            row.sort(key=wish.__getitem__)
            steps = ((size[a] + size[b]) / 2 + _GAP for a, b in pairwise(row))
            packed = dict(zip(row, accumulate(steps, initial=0.0), strict=True))
            shift = fmean(_PULL * wish[slot] - packed[slot] for slot in row)
            x |= {slot: packed[slot] + shift for slot in row}
    left = min(x[slot] - size[slot] / 2 for slot in x) - _MARGIN
    return {slot: centre - left for slot, centre in x.items()}
