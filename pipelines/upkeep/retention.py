"""Log retention: deletes closed logs by age, then oldest first down to the size cap.

Only files are deleted, and only in the log folder. Their records stay.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from pipelines.upkeep.tables import log_retention
from resources import clock
from resources.home import Home
from resources.logs.tables import LogStatus, log_files
from resources.store.machines import Machine, ensure_row, move
from resources.system.disk import MEGABYTE

_ROW = "logs"
_SCANS = 2


class Retention(StrEnum):
    IDLE = "idle"
    SCANNING = "scanning"
    PURGING = "purging"
    SCAN_FAILED = "scan_failed"
    PARTIAL = "purge_partial_failed"


RETENTION = Machine(
    "log_retention",
    log_retention,
    Retention.IDLE,
    {
        (Retention.IDLE, Retention.SCANNING): "the daily schedule",
        (Retention.SCANNING, Retention.PURGING): "files chosen",
        (Retention.SCANNING, Retention.SCAN_FAILED): "the log folder cannot be read",
        (Retention.SCAN_FAILED, Retention.SCANNING): "one more try",
        (Retention.SCAN_FAILED, Retention.IDLE): "left for next time",
        (Retention.PURGING, Retention.IDLE): "all deleted",
        (Retention.PURGING, Retention.PARTIAL): "some files could not be deleted",
        (Retention.PARTIAL, Retention.IDLE): "left for next time",
    },
    item_column=None,
)
# The next state towards idle from wherever a killed sweep stopped.
_TOWARDS_IDLE = {
    Retention.SCANNING: Retention.SCAN_FAILED,
    Retention.PURGING: Retention.PARTIAL,
    Retention.SCAN_FAILED: Retention.IDLE,
    Retention.PARTIAL: Retention.IDLE,
}


@dataclass(frozen=True)
class LogFile:
    """A run's log. `closed_at` is None while the run still writes to it."""

    run_id: str
    name: str
    size: int
    created_at: datetime
    closed_at: datetime | None


@dataclass(frozen=True)
class Sweep:
    outcome: Retention
    purged: Sequence[LogFile] = ()
    problems: Sequence[str] = ()


def choose(logs: Sequence[LogFile], expired_by: datetime, cap_bytes: float) -> list[LogFile]:
    """Choose the logs to delete. Open logs count towards the cap, but are never chosen."""
    oldest_first = sorted(logs, key=lambda log: log.created_at)
    chosen = [log for log in oldest_first if log.closed_at and log.closed_at <= expired_by]
    total = sum(log.size for log in logs) - sum(log.size for log in chosen)
    for log in oldest_first:
        if total > cap_bytes and log.closed_at and log.closed_at > expired_by:
            chosen.append(log)
            total -= log.size
    return chosen


def sweep(home: Home) -> Sweep:
    with FileLock(home.path / "retention.lock"):
        _back_to_idle(home, "interrupted")
        result = _sweep(home)
        _back_to_idle(home, None if result.outcome is Retention.IDLE else result.outcome)
        return result


def _sweep(home: Home) -> Sweep:
    for _ in range(_SCANS):
        _move(home, Retention.SCANNING)
        try:
            logs = _scan(home)
            break
        except OSError as error:
            problem = f"{home.logs} cannot be read: {error.strerror}."
            _move(home, Retention.SCAN_FAILED, Retention.SCAN_FAILED, problem)
    else:
        return Sweep(Retention.SCAN_FAILED, problems=[problem])

    _move(home, Retention.PURGING)
    expired_by = clock.now() - timedelta(days=home.settings.log_days)
    chosen = choose(logs, expired_by, home.settings.log_mb * MEGABYTE)
    errors = {log: _purge(home, log) for log in chosen}
    problems = [f"{log.name} cannot be deleted: {error}." for log, error in errors.items() if error]
    outcome = Retention.PARTIAL if problems else Retention.IDLE
    _move(home, outcome, outcome if problems else None, " ".join(problems[:5]) or None)
    return Sweep(outcome, [log for log, error in errors.items() if not error], problems)


def _scan(home: Home) -> list[LogFile]:
    home.logs.mkdir(exist_ok=True)
    with os.scandir(home.logs) as entries:
        sizes = {entry.name: entry.stat(follow_symlinks=False).st_size for entry in entries}
    with home.store.read() as tx:
        rows = tx.execute(log_files.select().where(log_files.c.status != LogStatus.PURGED)).all()
    closed_at = {row.run_id: row.closed_at for row in rows if row.status == LogStatus.CLOSED}
    return [
        LogFile(r.run_id, r.name, sizes.get(r.name, 0), r.created_at, closed_at.get(r.run_id))
        for r in rows
    ]


def _purge(home: Home, log: LogFile) -> str | None:
    """Delete a log, or return why not. A failed one stays closed, and is tried next time."""
    error = None
    try:
        if Path(log.name).name == log.name:
            (home.logs / log.name).unlink(missing_ok=True)
        else:
            error = "it is not in the log folder"
    except OSError as refusal:
        error = refusal.strerror
    purged = {} if error else {"status": LogStatus.PURGED, "purged_at": clock.now()}
    with home.store.write() as tx:
        record = log_files.update().filter_by(run_id=log.run_id)
        tx.execute(record, {"purge_error": error, **purged})
    return error


def _state(tx: sa.Connection) -> Retention:
    ensure_row(tx, RETENTION, _ROW)
    return Retention(tx.execute(sa.select(log_retention.c.state)).scalar_one())


def _move(
    home: Home, new: Retention, reason: str | None = None, message: str | None = None
) -> None:
    with home.store.write() as tx:
        move(tx, RETENTION, _ROW, _state(tx), new, reason=reason, message=message)


def _back_to_idle(home: Home, reason: str | None) -> None:
    """Return to idle, keeping the last sweep's problem on the row for the report."""
    with home.store.write() as tx:
        state, message = _state(tx), tx.scalar(sa.select(log_retention.c.message))
        while state is not Retention.IDLE:
            old, state = state, _TOWARDS_IDLE[state]
            move(tx, RETENTION, _ROW, old, state, reason=reason, message=message)
