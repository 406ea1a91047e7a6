"""A damaged database is named, is never backed up, and is recovered by the message's own steps."""

import re
import shlex
import shutil
import sqlite3
import uuid
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from backline.definitions import defs
from backline.registry import open_instance
from backline.server.alerts import Alerts
from pipelines.song_analysis.tables import analysis_jobs
from resources.home import open_home
from resources.runtime.launcher import run_here
from resources.store import backups, damage, leases
from resources.store.database import open_store
from tests.resources.store.test_copies import ask
from tests.support.driver import verses
from tests.support.fakes.webhook import Webhook

LINES = verses(12)
on_sqlite = pytest.mark.parametrize("home", ["sqlite"], indirect=True)


def as_a_new_process():
    open_home().store.close()
    open_store.cache_clear()


def overwrite_table(file, table):
    """Damage that opening the file does not show."""
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (size,) = database.execute("PRAGMA page_size").fetchone()
        pages = database.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = ?", [table])
        pages = [page for (page,) in pages if page]
    assert pages
    with file.open("r+b") as raw:
        for page in pages:
            raw.seek((page - 1) * size)
            raw.write(b"\xa5" * size)


def overwrite(file, content=b"\xa5" * 8192):
    for journal in file.parent.glob(f"{file.name}-*"):
        journal.unlink()
    file.write_bytes(content)


def half_a_song(backline):
    backline("budget", "--tokens", 2000)
    path = backline.write(LINES)
    assert backline("song", path).code == 3
    backline("budget", "--clear")
    return path


def the_one_error(outcome):
    (line,) = (line for line in outcome.err.splitlines() if line.startswith("backline: "))
    assert outcome.code == 1 and "safe" not in line and "Traceback" not in outcome.err
    return line


def database_check(backline):
    done = backline.json("doctor")
    return done.code, next(check for check in done.items if check["name"] == "database")


def shown_of_backups(home, backline):
    """What the console shows, and then what `doctor` does."""
    checks = [each["found"] for each in backline.json("doctor").items if each["name"] == "backup"]
    return Alerts(home, print).current() + checks


def nightly(instance):
    return run_here(instance, defs.resolve_job_def("back_up_database"), str(uuid.uuid4()), None, {})


@on_sqlite
@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (overwrite, "is damaged"),
        (lambda file: overwrite_table(file, "analysis_jobs"), "is damaged"),
        (lambda file: file.write_bytes(b""), "is an empty file"),
        (lambda file: file.write_bytes(b"\n"), "is an empty file"),
        (lambda file: (file.unlink(), ask(file, "PRAGMA user_version = 1")), "has no tables"),
        (Path.unlink, "is missing"),
    ],
    ids=["header", "page", "empty", "one byte", "no tables", "missing"],
)
def test_a_lost_database_is_restored_as_its_message_says(home, backline, model, harm, words):
    path = half_a_song(backline)
    backup = Path(backline("backup").out.strip())
    as_a_new_process()
    harm(home.path / "backline.db")

    assert words in (error := the_one_error(backline("list")))
    assert words in the_one_error(backline("backup", backline.folder / "bad.db"))
    assert list(backline.folder.glob("*bad*")) == []
    code, check = database_check(backline)
    assert code == 1 and str(backup) in check["fix"]

    open_store.cache_clear()
    assert backline(*shlex.split(re.search("`backline (restore .*?)`", error)[1])).code == 0
    assert backline.json("song", path).item["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*LINES, None])
    assert database_check(backline)[1]["status"] == "ok"


@on_sqlite
@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("runs.db", overwrite),
        ("runs.db", lambda file: overwrite_table(file, "run_tags")),
        ("event_log.db", lambda file: overwrite_table(file, "event_logs")),
        ("event_log.db", lambda file: overwrite(file, b"")),
        ("runs.db", lambda file: overwrite(file, b"")),
        ("runs.db", Path.unlink),
        ("event_log.db", Path.unlink),
        ("schedules.db", Path.unlink),
    ],
    ids=["header", "runs", "events", "empty", "empty runs", "no runs", "no events", "no ticks"],
)
def test_a_damaged_dagster_database_gives_one_error(home, backline, model, name, harm):
    path, file = half_a_song(backline), home.dagster / "storage" / name
    other = backline.json("song", backline.write(verses(1), "other.lrc"), "--detach").item["id"]
    backline("cancel", other)
    harm(file)

    error = the_one_error(backline("song", path))
    assert f"{file} is damaged" in error
    assert the_one_error(backline("up", "--port", 0)).endswith(error.partition(". Stop")[2])
    assert the_one_error(backline("delete", other, "--yes")) == error
    assert database_check(backline)[0] == 1

    shutil.rmtree(re.search(r"delete the folder (.*?)\. That", error)[1])
    assert backline.json("song", path).item["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*LINES, None])


@on_sqlite
def test_rows_that_have_lost_their_item_are_damage_too(home, backline):
    song = backline.json("song", backline.write(LINES), "--detach").item["id"]
    good = Path(backline("backup").out.strip())
    as_a_new_process()
    ask(home.path / "backline.db", "DELETE FROM analysis_jobs")  # Its lines are left.

    error = the_one_error(backline("backup", backline.folder / "bad.db"))
    assert "analysis_jobs that is gone" in error and not (backline.folder / "bad.db").exists()
    assert database_check(backline)[0] == 1

    as_a_new_process()
    assert str(good) in error and backline("restore", good).code == 0
    assert backline.show(song)["state"] == "queued"


@pytest.mark.parametrize("home", ["postgresql"], indirect=True)
@pytest.mark.parametrize("may_create", [True, False])
def test_a_postgres_dump_that_is_cut_short_fails_the_backup(
    home, backline, monkeypatch, may_create
):
    url, dump = home.settings.database_url.get_secret_value(), backups.dump_postgres
    if not may_create:
        role = f"reader_{uuid.uuid4().hex}"
        ask(url, f"CREATE ROLE {role} LOGIN PASSWORD 'a-password' IN ROLE pg_read_all_data")
        as_reader = sa.make_url(url).set(username=role, password="a-password")
        monkeypatch.setenv("BACKLINE_DATABASE_URL", as_reader.render_as_string(False))
    assert backline("backup", backline.folder / "good").code == 0

    def dump_and_cut(source, target):
        dump(source, target)
        target.write_bytes(target.read_bytes()[:-20])

    monkeypatch.setattr(backups, "dump_postgres", dump_and_cut)
    assert "does not restore" in the_one_error(backline("backup", backline.folder / "cut"))
    assert not (backline.folder / "cut").exists()
    assert ask(url, "SELECT datname FROM pg_database WHERE datname LIKE 'backline_verify%'") == []


@on_sqlite
def test_nightly_backups_keep_the_last_few_and_report_a_failure(home, backline, later, monkeypatch):
    monkeypatch.setenv("BACKLINE_BACKUPS_KEPT", "2")
    own, folder, made = Path(backline("backup").out.strip()), home.path / "backups", []
    with open_instance(home) as instance, Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        for _ in range(3):
            later(days=1)
            assert nightly(instance)
            made.append(max(folder.glob("nightly-*")))
        assert sorted(folder.iterdir()) == [own, *made[1:]]

        as_a_new_process()
        overwrite(home.path / "backline.db")
        later(days=1)
        assert not nightly(instance)

    assert sorted(folder.iterdir()) == [own, *made[1:]]
    (told,) = webhook.received
    assert told["reason"] == "backup_failed" and str(made[-1]) in told["message"]
    assert shown_of_backups(home, backline) == [told["message"]] * 2

    assert backline("restore", made[-1]).code == 0
    assert shown_of_backups(home, backline) == []


@on_sqlite
def test_a_good_backup_ends_the_alert_and_clears_what_a_kill_left(home, backline):
    (folder := home.path / "backups").touch()
    with open_instance(home) as instance:
        assert not nightly(instance)
    assert ["cannot be a folder" in each for each in shown_of_backups(home, backline)] == [True] * 2
    folder.unlink()
    (folder / ".backup-killed").mkdir(parents=True)

    made = Path(backline("backup").out.strip())

    assert (shown_of_backups(home, backline), list(folder.iterdir())) == ([], [made])


@on_sqlite
def test_a_lease_with_a_damaged_process_record_is_judged_by_its_heartbeat(home, backline, later):
    song = backline.json("song", backline.write(LINES), "--detach").item["id"]
    with home.store.write() as tx:
        leases.claim(tx, analysis_jobs, song, "run", 30, mine=True)
        tx.exec_driver_sql("""UPDATE leases SET process = '{"pid": "none"}'""")
    later(minutes=1)

    assert backline("cancel", song).code == 0
    assert backline.show(song)["state"] == "canceled"


@pytest.mark.parametrize("fault", [None, "row 1 missing from index ix_events_item_id"])
def test_what_sqlite_3_44_says_of_a_healthy_index_is_no_damage(tmp_path, monkeypatch, fault):
    said = (
        "unable to validate the inverted index for FTS5 table main.search_fts: "
        "attempt to write a readonly database"
    )
    database = SimpleNamespace(execute=lambda _: [(line,) for line in (said, fault) if line])
    monkeypatch.setattr(damage, "_reading", lambda _: nullcontext(database))

    assert damage.damage_in(tmp_path / "backline.db") == fault
