"""How much work SQLite does, in steps of its virtual machine. Unlike a time, it never varies."""

import sqlite3
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import sqlalchemy as sa


@contextmanager
def steps():
    """Count the steps of every statement in the block, on Backline's database and on Dagster's."""
    cost, connections = SimpleNamespace(steps=0), set()

    def count():
        cost.steps += 10

    def watch(_tx, cursor, *_):
        connections.add(cursor.connection)
        cursor.connection.set_progress_handler(count, 10)

    sa.event.listen(sa.Engine, "before_cursor_execute", watch)
    try:
        yield cost
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", watch)
        for each in connections:
            with suppress(sqlite3.ProgrammingError):  # It is closed.
                each.set_progress_handler(None, 0)
