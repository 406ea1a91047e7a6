"""Backing up, restoring and moving a home that has paid for half a song."""

from collections import Counter
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from filelock import FileLock

from pipelines.song_analysis.tables import analysis_jobs
from resources.home import open_home
from resources.store import leases
from resources.store.copies import dump_postgres
from resources.store.schema import MIGRATIONS
from resources.store.tables import metadata
from tests.resources.store.test_copies import ask
from tests.support.driver import lines_in, verses

LINES = verses(12)
on_sqlite = pytest.mark.parametrize("home", ["sqlite"], indirect=True)


@pytest.fixture
def half_done(home, backline, model):
    backline("budget", "--tokens", 2000)
    song = backline.json("song", backline.write(LINES)).item
    assert 0 < len(lines_in(song, "succeeded")) < len(LINES)
    assert backline("list", "--search", "verse").code == 0  # It fills the index.
    return song["id"]


@pytest.fixture
def queued(home, backline):
    return backline.json("song", backline.write(verses(1)), "--detach").item["id"]


@pytest.fixture
def elsewhere(home, new_database, tmp_path, monkeypatch):
    """Calling it turns to an empty home, with an empty database of the same kind."""

    def turn():
        monkeypatch.setenv("BACKLINE_HOME", str(tmp_path / "new home"))
        if home.settings.database_url:
            monkeypatch.setenv("BACKLINE_DATABASE_URL", new_database())

    return turn


def rows_of(home):
    with closing(home.store), home.store.read() as tx:
        queries = {table.name: table.select() for table in metadata.sorted_tables}
        # Triggers make these rows anew, with other ids.
        queries["call_totals"] = sa.select(*list(metadata.tables["call_totals"].c)[1:])
        # PostgreSQL writes the grams in its own way.
        queries["search_grams"] = sa.select(metadata.tables["search_grams"].c.item_id)
        return {name: sorted(map(repr, tx.execute(query))) for name, query in queries.items()}


def assert_finishes_without_paying_twice(backline, model, song_id):
    assert backline.json("list", "--search", "verse").item["id"] == song_id
    backline("budget", "--clear")
    assert backline.json("resume", song_id).item["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*LINES, None])


def assert_refused(outcome, words, code=2):
    assert outcome.code == code and words in outcome.err and "not-for-logs" not in outcome.err


def test_a_restored_backup_finishes_its_song(home, half_done, backline, model, elsewhere):
    saved = rows_of(home)
    with home.store.write() as tx:  # A write that is under way neither blocks it nor shows in it.
        tx.execute(analysis_jobs.update(), {"title": "Not committed yet"})
        printed = backline("backup").out
    (backup,) = (home.path / "backups").iterdir()
    content = backup.read_bytes()
    assert (printed, backup.stat().st_mode & 0o77) == (f"{backup}\n", 0)
    assert_refused(backline("backup", backup), "replaces nothing")
    assert_refused(backline("restore", backup), "is not empty")
    elsewhere()
    (cut := backline.folder / "cut").write_bytes(content[: len(content) * 9 // 10])
    assert_refused(backline("restore", cut), "The database", code=1)

    assert backline("restore", backup).code == 0

    assert rows_of(open_home()) == saved
    assert (list(backup.parent.iterdir()), backup.read_bytes()) == ([backup], content)
    assert_finishes_without_paying_twice(backline, model, half_done)


def test_an_older_releases_sqlite_backup_goes_into_either_database(home, backline, tmp_path):
    with sa.create_engine(f"sqlite:///{tmp_path}/old.db", poolclass=sa.NullPool).begin() as tx:
        config = Config(attributes={"connection": tx})
        config.set_main_option("script_location", MIGRATIONS)
        command.upgrade(config, "0001")
        tx.exec_driver_sql("INSERT INTO budgets (per, tokens) VALUES ('item', 77)")

    assert backline("restore", tmp_path / "old.db").code == 0

    assert backline.json("budget").items[0]["tokens"] == 77


def test_what_is_not_a_backup_of_ours_is_refused(backline, new_database, tmp_path, monkeypatch):
    ask(tmp_path / "theirs.db", "CREATE TABLE recipes (name text)")
    ask(theirs := new_database(), "CREATE TABLE recipes (name text)")
    dump_postgres(theirs, tmp_path / "theirs.dump")

    assert_refused(backline("backup"), "has no backline.db")
    assert_refused(backline("restore", tmp_path / "missing"), "is not a file")
    assert_refused(backline("restore", backline.write(LINES)), "`backline backup` made")
    assert_refused(backline("restore", tmp_path / "theirs.db"), "another program's")
    assert_refused(backline("restore", tmp_path / "theirs.dump"), "BACKLINE_DATABASE_URL")
    monkeypatch.setenv("BACKLINE_DATABASE_URL", new_database())
    assert_refused(backline("restore", tmp_path / "theirs.dump"), "another program's")
    assert_refused(backline("backup"), "nothing of Backline's")


@on_sqlite
def test_a_moved_song_finishes_on_postgresql(
    home, half_done, backline, model, new_database, monkeypatch
):
    saved, content = rows_of(home), (home.path / "backline.db").read_bytes()
    monkeypatch.setenv("BACKLINE_DATABASE_URL", new_database())

    moved = backline("move")

    assert moved.code == 0 and "Items: 1." in moved.out and "not-for-logs" not in moved.out
    assert rows_of(open_home()) == saved
    assert_refused(backline("move"), "is not empty")
    assert_finishes_without_paying_twice(backline, model, half_done)
    assert (home.path / "backline.db").read_bytes() == content


@on_sqlite
def test_a_move_that_is_refused_or_fails_copies_nothing(home, queued, backline, new_database):
    url = new_database()
    assert_refused(backline("move"), "BACKLINE_DATABASE_URL")
    assert_refused(backline("move", "postgresql://me:a@not-for-logs@127.0.0.1/x"), "%40")
    with FileLock(home.path / "up.lock"):
        assert_refused(backline("move", url), "`backline up` is running")
    with home.store.write() as tx:
        leases.claim(tx, analysis_jobs, queued, "run", 600, mine=True)
    assert_refused(backline("move", url), f"A worker is running on {queued}")

    with home.store.write() as tx:
        leases.release(tx, analysis_jobs, queued, "run", lost=False)
        tx.exec_driver_sql("UPDATE leases SET process = '[NaN]'")  # PostgreSQL takes no NaN.
    assert_refused(backline("move", url), "type json", code=1)
    assert ask(url, "SELECT count(*) FROM analysis_jobs") == [(0,)]
