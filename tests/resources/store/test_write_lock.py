"""Waiting for SQLite's locks, and killing a worker that froze with one."""

import signal
import sqlite3
import threading
from contextlib import closing

import pytest

from resources import clock
from resources.home import open_home
from resources.store import database
from resources.store.database import StoreError
from resources.store.tables import leases
from tests.support.driver import verses
from tests.support.frozen_worker import frozen_in_a_write


@pytest.fixture
def home():
    return open_home()


@pytest.fixture
def other(home):
    """Another program's connection to the store's file."""
    with closing(sqlite3.connect(home.path / "backline.db", check_same_thread=False)) as other:
        yield other


def test_correct_kills_a_worker_frozen_in_a_write_once_its_lease_ends(backline, model, home):
    song = backline.json("song", backline.write(verses(1))).item["id"]

    with frozen_in_a_write(home.path / "backline.db", lease_seconds=4) as worker:
        assert backline("correct", song, "1", "--translation", "mine").code == 0
        assert worker.wait(5) == -signal.SIGKILL

    assert backline.show(song)["lines"][0]["translation"] == "mine"
    with home.store.read() as tx:
        assert tx.execute(leases.select().filter_by(run_id="a run")).one().expires_at <= clock.now()


def test_a_command_kills_a_worker_frozen_in_a_write_of_dagsters(backline, model, home):
    backline("song", backline.write(verses(1)))

    with frozen_in_a_write(home.dagster / "storage/runs.db") as worker:
        assert backline("song", backline.write(verses(2))).code == 0
        assert worker.wait(5) == -signal.SIGKILL


def test_a_write_waits_for_a_holder_that_is_no_worker_but_not_for_ever(home, other, monkeypatch):
    other.execute("BEGIN IMMEDIATE")
    threading.Timer(1.5, other.rollback).start()
    with home.store.write():
        assert not other.in_transaction

    monkeypatch.setattr(database, "BUSY_SECONDS", 2)
    other.execute("BEGIN IMMEDIATE")
    with pytest.raises(StoreError, match="database is locked"), home.store.write():
        pass


def test_a_new_connection_waits_for_one_that_has_the_whole_file(home, other):
    home.store.close()
    other.execute("PRAGMA locking_mode = EXCLUSIVE")  # As the last connection does when it closes.
    other.execute("BEGIN EXCLUSIVE")
    threading.Timer(1.5, other.close).start()

    with home.store.read() as tx:
        assert tx.execute(leases.select()).all() == []
