"""Finding a damaged or lost database, and saying how to recover from it."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

SQLITE_FILE = "backline.db"
BACKUPS_FOLDER = "backups"
# Says why the nightly backup failed, until a backup succeeds.
BACKUP_FAILURE = ".backup-failure"
# Is there while a nightly backup is made, and after one that was killed.
BACKUP_BEGUN = ".backup-begun"
DAGSTER_STORAGE = Path("dagster", "storage")
# Held while Dagster's tables are made.
DAGSTER_LOCK = Path("dagster", "create.lock")
# Each of Dagster's files, and its main table.
_DAGSTER_TABLES = {"runs.db": "runs", "event_log.db": "event_logs", "schedules.db": "jobs"}
_PAGE_BYTES = 4096
_USED_MARKER = ".has-database"
_SQLITE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# SQLite 3.44.0 to 3.45.0 reports this of any full-text index, if the connection is read-only.
_NO_FAULT = "attempt to write a readonly database"
_POSTGRES_CODES = ("XX001", "XX002")


def is_corruption(error: BaseException | None) -> bool:
    """Whether a driver's error means that the data is damaged, and not just out of reach."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in _SQLITE_CODES or getattr(error, "pgcode", None) in _POSTGRES_CODES


def damage_in(file: Path, *, thorough: bool = False) -> str | None:
    """Read a whole SQLite file, and return its first fault. `thorough` adds indexes and keys."""
    try:
        with _reading(file) as database:
            check = "integrity_check" if thorough else "quick_check"
            lines = [line for (line,) in database.execute(f"PRAGMA {check}(2)")]
            found = next((line for line in lines if not line.endswith(_NO_FAULT)), "ok")
            if found == "ok" and thorough:
                for table, _, parent, _ in database.execute("PRAGMA foreign_key_check"):
                    return f"a row of {table} belongs to a row of {parent} that is gone"
    except sqlite3.Error as error:
        return str(error) if is_corruption(error) else None
    return None if found == "ok" else str(found).splitlines()[-1]


def _reading(file: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True))


def _lacks_table(file: Path, name: str) -> bool:
    """Whether a file opens and has no table whose name is LIKE this."""
    with suppress(sqlite3.Error), _reading(file) as database:
        query = "SELECT 1 FROM sqlite_master WHERE name LIKE ?"
        return not database.execute(query, [name]).fetchall()
    return False


def backup_failure(home: Path) -> str | None:
    with suppress(OSError):
        return (home / BACKUP_FAILURE).read_text("utf-8", "replace")
    return None


def mark_used(home: Path) -> None:
    with suppress(OSError):  # A full disk must not stop a command that only reads.
        (home / _USED_MARKER).touch()


def was_used(home: Path) -> bool:
    """Whether the home has had a SQLite database. Earlier releases left no marker."""
    return (home / _USED_MARKER).exists() or (home / DAGSTER_STORAGE / "runs.db").exists()


def loss_in(home: Path) -> str | None:
    """Say how the home's SQLite file is lost, if it is. SQLite would just make a new one."""
    if not (file := home / SQLITE_FILE).exists():
        return "is missing, though this home has been used" if was_used(home) else None
    if (size := file.stat().st_size) <= 1:  # SQLite takes one byte, as `echo` leaves, for none.
        return "is an empty file"
    is_blank = size <= _PAGE_BYTES and was_used(home) and _lacks_table(file, "%")
    return "has no tables, though this home has been used" if is_blank else None


def how_to_restore(home: Path) -> str:
    backups = list((home / BACKUPS_FOLDER).glob("*.db"))
    newest = max(backups, key=lambda each: each.stat().st_mtime, default=None)
    which, file = ("the newest backup", f'"{newest}"') if newest else ("a backup", "FILE")
    return (
        f"Stop Backline, and restore {which} with `backline restore {file}`. What happened after "
        "it is lost. Without a backup, rename the home's folder to start with an empty one."
    )


def dagster_damage(home: Path) -> tuple[str, str] | None:
    """Say which of Dagster's SQLite files is damaged, and what to do. None if none is."""
    for file in sorted((storage := home / DAGSTER_STORAGE).glob("*.db")):
        if fault := damage_in(file) or _missing_event_tables(home, file):
            return _dagster_advice(file, fault)
    return dagster_loss(storage)


def dagster_loss(storage: Path) -> tuple[str, str] | None:
    """Say which file is gone from a storage that has been used. Dagster would make a new one.

    All are made before any gets a row, so a start that was killed halfway is no loss.
    """
    tables = {storage / name: table for name, table in _DAGSTER_TABLES.items()}
    if any(_has_rows(file, table) for file, table in tables.items()):
        for file, table in tables.items():
            if not file.exists() or _lacks_table(file, table):
                return _dagster_advice(file, "it was emptied or deleted")
    return None


def _has_rows(file: Path, table: str) -> bool:
    with suppress(sqlite3.Error), _reading(file) as database:
        return bool(database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall())
    return False


def _dagster_advice(file: Path, fault: str) -> tuple[str, str]:
    return f"Dagster's database {file} is damaged: {fault}.", (
        f"Stop Backline, and rename or delete the folder {file.parent}. That loses only the "
        f"run history in Dagster's UI: items and results are in {SQLITE_FILE}."
    )


def _missing_event_tables(home: Path, file: Path) -> str | None:
    """Dagster makes its other files' tables again, but takes any event log for a whole one."""
    if file.name != "event_log.db":
        return None
    with FileLock(home / DAGSTER_LOCK):
        return "its tables are missing" if _lacks_table(file, "alembic_version") else None
