"""Ages a SQLite home: real items of every kind are made once, and their rows are copied."""

import random
import re
import sqlite3
import uuid
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path

import dagster as dg
import sqlalchemy as sa

from backline import registry
from pipelines.core import search
from pipelines.core.dagster.dispatching import dispatch_now
from pipelines.core.views import PlainStatus
from pipelines.deploys.states import DEPLOYMENT
from resources import clock
from resources.limits import budgets
from resources.limits.ledger import Quote
from resources.llm.messages import Usage
from resources.runtime import asset_events
from resources.runtime.instance import Cursor
from resources.store.database import upsert
from resources.store.tables import events, metadata
from tests.contract.subjects import Bug, Stream
from tests.support.driver import verses
from tests.support.fakes.model_server import error

# Of each 100 items. A task and its bug are copied together.
_SHARES = {"song": 85, "failed": 1, "stream": 7, "task": 3, "deploy": 1}
_YEAR_MINUTES = 365 * 24 * 60
# Only an item's own pages read these.
_EMPTIED = {("analysis_tasks", "plan"), ("analysis_tasks", "result"), ("event_logs", "event")}
_ONLY = {"event_logs": "partition IS NOT NULL"}
_LINK_SONGS_TO_STREAMS = """
    INSERT INTO subtitled_songs (task_id, song_id, seen_at, is_complete, retry)
    SELECT streams.id, songs.id, songs.updated_at, true, false
    FROM stream_tasks AS streams CROSS JOIN analysis_jobs AS songs
    WHERE streams.rowid > 1 AND songs.rowid BETWEEN 5 * streams.rowid AND 5 * streams.rowid + 4
"""
# One song in so many has the word. Of 100,000 items, the first two lie on either side of the number
# of candidates that search takes from its index, where it is slowest.
_PLANTED = {"amber": 80, "cobalt": 90, "indigo": 20_000}
_PAGES = (
    *("/", "/budgets", "/deploys", "/provider", "/?needs_person=1", "/?kind=stream"),
    *("/?state=succeeded", "/?state=succeeded&words=bewildered"),
    *(f"/?words={each}" for each in ("verse", *_PLANTED, "bewildered", "theres", "雨天")),
    *(f"/?status={each}" for each in PlainStatus),
)


def make_originals(backline, model, home):
    """Finish one item of each sort, and return their ids by sort."""
    model.script = lambda request: error(400) if request.line == verses(1, "dusk")[0] else None
    ids = {
        sort: backline.json("song", backline.write(verses(11, of), f"{of}.lrc")).item["id"]
        for sort, of in (("song", "dawn"), ("failed", "dusk"))
    }
    # It is not copied. With it, a search for these words has something to show in a new home too.
    backline("song", backline.write([" ".join(_PLANTED)], "planted.lrc"))
    for sort, subject in (("stream", Stream), ("bug", Bug)):
        ids[sort] = subject(backline, model, home).submit()
        for _ in range(2):  # The second approves the stream's set list.
            backline("resume", ids[sort])
    model.behave()
    with home.store.read() as tx:
        tasks = metadata.tables["org_tasks"].c
        ids["task"], its_fix = tx.scalars(sa.select(tasks.id).order_by(tasks.created_at))
    backline("cancel", its_fix)
    ids["deploy"] = "deploy-ffffffffffff"
    row = DEPLOYMENT.new_row(ids["deploy"], state="canceled", reason="canceled", title="v1")
    previous = {"name": "a", "commit": "b"}
    with home.store.write() as tx:
        tx.execute(
            DEPLOYMENT.table.insert().values(ref="v1", commit_id="a", previous=previous), row
        )
    for per in budgets.Per:
        budgets.change(home, per, tokens=budgets.MOST_TOKENS)
    backline.tick("item_status")
    return ids


def age(home, ids, items, words=3):
    """Add copies, spread over the last year, with their history, calls, partitions and runs."""
    with registry.open_instance(home) as instance:
        runs = instance.get_runs()
    place = 0
    for sort, share in _SHARES.items():
        own = [ids[sort], *[ids["bug"]] * (sort == "task")]
        names = {each: f"printf('{each.partition('-')[0]}-%012x', n)" for each in own}
        for run in (run for run in runs if run.tags.get("backline/id") in own):
            names[run.run_id] = f"printf('%08x{run.run_id[8:]}', n)"
        numbers = [n for n in reversed(range(items)) if place <= n % 100 < place + share]
        place += share
        for file in (home.path / "backline.db", *home.dagster.glob("storage/*.db")):
            _copy_rows(file, names, numbers, _YEAR_MINUTES / items)
    with home.store.write() as tx:
        tx.exec_driver_sql(_LINK_SONGS_TO_STREAMS)
        _vary_lyrics(tx, words)
    catch_up(home)


def _vary_lyrics(tx, count):
    """Add so many random words of the manual to each copied song, so that no two are alike."""
    manual = sorted(Path(__file__).parents[2].glob("docs/guides/*.md"))
    words = [each for path in manual for each in re.findall("[a-z]+", path.read_text("utf-8"))]

    def line(row):
        planted = [word for word, one_in in _PLANTED.items() if row % one_in == 0]
        return " ".join([*random.Random(row).choices(words, k=count), *planted])

    tx.connection.create_function("line", 1, line)
    tx.exec_driver_sql(
        "UPDATE analysis_jobs SET lyrics = json_set(lyrics, '$.lines[0].text', line(rowid)) "
        "WHERE indexed_at IS NULL"
    )


def catch_up(home):
    """Put the sensors where a year of ticks would have, with the last move an hour ago."""
    with home.store.write() as tx:
        for kind in registry.kinds():
            earlier = clock.now() - timedelta(hours=1)
            lately = kind.table.update().where(kind.table.c.updated_at > earlier)
            tx.execute(lately, {"updated_at": earlier})
        last = tx.scalar(sa.select(sa.func.max(events.c.id)))
        upsert(tx, metadata.tables["bookmarks"], {"reader": "webhook", "event_id": last})
    search.refresh(home, registry.kinds())
    with registry.open_instance(home) as instance:
        Cursor(instance, "backline/moves").set(last)
        Cursor(instance, "backline/outputs").set(asset_events.newest_id(instance))
        Cursor(instance, "backline/subtitled").set(int(clock.now().timestamp()))


def _copy_rows(file, names, numbers, minutes_apart):
    """Copy each row that holds one of the names, once for each number, with the names replaced."""
    with closing(sqlite3.connect(file)) as db, db:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        db.execute("CREATE TEMP TABLE copies (n)")
        db.executemany("INSERT INTO copies VALUES (?)", zip(numbers))
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for table in (name for (name,) in tables if not name.startswith("search_")):
            columns = {
                name: kind
                for _, name, kind, *_ in db.execute(f"PRAGMA table_info({table})")
                if (name, kind) != ("id", "INTEGER")
            }
            # The originals are the first rows.
            first = f"SELECT * FROM {table} WHERE rowid < 2000 AND {_ONLY.get(table, 'true')}"
            rows = db.execute(first.replace("*", "rowid, " + _listed(columns), 1)).fetchall()
            if not (rows := [row for row in rows if any(name in str(row) for name in names)]):
                continue
            values = []
            for place, (column, kind) in enumerate(columns.items(), 1):
                value, held = f'"{column}"', str([row[place] for row in rows])
                if column == "indexed_at":
                    value = "NULL"
                elif (table, column) in _EMPTIED:
                    value = "'{}'"
                elif kind in ("DATETIME", "TIMESTAMP"):
                    back = f"(-60 - n * {minutes_apart}) || ' minutes'"
                    value = f"datetime({value}, {back}) || '.000000'"
                else:
                    for name in filter(held.__contains__, names):
                        value = f"replace({value}, '{name}', {names[name]})"
                values.append(value)
            db.execute("DROP TABLE IF EXISTS temp.originals")
            which = ", ".join(str(row[0]) for row in rows)
            db.execute(f"CREATE TEMP TABLE originals AS {first} AND rowid IN ({which})")
            db.execute(
                f"INSERT OR IGNORE INTO {table} ({_listed(columns)}) "
                f"SELECT {', '.join(values)} FROM copies CROSS JOIN originals"
            )


def _listed(columns):
    return ", ".join(f'"{name}"' for name in columns)


def chores(backline, home, console, ids):
    """Yield the name and the function of everything that must not slow down with age, in order."""
    from backline.definitions import defs

    def tick(sensor):
        with dg.build_sensor_context(instance_ref=reference, definitions=defs) as context:
            defs.resolve_sensor_def(sensor).evaluate_tick(context)

    def dispatch():
        with registry.open_instance(home) as instance:
            dispatch_now(home, instance, registry.kinds(), defs.resolve_job_def)
            (run,) = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED]))
            instance.delete_run(run.run_id)

    def check_budgets():
        with home.store.write() as tx:
            assert budgets.fit(tx, ids["song"], Quote("a model", None, Usage(1, 1), 1), 1)

    def song(*flags):
        path = backline.write(verses(1, uuid.uuid4().hex), "new.lrc")
        assert backline("song", path, *flags).code == 0

    with registry.open_instance(home) as instance:
        reference = instance.get_ref()
    pages = {f"page {page}": page for page in _PAGES}
    pages |= {f"page of a {sort}": f"/items/{each}" for sort, each in ids.items()}
    for name, page in pages.items():
        yield name, lambda page=page: console.get(page).raise_for_status()
    for sensor in defs.get_repository_def().sensor_defs:
        if sensor.sensor_type.name == "STANDARD":
            yield f"tick of {sensor.name}", partial(tick, sensor.name)
    yield "a check of all three budgets", check_budgets
    yield "song --detach", partial(song, "--detach")
    yield "queueing its run", dispatch
    yield "tick of dispatch, with a song", partial(tick, "dispatch")
    yield "running it", lambda: backline.run_what_is_due("dispatch")
    yield "song, to its end", song
    yield "tick of item_status, after songs", partial(tick, "item_status")
