"""Make consistent copies of a SQLite or PostgreSQL database that is in use."""

import os
import re
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2  # type: ignore[import-untyped]
import sqlalchemy as sa
from psycopg2.extensions import cursor, make_dsn  # type: ignore[import-untyped]

from resources.errors import Refused, WorkError
from resources.store.database import BUSY_SECONDS, parse_postgres
from resources.system.files import replace
from resources.system.managed_process import ManagedProcess, environment_without_secrets

# The server cuts a longer name short, which could make it the source's.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,63}")
_SYSTEM_DATABASES = ("postgres", "template0", "template1")
# Debian keeps each version's programs here, off the PATH.
_VERSIONS = Path("/usr/lib/postgresql")
# The copy is wholly its maker's, and takes no part in replication.
_LEFT_OUT = ("owner", "privileges", "comments", "publications", "subscriptions")
_RESTORE = ("--single-transaction", *(f"--no-{part}" for part in _LEFT_OUT))


def copy_database(source: str, target: Path, name: str) -> str:
    """Copy a file to `target`, or a URL's database to `name`, in place of any earlier copy."""
    drop_copy(source, target, name)
    if "://" not in source:
        if os.path.lexists(source):
            snapshot_sqlite(Path(source), target)
        return str(target)
    url = _parse(source)
    dump_postgres(source, dump := _dump_of(target))
    with _translate_errors(url):
        copy = _restore_beside(url, dump, name)
        dump.unlink()
    return copy.render_as_string(hide_password=False)


def verify_dump(dump: Path, source: str, name: str) -> None:
    """Restore a dump into a scratch database. A user who may not make one only reads it through."""
    url = _parse(source)
    try:
        with _connected(url) as server:
            server.execute("SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = user")
            if server.fetchone() != (True,):
                _run(_program("pg_restore", server), None, f"--file={os.devnull}", str(dump))
                return
        drop_copy(source, dump, name)
        try:
            _restore_beside(url, dump, name)
        finally:
            drop_copy(source, dump, name)
    except psycopg2.Error as error:
        cause = f"its dump does not restore ({str(error).strip().splitlines()[0]})"
        raise _failed(url, cause, "No backup was made.", "backed up") from None


def _restore_beside(url: sa.URL, dump: Path, name: str) -> sa.URL:
    """Restore a dump into a new database on the same server, and return its URL."""
    copy = url.set(database=name).difference_update_query(["dbname"])
    with _connected(url) as server:
        server.execute(
            "SELECT pg_encoding_to_char(encoding), datcollate, datctype "
            "FROM pg_database WHERE datname = current_database()"
        )
        server.execute(
            f'CREATE DATABASE "{name}" TEMPLATE template0 ENCODING %s LC_COLLATE %s LC_CTYPE %s',
            server.fetchone(),
        )
        _run(_program("pg_restore", server), copy, *_RESTORE, str(dump))
    return copy


def drop_copy(source: str, target: Path, name: str) -> None:
    """Remove what `copy_database` made, even if it is partial or in use."""
    if "://" not in source:
        with _translate_errors(Path(source)):
            _clear(target, keep=Path(source))
        return
    url = _parse(source)
    if not _NAME.fullmatch(name):
        raise _failed(url, f"{name!r} cannot name a copy", "Use up to 63 letters, digits, _ and -.")
    with _translate_errors(url), _connected(url) as server:
        server.execute("SELECT current_database()")
        if name in _SYSTEM_DATABASES or server.fetchone() == (name,):
            raise _failed(url, f"{name} is a real database", "Give the copy another name.")
        server.execute(f'DROP DATABASE IF EXISTS "{name}" WITH (FORCE)')
        for path in (_dump_of(target), _part_of(_dump_of(target))):
            path.unlink(missing_ok=True)


def snapshot_sqlite(source: Path, target: Path) -> None:
    """Write a consistent snapshot to `target` atomically."""
    address = f"{source.absolute().as_uri()}?mode=ro"
    with (
        _translate_errors(source),
        closing(sqlite3.connect(address, BUSY_SECONDS, uri=True)) as live,
    ):
        # Takes the read lock with a time limit: the backup itself would wait for ever.
        live.execute("BEGIN")
        live.execute("SELECT count(*) FROM sqlite_master").fetchall()
        _clear(target, keep=source)
        with _atomic_file(target) as part, closing(sqlite3.connect(part)) as copy:
            live.backup(copy)


def dump_postgres(source: str, target: Path) -> None:
    """Write a `pg_restore` dump to `target` atomically, without blocking writers."""
    url = _parse(source)
    with _translate_errors(url):
        with _connected(url) as server:
            program = _program("pg_dump", server)
        with _atomic_file(target) as part:
            lock_timeout = f"--lock-wait-timeout={BUSY_SECONDS}s"
            _run(program, url, "--format=custom", lock_timeout, f"--file={part}")


def restore_postgres(dump: Path, target: str, *, holding: str) -> None:
    """Restore a dump in one transaction, if it has the table named by `holding`."""
    url = _parse(target)
    try:
        with _connected(url) as server:
            program = _program("pg_restore", server)
        if holding not in _run(program, url, "--list", str(dump.absolute())).split():
            raise Refused(f"{dump} is a dump of another program's database.")
        _run(program, url, *_RESTORE, str(dump.absolute()))
    except psycopg2.Error as error:
        fix = "Check that the dump is whole, and that the URL's user owns the database."
        raise _failed(url, str(error).strip().partition("\n")[0], fix, "restored") from None


def _clear(target: Path, *, keep: Path) -> None:
    """Delete `target` and its journals, which SQLite would apply to the next file of that name."""
    to_delete = [*_with_journals(target), *_with_journals(_part_of(target))]
    real = {*_with_journals(keep), *_with_journals(keep.resolve())}
    if any(_is_same_file(one, other) for one in to_delete for other in real):
        raise _failed(keep, f"{target} is that very database", "Give the copy another path.")
    for path in to_delete:
        path.unlink(missing_ok=True)


def _with_journals(path: Path) -> list[Path]:
    return [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm", "-journal", "")]


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except FileNotFoundError:
        return one.resolve() == other.resolve()


def _dump_of(target: Path) -> Path:
    return Path(f"{target}.dump").absolute()


def _part_of(target: Path) -> Path:
    return Path(f"{target}.part")


@contextmanager
def _atomic_file(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    (part := _part_of(target)).touch(0o600)
    try:
        yield part
        replace(part, target)
    finally:
        part.unlink(missing_ok=True)


def _parse(source: str) -> sa.URL:
    if url := parse_postgres(source):
        return url
    raise WorkError(
        "copy_failed",
        "The database must be a SQLite file's path, or look like "
        "postgresql://user:password@host/name. Write an @ in a password as %40.",
    )


def _parameters(url: sa.URL) -> dict[str, str]:
    named = url.translate_connect_args(username="user", database="dbname")
    asked = {key: ",".join(values) for key, values in url.normalized_query.items()}
    return {"connect_timeout": "10", **{key: str(value) for key, value in named.items()}, **asked}


@contextmanager
def _connected(url: sa.URL) -> Iterator[cursor]:
    with closing(psycopg2.connect(make_dsn(None, **_parameters(url)))) as connection:
        connection.autocommit = True
        yield connection.cursor()


def _program(name: str, server: cursor) -> str:
    """Find the oldest suitable client program; a newer one may emit SQL that the server lacks."""
    needed, found = server.connection.server_version // 10_000, []
    for path in filter(None, [shutil.which(name), *_VERSIONS.glob(f"*/bin/{name}")]):
        output = subprocess.run([path, "--version"], capture_output=True, check=False)
        if (version := re.search(rb"\) (\d+)", output.stdout)) and int(version[1]) >= needed:
            found.append((int(version[1]), str(path)))
    if not found:
        raise WorkError(
            "copy_failed",
            f"The database cannot be copied without {name} {needed} or newer. "
            f"Install PostgreSQL's client programs, such as postgresql-client-{needed}.",
        )
    return min(found)[1]


def _run(program: str, url: sa.URL | None, *arguments: str) -> str:
    """Run a client program. The password goes in the environment, as command lines are public."""
    parameters = _parameters(url) if url else {}
    environment = environment_without_secrets()
    if password := parameters.get("password") or os.environ.get("PGPASSWORD"):
        environment["PGPASSWORD"] = password
    public = {key: value for key, value in parameters.items() if "password" not in key}
    connection = [f"--dbname={make_dsn(None, **public)}"] if url else []
    command = [program, "--no-password", *connection, *arguments]
    with ManagedProcess(command, env=environment, stdout=subprocess.PIPE) as child:
        output, _ = child.process.communicate()
    if code := child.process.returncode:
        raise psycopg2.Error(output.decode(errors="replace") or f"{program} ended with {code}")
    return str(output.decode(errors="replace"))


@contextmanager
def _translate_errors(source: Path | sa.URL) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _failed(source, str(error), "Check the permissions and the free space.") from None
    except sqlite3.Error as error:
        fix = "Check that it is a SQLite file that can be read, and the free space."
        raise _failed(source, str(error), fix) from None
    except psycopg2.Error as error:
        fix = "Check the URL, and that its user may read every table and create databases."
        raise _failed(source, str(error).strip().partition("\n")[0], fix) from None


def _failed(source: Path | sa.URL, cause: str, fix: str, done: str = "copied") -> WorkError:
    if isinstance(source, sa.URL):
        if password := _parameters(source).get("password"):
            cause = cause.replace(password, "***")
        source = source.set(query={})  # As text it hides a password, except one in the query.
    return WorkError("copy_failed", f"The database {source} cannot be {done}: {cause}. {fix}")
