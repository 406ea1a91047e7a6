"""How much work SQLite does, in steps of its virtual machine. Unlike a time, it never varies."""

import itertools
import sqlite3
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import sqlalchemy as sa


@contextmanager
def steps():
    """Count the block's `steps` in any database, and the `most` that each statement took."""
    cost, connections = SimpleNamespace(steps=0, most=Counter()), set()

    def watch(_tx, cursor, statement, *_):
        def count():
            cost.steps += 10
            cost.most[statement] = max(cost.most[statement], next(taken))

        taken = itertools.count(10, 10)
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
