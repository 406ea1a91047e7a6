"""The store's guarantees, on SQLite and on a real PostgreSQL server alike."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from backline import definitions  # noqa: F401 (it declares every table)
from pipelines.song_analysis.states import SONG, SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.limits.tables import budgets
from resources.store import leases
from resources.store.database import insert_if_new, upsert
from resources.store.leases import LeaseLost, WorkerStatus
from resources.store.machines import StaleMove, move
from resources.store.schema import VERSION_TABLE, migrate, stored_revision
from resources.store.tables import FULL_TEXT_INDEX, events, metadata
from tests.support.driver import verses
from tests.support.fakes.model_server import error


@pytest.fixture
def song_id(home, backline):
    return backline.json("song", backline.write(verses(1)), "--detach").item["id"]


def test_the_migrations_give_the_declared_schema(home):
    options = {
        "version_table": VERSION_TABLE,
        "include_name": lambda name, *_: not (name or "").startswith(FULL_TEXT_INDEX),
    }
    with home.store.read() as tx:
        context = MigrationContext.configure(tx, opts=options)

        assert compare_metadata(context, metadata) == []


def test_a_database_that_a_newer_release_has_added_to_is_left_as_it_is(home):
    with home.store.write() as tx:
        tx.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9000'"))

    migrate(home.store, home.path)

    with home.store.read() as tx:
        assert stored_revision(tx) == "9000"


def test_of_many_who_make_one_move_at_once_a_single_one_wins(home, song_id):
    together = threading.Barrier(8)

    def try_to_move(_):
        together.wait()
        try:
            with home.store.write() as tx:
                move(tx, SONG, song_id, SongState.QUEUED, SongState.PLANNING)
        except StaleMove:
            return "lost"
        return "won"

    with ThreadPoolExecutor(8) as pool:
        assert Counter(pool.map(try_to_move, range(8))) == {"won": 1, "lost": 7}
    with home.store.read() as tx:
        assert len(tx.execute(events.select().filter_by(to_state="planning")).all()) == 1


def test_a_move_and_its_event_are_rolled_back_together(home, song_id):
    with pytest.raises(ZeroDivisionError), home.store.write() as tx:
        move(tx, SONG, song_id, SongState.QUEUED, SongState.PLANNING)
        raise ZeroDivisionError

    with home.store.read() as tx:
        assert tx.scalar(sa.select(analysis_jobs.c.state)) == "queued"
        assert tx.execute(events.select().filter_by(to_state="planning")).all() == []


def test_a_run_that_lost_its_lease_cannot_write(home, song_id, later):
    with home.store.write() as tx:
        assert leases.claim(tx, analysis_jobs, song_id, "first", 30, mine=True)
        assert not leases.claim(tx, analysis_jobs, song_id, "second", 30, mine=True)
        assert leases.worker_status(leases.find(tx, "first")) is WorkerStatus.ALIVE
        later(seconds=31)
        assert leases.worker_status(leases.find(tx, "first")) is WorkerStatus.FROZEN
        leases.release(tx, analysis_jobs, song_id, "first", lost=True)
        assert leases.claim(tx, analysis_jobs, song_id, "second", 30, mine=True)

        with pytest.raises(LeaseLost):
            leases.fence(tx, analysis_jobs, song_id, "first")
        with pytest.raises(StaleMove):
            move(tx, SONG, song_id, SongState.QUEUED, SongState.PLANNING, token="first")


def test_a_song_goes_through_failure_budget_and_retry(home, backline, model):
    lines = verses(20)
    model.script = lambda request: error(400) if request.line == lines[0] else None
    backline("budget", "--tokens", 3000)

    paused = backline.json("song", backline.write(lines)).item
    backline("budget", "--tokens", 1_000_000)
    partial = backline.json("resume", paused["id"]).item
    model.script = lambda request: None
    done = backline.json("retry", paused["id"]).item

    assert [song["reason"] for song in (paused, partial, done)] == [
        "budget_exceeded",
        "lines_failed",
        None,
    ]
    assert Counter(model.asked) == Counter([*lines, lines[0], None, None])
    assert [run.status.value for run in backline.runs()][1:] == ["FAILURE", "SUCCESS"]
    assert "not-for-logs" not in (home.dagster / "dagster.yaml").read_text()


def test_an_upsert_changes_only_the_given_columns_and_an_insert_keeps_the_first_row(home):
    with home.store.write() as tx:
        upsert(tx, budgets, {"per": "day", "tokens": 5})
        upsert(tx, budgets, {"per": "day", "usd": 1.5})
        assert not insert_if_new(tx, budgets, {"per": "day", "tokens": 9})
        assert insert_if_new(tx, budgets, {"per": "month", "tokens": 7})
        rows = tx.execute(budgets.select().order_by(budgets.c.per)).all()
    assert rows == [("day", 5, 1.5), ("month", 7, None)]
