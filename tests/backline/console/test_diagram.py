"""Laying graphs out, and the path of an item through its machine."""

from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backline import registry
from pipelines.agent_org.states import TASK
from pipelines.core.web import diagram
from pipelines.core.web.diagram import BOX_HEIGHT, lay_out

NAMES = st.sampled_from("abcdefghij")


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.dictionaries(NAMES, st.integers(25, 300), min_size=1), st.lists(st.tuples(NAMES, NAMES)))
def test_boxes_never_overlap_and_every_edge_joins_its_two(widths, pairs):
    edges = [(a, b) for a, b in pairs if a != b and {a, b} <= widths.keys()]
    laid = lay_out(widths, edges)
    for name, (x, y) in laid.boxes.items():
        assert 0 <= x <= laid.width - widths[name] and 0 <= y <= laid.height - BOX_HEIGHT
    for (a, (ax, ay)), (b, (bx, by)) in combinations(laid.boxes.items(), 2):
        assert ay != by or ax + widths[a] < bx or bx + widths[b] < ax
    assert set(map(frozenset, laid.lines)) == set(map(frozenset, edges))
    for (upper, lower), points in laid.lines.items():
        for name, (x, y), drop in ((upper, points[0], BOX_HEIGHT), (lower, points[-1], 0)):
            left, top = laid.boxes[name]
            assert left < x < left + widths[name] and y == top + drop


@pytest.mark.parametrize("machine", registry.machines(), ids=lambda machine: machine.name)
def test_any_move_of_any_machine_is_drawn_as_taken(machine):
    for old, new in (edge for edge in machine.edges if edge[0] != edge[1]):
        history = [{"machine": machine.name, "from": old, "to": new}]
        drawing = diagram.of(machine, {"state": new, "history": history}).drawing
        (taken,) = (arrow.hint for arrow in drawing.arrows if arrow.is_taken)
        assert taken.startswith(f"{old} → {new}: ")
        looks = {box.label: box.look for box in drawing.boxes if box.look}
        assert looks == {old: "visited", new: "present"}


def test_side_states_that_an_item_never_entered_are_named_and_not_drawn():
    shown = diagram.of(TASK, {"state": "queued", "history": []})
    assert (shown.path, shown.left_out) == (["queued"], ["blocked_pending_human", "canceled"])
    assert not any("cancel" in arrow.hint for arrow in shown.drawing.arrows)
