"""What is no crash of an item's."""

import sqlite3
import threading
import uuid
from contextlib import closing

import pytest
import sqlalchemy as sa

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.agent_org.kind import TASKS
from pipelines.core import commands
from pipelines.core.kind import Item
from pipelines.core.run_lease import RunLease, RunStopped
from pipelines.song_analysis.kind import SONGS
from resources.home import open_home
from resources.runtime.control import RunControl
from resources.runtime.launcher import run_here
from resources.runtime.tags import DISPATCH_TAG
from resources.store import database
from resources.system.processes import ProcessId
from tests.campaign.database_server import DatabaseServer
from tests.support.driver import verses
from tests.support.fakes.scripted_agents import FILES, GOAL, TESTS
from tests.support.postgres import own_server
from tests.support.repositories import make_repository


def crashes_and_holder(home, kind):
    with home.store.read() as tx:
        return tuple(tx.execute(sa.select(*kind.table.c["crashes", "claim_token"])).one())


def test_a_queued_run_for_another_stage_leaves_the_task_alone(backline, home, model, tmp_path):
    repo = make_repository(tmp_path / "repo", FILES)
    flags = ("--repo", repo, "--test", TESTS, "--no-sandbox", "--detach")
    task = backline.json("task", GOAL, *flags).item["id"]

    with open_instance(home) as instance:
        instance.add_dynamic_partitions(TASKS.partitions, [task])
        job, tags = defs.resolve_job_def("code_task"), {DISPATCH_TAG: f"{task}:0"}
        assert run_here(instance, job, str(uuid.uuid4()), task, tags)

    assert crashes_and_holder(home, TASKS) == (0, None)
    assert backline.show(task)["run_ids"] == []


@pytest.fixture
def postgres_server(monkeypatch):
    with own_server() as url:
        monkeypatch.setenv("BACKLINE_DATABASE_URL", url)
        yield DatabaseServer(url)
        open_home().store.close()


def test_a_run_that_a_database_restart_ends_gives_its_item_back(postgres_server, song):
    lease = acquired(home := open_home(), song)
    postgres_server.crash()
    restart = threading.Timer(0.5, postgres_server.start)
    restart.start()

    lease.close(outage_seconds=60)

    restart.join()
    assert crashes_and_holder(home, SONGS) == (0, None)


def test_a_restart_that_the_heartbeat_missed_is_no_crash(postgres_server, song):
    is_tagging, may_go_on = threading.Event(), threading.Event()

    def slow_retag():
        is_tagging.set()
        may_go_on.wait()

    lease = RunLease(home := open_home(), song, "a run", RunControl(managed=True), slow_retag)
    lease.acquire(None)
    is_tagging.wait()
    postgres_server.crash()
    postgres_server.start()
    may_go_on.set()

    lease.close()

    assert crashes_and_holder(home, SONGS) == (0, None)


@pytest.fixture
def song(backline):
    return Item(SONGS, backline.json("song", backline.write(verses(1)), "--detach").item["id"])


def acquired(home, item, run_id="a run"):
    lease = RunLease(home, item, run_id, RunControl(managed=True), lambda: None)
    lease.acquire(None)
    return lease


def test_a_database_that_stayed_locked_is_no_crash(home, song, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 1)
    lease = acquired(home, song)
    with closing(sqlite3.connect(home.path / "backline.db", check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(2, other.rollback).start()

        lease.close(outage_seconds=60)

    assert crashes_and_holder(home, SONGS) == (0, None)


def test_a_statement_that_fails_for_its_step_alone_is_a_crash(home, song):
    lease = acquired(home, song)
    with pytest.raises(RunStopped), lease.stopping_on_errors(), lease.fenced() as tx:
        tx.exec_driver_sql("SELECT zeroblob(2000000000)")  # Too large a value.

    lease.close()

    assert crashes_and_holder(home, SONGS) == (1, None)


@pytest.fixture
def remote_lease(song, home, monkeypatch):
    monkeypatch.setattr(ProcessId, "mine", lambda: ProcessId(host="far", pid=1, started=0))
    yield (lease := acquired(home, song))
    lease.close()


def test_a_run_on_another_machine_keeps_its_item_when_the_clock_jumps(remote_lease, home, later):
    later(hours=2)

    assert not commands.rescue(home, remote_lease.item, "a run")
    assert crashes_and_holder(home, SONGS) == (0, "a run")


def test_a_run_on_another_machine_that_stays_silent_has_crashed(remote_lease, home, later):
    remote_lease.control.managed = False  # So that closing it ends the heartbeat alone.
    remote_lease.close()
    later(hours=2)

    assert commands.rescue(home, remote_lease.item, "a run")
    assert crashes_and_holder(home, SONGS) == (1, None)
