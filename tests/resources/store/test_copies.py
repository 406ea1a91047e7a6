"""Copies of real databases, made while a writer moves money between two accounts."""

import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager

import psycopg2
import pytest

from resources.errors import WorkError
from resources.store import copies
from resources.store.copies import copy_database, drop_copy
from tests.support.postgres import shared_server

TABLES = (
    "CREATE TABLE mine (n integer)",
    "CREATE TABLE yours (n integer)",
    "INSERT INTO mine VALUES (100)",
    "INSERT INTO yours VALUES (0)",
)
TRANSFER = ("BEGIN", "UPDATE mine SET n = n - 1", "UPDATE yours SET n = n + 1", "COMMIT")


def connect(database):
    if "://" not in str(database):
        return closing(sqlite3.connect(database, isolation_level=None, check_same_thread=False))
    connection = psycopg2.connect(database)
    connection.autocommit = True
    return closing(connection)


def execute(connection, *statements):
    cursor = connection.cursor()
    for statement in statements:
        cursor.execute(statement)
    return cursor.fetchall() if cursor.description else None


def ask(database, *statements):
    with connect(database) as connection:
        return execute(connection, *statements)


@contextmanager
def busy(database):
    done = threading.Event()
    with connect(database) as connection:
        execute(connection, *TABLES, *TRANSFER)

        def write():
            while not done.wait(0.001):
                execute(connection, *TRANSFER)

        writer = threading.Thread(target=write)
        writer.start()
        try:
            yield
        finally:
            done.set()
            writer.join()


def assert_consistent(copy):
    assert ask(copy, "SELECT mine.n + yours.n, yours.n > 0 FROM mine, yours") == [(100, True)]


def failure(action, *arguments):
    with pytest.raises(WorkError) as raised:
        action(*arguments)
    assert raised.value.reason == "copy_failed"
    assert "not-for-logs" not in str(raised.value)
    return str(raised.value)


@pytest.fixture
def live(tmp_path):
    ask(path := tmp_path / "live #1?.db", "PRAGMA journal_mode = WAL")
    return path


@pytest.fixture(scope="module")
def server():
    return shared_server()


def test_a_file_is_copied_whole_under_a_busy_writer_and_over_what_a_kill_left(live, tmp_path):
    target = tmp_path / "copy" / "app.db"
    with busy(live):
        for _ in range(5):
            assert copy_database(str(live), target, "unused") == str(target)
            assert_consistent(target)
            for suffix in ("-wal", "-shm", ".part"):
                target.with_name(target.name + suffix).write_text("left by a kill")
    for _ in range(2):
        drop_copy(str(live), target, "unused")
    assert not list(target.parent.iterdir())
    assert_consistent(live)


def test_a_file_that_does_not_exist_yet_gives_no_copy(tmp_path):
    (target := tmp_path / "copy.db").write_text("stale")
    assert copy_database(str(tmp_path / "new.db"), target, "unused") == str(target)
    assert not list(tmp_path.glob("*.db*"))


@pytest.mark.parametrize("action", [copy_database, drop_copy])
def test_the_source_file_is_never_taken_for_the_copy(action, live, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with busy(live):
        for target in (live, tmp_path / "link" / live.name, tmp_path / f"{live.name}-wal"):
            assert "that very database" in failure(action, str(live), target, "unused")
    assert_consistent(live)


def test_what_is_no_database_is_explained(tmp_path):
    (source := tmp_path / "notes.txt").write_text("These are notes. " * 100)
    assert "not a database" in failure(copy_database, str(source), tmp_path / "copy", "copy")
    for url in ("mysql://me:not-for-logs@127.0.0.1/a", "postgresql://me:a@not-for-logs@127.0.0.1"):
        assert "postgresql://user" in failure(copy_database, url, tmp_path / "copy", "copy")
    assert not list(tmp_path.glob("copy*"))


def test_a_servers_database_is_copied_in_use_and_dropped_in_use(server, tmp_path, monkeypatch):
    ask(server, "CREATE ROLE app LOGIN CREATEDB", "CREATE DATABASE shop OWNER app")
    source = server.replace("backline:", "app:").removesuffix("postgres") + "shop?sslmode=disable"
    commands, child = [], copies.ManagedProcess
    monkeypatch.setattr(
        copies, "ManagedProcess", lambda c, **o: commands.append(c) or child(c, **o)
    )
    with busy(source):
        for _ in range(2):
            copy = copy_database(source, tmp_path / "copy", "shop-copy")
            assert copy == source.replace("/shop", "/shop-copy")
            assert_consistent(copy)
    with connect(copy):
        for _ in range(2):
            drop_copy(source, tmp_path / "copy", "shop-copy")
    assert not ask(server, "SELECT 1 FROM pg_database WHERE datname = 'shop-copy'")
    assert not list(tmp_path.glob("copy*"))
    assert commands and "not-for-logs" not in str(commands)
    assert_consistent(source)


def test_the_source_database_is_never_dropped(server, tmp_path):
    ask(server, f"CREATE DATABASE {(long := 'a' * 63)}", "CREATE DATABASE backline")
    host = server.removesuffix("/postgres")
    for source, name in [
        (f"{host}/{long}", long),
        (f"{host}/{long}", f"{long}_copy"),
        (f"{server}?dbname={long}", long),
        (host, "backline"),
        (host, "postgres"),
    ]:
        failure(drop_copy, source, tmp_path / "copy", name)
    assert len(ask(server, "SELECT 1 FROM pg_database WHERE NOT datistemplate")) >= 3


def test_a_servers_refusal_names_the_cause_and_the_fix(server, tmp_path):
    ask(server, "CREATE ROLE guest LOGIN")
    guest = server.replace("backline:not-for-logs", "guest") + "?password=not-for-logs"
    said = failure(copy_database, guest, tmp_path / "copy", "copy")
    assert "permission denied" in said and "create databases" in said
    assert "does not exist" in failure(copy_database, f"{server}x", tmp_path / "copy", "copy")


def test_a_pg_dump_that_is_too_old_is_skipped(server, tmp_path, monkeypatch):
    (tmp_path / "9" / "bin").mkdir(parents=True)
    (old := tmp_path / "9" / "bin" / "pg_dump").write_text("#!/bin/sh\necho '(PostgreSQL) 9.6'\n")
    old.chmod(0o755)
    real = [*copies._VERSIONS.glob("*/bin/pg_dump"), shutil.which("pg_dump")][0]
    monkeypatch.setenv("PATH", str(old.parent))
    monkeypatch.setattr(copies, "_VERSIONS", tmp_path)
    assert "postgresql-client-" in failure(copies.dump_postgres, server, tmp_path / "dump")
    (tmp_path / "new" / "bin").mkdir(parents=True)
    (tmp_path / "new" / "bin" / "pg_dump").symlink_to(real)
    copies.dump_postgres(server, tmp_path / "dump")
    assert (tmp_path / "dump").read_bytes().startswith(b"PGDMP")
