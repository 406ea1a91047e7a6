import shutil
import uuid
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.upkeep import retention
from pipelines.upkeep.retention import RETENTION, LogFile, choose
from resources.home import open_home
from resources.logs.tables import log_files
from resources.runtime.launcher import run_here
from resources.store.tables import events
from tests.support.driver import verses


@pytest.fixture
def logs(backline, home, later):
    """The log files of three real runs, a day apart, oldest first."""
    for count in (1, 2, 3):
        backline("song", backline.write(verses(count), f"{count}.lrc"))
        later(days=1)
    return [home.logs / row.name for row in records(home)]


def records(home):
    with home.store.read() as tx:
        return tx.execute(log_files.select().order_by(log_files.c.created_at)).all()


def purge():
    """Run the schedule's job, and return its run's status."""
    run_id = str(uuid.uuid4())
    with open_instance(open_home()) as instance:
        run_here(instance, defs.resolve_job_def("purge_logs"), run_id, None, {})
        return instance.get_run_by_id(run_id).status.value


def edges(home):
    with home.store.read() as tx:
        pairs = sa.select(events.c.from_state, events.c.to_state).filter_by(machine=RETENTION.name)
        return [tuple(pair) for pair in tx.execute(pairs.order_by(events.c.id))]


def test_every_run_has_a_log_file_with_a_record(backline, home, logs):
    assert [row.run_id for row in records(home)] == [run.run_id for run in backline.runs()]
    assert [(row.status, row.size) for row in records(home)] == [
        ("closed", path.stat().st_size) for path in logs
    ]
    assert "STEP_SUCCESS song_analysis.line_analysis_generate[3]" in logs[2].read_text()


def test_old_logs_are_deleted_and_everything_else_stays(backline, home, logs, later):
    before = backline.json("list").items
    stranger = home.logs / "notes.log"
    stranger.write_text("mine")
    later(days=28.5)

    assert purge() == "SUCCESS"

    assert [path.exists() for path in (*logs, stranger)] == [False, False, True, True]
    assert [row.status for row in records(home)] == ["purged", "purged", "closed", "closed"]
    assert backline.json("list").items == before
    assert edges(home) == [("idle", "scanning"), ("scanning", "purging"), ("purging", "idle")]


def test_the_oldest_are_deleted_first_down_to_the_size_cap(home, logs, monkeypatch):
    monkeypatch.setenv("BACKLINE_LOG_MB", "2.5")
    for path in logs:
        path.write_bytes(bytes(2**20))

    purge()

    assert [path.exists() for path in logs] == [False, True, True]


def test_zero_days_purges_every_closed_log_but_not_an_open_one(home, logs, monkeypatch):
    monkeypatch.setenv("BACKLINE_LOG_DAYS", "0")

    purge()

    assert [path.name.split("-")[0] for path in home.logs.iterdir()] == ["purge_logs"]


def test_a_log_that_cannot_be_deleted_stops_no_other_and_is_tried_again(
    backline, home, logs, later
):
    logs[0].unlink()
    (logs[0] / "kept").mkdir(parents=True)
    later(days=40)

    assert purge() == "FAILURE"

    assert [path.exists() for path in logs] == [True, False, False]
    assert edges(home)[-2:] == [
        ("purging", "purge_partial_failed"),
        ("purge_partial_failed", "idle"),
    ]
    assert backline.json("report").item["needs_a_person"][0]["reason"] == "purge_partial_failed"
    shutil.rmtree(logs[0])
    logs[0].write_text("a file again")
    assert (purge(), logs[0].exists()) == ("SUCCESS", False)
    assert backline.json("report").item["needs_a_person"] == []


def test_nothing_outside_the_log_folder_is_deleted(home, logs, later):
    outside = [home.path / name for name in ("linked", "named")]
    for path in outside:
        path.write_text("precious")
    logs[0].unlink()
    logs[0].symlink_to(outside[0])
    with home.store.write() as tx:
        tx.execute(log_files.update().filter_by(name=logs[1].name), {"name": "../named"})
    later(days=40)

    purge()

    assert [path.read_text() for path in outside] == ["precious"] * 2


def test_a_folder_that_cannot_be_read_is_scanned_twice_and_left_for_next_time(home):
    home.logs.write_text("not a folder")

    assert purge() == "FAILURE"

    assert [to for _, to in edges(home)] == [*["scanning", "scan_failed"] * 2, "idle"]


def test_a_sweep_that_was_killed_does_not_block_the_next(home, logs, later, monkeypatch):
    later(days=40)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pathlib.Path.unlink", _interrupt)
        retention.sweep(home)

    assert len(retention.sweep(home).purged) == 3


def _interrupt(*_, **__):
    raise KeyboardInterrupt


@settings(derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 100), st.booleans()), max_size=12),
    st.integers(0, 600),
)
def test_what_is_kept_is_the_newest_that_fits(specs, cap):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    logs = [
        LogFile(str(n), str(n), size, made := now - timedelta(days=age), made if closed else None)
        for n, (age, size, closed) in enumerate(specs)
    ]

    chosen = choose(logs, now - timedelta(days=30), cap)

    kept = [log for log in logs if log not in chosen]
    kept_closed = [log for log in kept if log.closed_at]
    assert all(log.closed_at for log in chosen)
    assert all(now - log.closed_at < timedelta(days=30) for log in kept_closed)
    assert sum(log.size for log in kept) <= cap or not kept_closed
    assert all(gone.created_at <= log.created_at for gone in chosen for log in kept_closed)
