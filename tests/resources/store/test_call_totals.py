"""A period's totals are those of the ledger, whoever wrote it, and cost the same at any size."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from resources import clock
from resources.limits import budgets, ledger, periods
from resources.limits.budgets import Per
from resources.limits.ledger import Quote, calls
from resources.limits.tables import model_calls
from resources.llm.messages import Usage
from resources.store import backups, schema
from resources.store.database import Store, open_store, postgres_url, sqlite_url
from resources.store.tables import leases
from tests.support.query_cost import steps

# Santiago's clocks skipped the midnight of September 6.
NOW = datetime(2026, 9, 6, 18, 20, tzinfo=UTC)
ZONES = ("UTC", "Asia/Kathmandu", "America/Santiago", "Pacific/Kiritimati", "ODD-3:07")


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    def use(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    monkeypatch.setattr(clock, "_source", lambda: NOW)
    yield use
    monkeypatch.undo()
    time.tzset()


def a_call(choose, **given):
    on_a_quarter = NOW.replace(minute=0) - timedelta(minutes=15 * choose.randrange(-8, 900))
    return {
        "item_id": "song-1",
        "run_id": choose.choice(["live", "dead"]),
        "subject": "line",
        "model": choose.choice("ab"),
        "at": on_a_quarter + timedelta(microseconds=choose.choice([0, -1, 1, 400_000_000])),
        "outcome": choose.choice([None, "answered", "answered", "timeout"]),
        "prompt_tokens": choose.randrange(10**10),
        "completion_tokens": choose.randrange(500),
        "usd": choose.choice([None, choose.randrange(10**5) / 10**8]),
        "estimated": choose.random() < 0.02,
        "reserved_tokens": 1000,
        "reserved_usd": 0.5,
    } | given


def write_at_random(store, seed, transactions=12):
    """Write in plain SQL, as an older release does."""
    choose, mine = random.Random(seed), []
    for _ in range(transactions):
        with store.write() as tx:
            made = [a_call(choose) for _ in range(10)]
            mine += tx.scalars(model_calls.insert().returning(calls.id), made)
            for call_id in choose.sample(mine, 3):
                tx.execute(model_calls.update().filter_by(id=call_id), a_call(choose))
            ledger.withdraw(tx, mine.pop(choose.randrange(len(mine))))


def assert_totals_are_the_ledgers(store, zone):
    with store.read() as tx:
        assert ledger.spend(tx, sa.true()).calls > 50
        for name in ZONES:
            zone(name)
            today = NOW.astimezone().date()
            for day in (today - timedelta(back) for back in range(4)):
                start, end = periods.midnight(day), periods.midnight(day + timedelta(1))
                within = (calls.at >= start) & (calls.at < end)
                assert periods.spend_on(tx, day) == ledger.spend(tx, within)
            starts = (periods.midnight(day) for day in (today, today.replace(day=1)))
            used = [ledger.spend(tx, calls.at >= start) for start in starts]
            assert [each.used for each in budgets.current(tx)[1:]] == used


def test_totals_follow_parallel_writers_in_any_time_zone(home, zone):
    lease = {"run_id": "live", "item_id": "song-1", "claimed_at": NOW}
    with home.store.write() as tx:
        tx.execute(leases.insert(), lease | {"expires_at": NOW + timedelta(1)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_at_random, [home.store] * 4, range(4)))

    assert_totals_are_the_ledgers(home.store, zone)
    choose = random.Random(0)
    with home.store.read() as tx:
        for length in (1, 300, 1000, 90_000, 400_000) * 4:
            start = NOW - timedelta(seconds=choose.uniform(0, 500_000))
            end = start + timedelta(seconds=length)
            within = (calls.at >= start) & (calls.at < end)
            assert ledger.total(tx, periods.figures(start, end)) == ledger.spend(tx, within)


@pytest.mark.parametrize("on_postgres", [False, True])
def test_an_upgrade_counts_the_calls_that_are_there(tmp_path, new_database, zone, on_postgres):
    from alembic import command
    from alembic.config import Config

    url = postgres_url(new_database()) if on_postgres else sqlite_url(tmp_path / "old.db")
    with closing(Store(url, tmp_path)) as store:
        with store.write() as tx:
            config = Config(attributes={"connection": tx})
            config.set_main_option("script_location", schema.MIGRATIONS)
            command.upgrade(config, "0014")
        write_at_random(store, 1)

        schema.migrate(store, tmp_path)

        write_at_random(store, 2, transactions=2)
        assert_totals_are_the_ledgers(store, zone)


@pytest.mark.parametrize("home", ["sqlite"], indirect=True)
def test_totals_hold_after_a_move_and_a_restore(home, tmp_path, new_database, zone):
    write_at_random(home.store, 1)
    moved, _counts = backups.move(home.path, url := new_database())
    file, dump = (backups.back_up(home.path, each, None) for each in (None, url))
    restored = backups.restore(tmp_path / "a", None, file)

    for store in (moved, restored, backups.restore(tmp_path / "b", new_database(), dump)):
        with closing(store):
            write_at_random(store, 2, transactions=2)
            assert_totals_are_the_ledgers(store, zone)
    open_store.cache_clear()


@pytest.mark.parametrize("home", ["sqlite"], indirect=True)
def test_a_budget_check_reads_no_more_after_more_calls(home):
    for per in (Per.DAY, Per.MONTH):
        budgets.change(home, per, tokens=budgets.MOST_TOKENS)
    choose, quote, costs = random.Random(0), Quote("a", None, Usage(1, 1), 1), []
    settled = [a_call(choose, outcome="answered") for _ in range(300)]

    for copies in (1, 10):
        with home.store.write() as tx:
            tx.execute(model_calls.insert(), settled * copies)
        with steps() as cost, home.store.write() as tx:
            assert budgets.fit(tx, "song-1", quote, 1) == quote
            budgets.current(tx)
            periods.spend_on(tx, NOW.date())
        costs.append(cost.steps)

    assert costs[1] <= costs[0] * 1.1
