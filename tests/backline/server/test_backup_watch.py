"""`up` says that backups are not being made, where their own run cannot."""

import itertools
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    ScheduleInstigatorData,
)
from filelock import FileLock

from backline.registry import open_instance
from backline.server import backup_watch
from backline.server.alerts import Alerts
from backline.server.backup_watch import BackupWatch
from resources import clock
from resources.store.damage import BACKUP_BEGUN
from tests.support.driver import eventually
from tests.support.fakes.webhook import Webhook

BACKS_UP = """
from pipelines.upkeep.nightly_backup import back_up_and_prune
from resources.settings import load_settings

back_up_and_prune(load_settings())
"""


@pytest.fixture
def told(monkeypatch):
    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        yield lambda: [each["message"] for each in webhook.received if each["kind"] == "system"]


def test_a_killed_backup_is_told_once(home, backline, told):
    watch, command = BackupWatch(home), [sys.executable, "-c", BACKS_UP]
    with FileLock(home.path / "backup.lock"), subprocess.Popen(command) as run:
        try:
            eventually((home.path / BACKUP_BEGUN).exists)
            watch.check()
            assert told() == []
        finally:
            run.kill()
    watch.check()
    watch.check()

    (message,) = told()
    assert "stopped before it had finished" in message
    assert Alerts(home, print).current() == [message]
    assert backline("backup").code == 0
    assert Alerts(home, print).current() == []


def test_a_night_without_a_backup_is_told_once(home, backline, told, later, monkeypatch):
    (watch := BackupWatch(home)).check()
    later(days=3)
    watch.check()
    assert told() == [], "the schedule may still catch up"

    monkeypatch.setattr(backup_watch, "_GRACE_SECONDS", 0)
    assert backline("backup", backline.folder / "elsewhere.db").code == 0
    later(hours=24)
    watch.check()
    assert told() == []

    later(hours=2)
    watch.check()
    watch.check()
    (message,) = told()
    assert "No backup has been made since" in message
    assert Alerts(home, print).current() == [message]


def test_a_machine_that_wakes_is_given_time_to_catch_up(home, told, later, monkeypatch):
    (watch := BackupWatch(home)).check()
    later(days=3)
    # As on Windows, where this clock runs on during sleep.
    seconds = itertools.count(time.monotonic() + 3 * 24 * 3600, 60)
    monkeypatch.setattr(backup_watch, "time", SimpleNamespace(monotonic=seconds.__next__))

    for _minute in range(59):
        watch.check()
    assert told() == []
    watch.check()
    assert len(told()) == 1


def add_schedule(home, status, start=None):
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("backline"), "__repository__")
    origin = RemoteInstigatorOrigin(repository, "nightly_backup")
    data = ScheduleInstigatorData("0 3 * * *", start)
    with open_instance(home) as instance:
        instance.add_instigator_state(
            InstigatorState(origin, InstigatorType.SCHEDULE, status, data)
        )


def test_a_schedule_that_a_person_turned_off_is_no_fault(home, told, later, monkeypatch):
    add_schedule(home, InstigatorStatus.STOPPED)
    monkeypatch.setattr(backup_watch, "_GRACE_SECONDS", 0)
    (watch := BackupWatch(home)).check()
    later(days=3)

    watch.check()

    assert told() == Alerts(home, print).current() == []


def test_a_schedule_that_has_had_no_night_is_no_fault(home, backline, told, later, monkeypatch):
    """As at the first `up`, and after a restore or a move, which give Dagster a new storage."""
    assert backline("backup").code == 0
    later(days=3)
    add_schedule(home, InstigatorStatus.DECLARED_IN_CODE, clock.now().timestamp())
    monkeypatch.setattr(backup_watch, "_GRACE_SECONDS", 0)

    (watch := BackupWatch(home)).check()
    assert told() == []
    later(hours=26)
    watch.check()
    assert len(told()) == 1
