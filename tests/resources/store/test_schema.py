"""Which databases a release takes, and how it makes a new one."""

import hashlib
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.command import upgrade
from alembic.config import Config

from backline.registry import open_instance
from resources.store.database import Store, open_store, postgres_url, sqlite_url
from resources.store.schema import MIGRATIONS, VERSION_TABLE, head_revision, migrate
from tests.example_kind.tables import haikus
from tests.resources.store.test_copies import ask
from tests.support.driver import eventually

STARTER = """
import sys
from resources.home import open_home
from backline.registry import open_instance
import alembic.command, dagster_postgres

for step in (open_home, lambda: open_instance(open_home()).get_runs()):
    print("ready", flush=True)
    sys.stdin.readline()
    step()
"""


def test_machines_that_start_together_make_the_tables_once(new_database, tmp_path, monkeypatch):
    monkeypatch.setenv("BACKLINE_DATABASE_URL", url := new_database())
    machines, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for name in ("one", "two"):
        monkeypatch.setenv("BACKLINE_HOME", str(tmp_path / name))
        machines.append(
            subprocess.Popen([sys.executable, "-c", STARTER], stderr=subprocess.STDOUT, **pipes)
        )

    for _ours_then_dagsters in range(2):
        assert [machine.stdout.readline() for machine in machines] == ["ready\n"] * 2
        for machine in machines:
            print(file=machine.stdin, flush=True)

    assert [(m.communicate(timeout=120)[0], m.returncode) for m in machines] == [("", 0)] * 2
    assert ask(url, f"SELECT * FROM {VERSION_TABLE}") == [(head_revision(),)]
    for table in ("oldest_reader", "alembic_version"):
        assert ask(url, f"SELECT count(*) FROM {table}") == [(1,)]


@pytest.mark.parametrize("home", ["postgresql"], indirect=True)
def test_dagsters_tables_wait_for_the_machine_that_is_making_them(home):
    url = home.settings.database_url.get_secret_value()
    runs = "SELECT 1 FROM pg_tables WHERE tablename = 'runs'"
    with ThreadPoolExecutor() as pool, home.store.alone("dagster"):
        opening = pool.submit(open_instance, home)
        eventually(lambda: opening.done() or ask(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert not ask(url, runs)

    opening.result().dispose()
    assert ask(url, runs)


@pytest.mark.parametrize("on_postgres", [False, True])
def test_an_added_pipelines_table_is_upgraded_too(tmp_path, new_database, on_postgres):
    url = postgres_url(new_database()) if on_postgres else sqlite_url(tmp_path / "old.db")
    earlier = (sa.Column(each.name, each.type) for each in haikus.c if each.name != "indexed_at")
    with closing(Store(url, tmp_path)) as store:
        with store.write() as tx:
            config = Config(attributes={"connection": tx})
            config.set_main_option("script_location", MIGRATIONS)
            upgrade(config, "0016")
            sa.Table(haikus.name, sa.MetaData(), *earlier).create(tx)

        migrate(store, tmp_path)

        with store.read() as tx:
            assert tx.execute(haikus.select()).all() == []


def test_a_home_with_an_odd_name_opens_while_it_is_in_use(tmp_path):
    (folder := tmp_path / "夜 #1?%41").mkdir()

    with closing(open_store(folder, None)), closing(open_store.__wrapped__(folder, None)) as second:
        assert second.name == str(folder / "backline.db")


@pytest.mark.parametrize(
    ("revision", "said"), [("9000", "schema 8999 or later"), ("3f2a9c", "no release of Backline")]
)
def test_a_database_that_cannot_be_read_is_refused_and_left_alone(home, backline, revision, said):
    def contents():
        home.store.close()
        if (file := home.path / "backline.db").exists():
            return hashlib.sha256(file.read_bytes()).digest()
        with home.store.read() as tx:
            names = sa.inspect(tx).get_table_names()
            return {name: tx.exec_driver_sql(f"SELECT * FROM {name}").all() for name in names}

    with home.store.write() as tx:
        tx.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '{revision}'"))
        tx.execute(sa.text("UPDATE oldest_reader SET revision = '8999'"))
    before = contents()
    open_store.cache_clear()

    for command in (("song", backline.write(["We sing"])), ("up", "--port", 0)):
        refused = backline(*command)
        assert refused.code == 2 and said in refused.err and "not-for-logs" not in refused.err

    assert contents() == before and not home.dagster.exists()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_another_programs_file_is_left_alone_with_its_journal(backline, tmp_path, journal):
    (home := tmp_path / "home").mkdir()
    with closing(sqlite3.connect(tmp_path / "backline.db", isolation_level=None)) as theirs:
        theirs.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE recipes (name)")
        for path in tmp_path.glob("backline.db*"):  # As a kill would leave them.
            shutil.copy(path, home)
    before = {p: p.read_bytes() for p in home.iterdir() if not p.name.endswith("-shm")}

    refused = backline("list")

    assert refused.code == 2 and "another program's" in refused.err
    assert {path: path.read_bytes() for path in before} == before


def test_a_table_in_the_way_is_named_and_nothing_is_added(backline, new_database, monkeypatch):
    ask(url := new_database(), "CREATE TABLE leases (tenant text)")
    monkeypatch.setenv("BACKLINE_DATABASE_URL", f"{url}?password=not-for-logs")

    refused = backline("list")

    assert refused.code == 2 and '"leases" already exists' in refused.err
    assert "not-for-logs" not in refused.err
    assert ask(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("leases",)]
