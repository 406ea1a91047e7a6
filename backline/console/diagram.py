"""A machine laid out for drawing, with the path that one item took."""

from collections.abc import Mapping
from typing import Any

from resources.store.machines import Machine


def of(machine: Machine, item: Mapping[str, Any]) -> list[str]:
    moves = [move for move in item["history"] if move["machine"] == machine.name]
    return [moves[0]["from"], *(move["to"] for move in moves)] if moves else [item["state"]]
