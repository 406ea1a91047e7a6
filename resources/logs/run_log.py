"""Write a run's events to its log file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import BinaryIO

import dagster as dg

from resources import clock
from resources.home import Home
from resources.logs.tables import LogStatus, log_files
from resources.store.database import insert_if_new


@contextmanager
def run_log(home: Home, instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[None]:
    """Log the run's events to a file. The record is saved first, so every file has one."""
    name = f"{run.job_name}-{run.run_id}.log"
    with home.store.write() as tx:
        record = {"run_id": run.run_id, "name": name, "created_at": clock.now()}
        if not insert_if_new(tx, log_files, record | {"status": LogStatus.OPEN}):
            mine = log_files.update().where(log_files.c.run_id == run.run_id)
            tx.execute(mine, {"status": LogStatus.OPEN})
    file: BinaryIO = io.BytesIO()
    # Dagster keeps the same events, so a log is never worth failing a run for.
    with suppress(OSError):
        home.logs.mkdir(exist_ok=True)
        file = (home.logs / name).open("ab", buffering=0)

    def write(event: dg.EventLogEntry) -> None:
        with suppress(OSError, ValueError):  # The run's last events come after it is closed.
            file.write(_line(event).encode(errors="replace"))

    instance.add_event_listener(run.run_id, write)
    try:
        yield
    finally:
        file.close()
        close_log(home, run.run_id, name)


def close_log(home: Home, run_id: str, name: str) -> None:
    size = 0
    with suppress(OSError):
        size = (home.logs / name).stat().st_size
    with home.store.write() as tx:
        closed = {"status": LogStatus.CLOSED, "size": size, "closed_at": clock.now()}
        tx.execute(log_files.update().filter_by(run_id=run_id), closed)


def _line(event: dg.EventLogEntry) -> str:
    at = datetime.fromtimestamp(event.timestamp, UTC).isoformat(timespec="milliseconds")
    happened = event.dagster_event
    text = event.user_message
    if happened and (error := getattr(happened.event_specific_data, "error", None)):
        text += f"\n{error.to_string().rstrip()}"
    kind = happened.event_type_value if happened else "LOG"
    return f"{at} {kind} {event.step_key or '-'} {text}\n"
