"""State machines, and the one compare-and-set that moves their rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from resources import clock
from resources.store.database import insert_if_new
from resources.store.tables import events


class UndocumentedMove(Exception):
    """The code asked for an edge that the machine does not have."""


class StaleMove(Exception):
    """The row was not in the expected state, or another worker holds it."""


@dataclass(frozen=True, eq=False)
class Machine:
    """A state machine. `edges` maps each move to its cause; `item_column` names the item."""

    name: str
    table: sa.Table
    initial: StrEnum
    edges: Mapping[tuple[str, str], str]
    item_column: str | None = "id"

    def new_row(self, row_id: str, **values: Any) -> dict[str, Any]:
        now = clock.now()
        return {"id": row_id, "state": self.initial, "created_at": now, "updated_at": now, **values}

    def mermaid(self) -> str:
        moves = (f"    {old} --> {new}: {cause}" for (old, new), cause in self.edges.items())
        return "\n".join(["stateDiagram-v2", f"    [*] --> {self.initial}", *moves])


def move(
    tx: sa.Connection,
    machine: Machine,
    row_id: str,
    old: str,
    new: str,
    *,
    token: str | None = None,
    **values: Any,
) -> None:
    """Move one row that is in `old` (and claimed by `token`, if given), or raise `StaleMove`."""
    match = [machine.table.c.id == row_id]
    if token is not None:
        match.append(machine.table.c.claim_token == token)
    if not move_where(tx, machine, sa.and_(*match), old, new, **values):
        raise StaleMove(f"{machine.name} {row_id} is no longer {old}")


def move_where(
    tx: sa.Connection,
    machine: Machine,
    where: sa.ColumnElement[bool],
    old: str | Collection[str],
    new: str,
    *,
    reason: str | None = None,
    message: str | None = None,
    next_action: str | None = None,
    **values: Any,
) -> int:
    """Move every matching row from `old` to `new`, with `values` and an event each."""
    table, now, moved = machine.table, clock.now(), 0
    item = table.c[machine.item_column] if machine.item_column else sa.null()
    values |= {"reason": reason, "message": message, "next_action": next_action, "updated_at": now}
    for state in [old] if isinstance(old, str) else old:
        if (state, new) not in machine.edges:
            raise UndocumentedMove(f"{machine.name} has no edge from {state} to {new}")
        rows = tx.execute(
            table.update().where(where, table.c.state == state).returning(table.c.id, item),
            {"state": new, **values},
        ).all()
        if rows:
            event = {"machine": machine.name, "from_state": state, "to_state": new, "at": now}
            details = [
                {"subject": row, "item_id": id_, "message": full_message(message, next_action, id_)}
                for row, id_ in rows
            ]
            tx.execute(events.insert(), [event | {"reason": reason} | each for each in details])
        moved += len(rows)
    return moved


def full_message(message: str | None, next_action: str | None, item_id: str) -> str | None:
    """Return a message followed by the command that a person at a terminal can run."""
    if not (message and next_action):
        return message
    gap = "\n" if "\n" in message else " "  # Not on the last line of a command's output.
    return message + gap + next_action.replace("{id}", item_id)


def ensure_row(tx: sa.Connection, machine: Machine, row_id: str) -> None:
    """Give a machine that follows an item its row, the first time that it has to move."""
    insert_if_new(tx, machine.table, machine.new_row(row_id))
