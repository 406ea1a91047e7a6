"""The idle stack's memory and CPU, and its sensor ticks, over a home with 10,000 finished songs.

One real song of 30 lines is analysed, and its rows are copied. Exits 1 when a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import psutil
import sqlalchemy as sa

from backline.registry import kinds, open_instance
from benchmarks.songs import Case, write_songs
from pipelines.core import search
from resources import clock
from resources.home import Home, open_home
from resources.runtime.instance import Cursor
from resources.store.tables import events, metadata
from tests.support.fakes.model_server import KEY, ModelServer

ITEMS = 10_000
SETTLE_SECONDS, WATCH_SECONDS = 20, 60
MOST_MEGABYTES, MOST_CPU, LONGEST_TICK_SECONDS = 700, 0.10, 1.0
# What tells one copy's rows from another's. Big values are left out: no sensor reads them.
_COPIED = {
    "analysis_jobs": ("id",),
    "analysis_tasks": ("id", "job_id"),
    "events": ("item_id", "subject"),
    "leases": ("run_id", "item_id"),
    "model_calls": ("item_id", "run_id"),
    "log_files": ("run_id", "name"),
}
_LEFT_OUT = ("plan", "result")


def multiply(home: Home, items: int = ITEMS) -> None:
    first = sa.select(sa.literal(1).label("n")).cte(recursive=True)
    copies = first.union_all(sa.select(first.c.n + 1).where(first.c.n < items - 1))
    with home.store.write() as tx:
        for name, renamed in _COPIED.items():
            table = metadata.tables[name]
            columns = [
                c
                for c in table.c
                if c is not table.autoincrement_column and c.name not in _LEFT_OUT
            ]
            values = [sa.cast(copies.c.n, sa.Text) + c if c.name in renamed else c for c in columns]
            every = sa.select(*values).select_from(table.join(copies, sa.true()))
            tx.execute(table.insert().from_select(columns, every))


def mark_as_reported(home: Home) -> None:
    """Give each song its partition and search text, so that `up` has no catching up to do."""
    songs = metadata.tables["analysis_jobs"]
    with home.store.write() as tx:
        tx.execute(songs.update(), {"updated_at": clock.now() - timedelta(hours=1)})
    search.refresh(home, kinds())
    with home.store.read() as tx, open_instance(home) as instance:
        ids = tx.scalars(sa.select(songs.c.id)).all()
        instance.add_dynamic_partitions("songs", ids)
        Cursor(instance, "backline/moves").set(tx.scalar(sa.select(sa.func.max(events.c.id))))


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def watch(stack: psutil.Process) -> tuple[float, float]:
    """Resident megabytes of all processes together, at their highest, and their share of a core."""
    processes = [stack, *stack.children(recursive=True)]
    before, started, megabytes = cpu_seconds(processes), time.monotonic(), 0.0
    while time.monotonic() - started < WATCH_SECONDS:
        megabytes = max(megabytes, sum(each.memory_info().rss for each in processes) / 2**20)
        time.sleep(1)
    return megabytes, (cpu_seconds(processes) - before) / (time.monotonic() - started)


def longest_ticks(home: Home) -> dict[str, float]:
    """As the daemon recorded them, from the start of a tick to its end."""
    longest = {}
    with open_instance(home) as instance:
        for state in instance.all_instigator_state():
            ticks = instance.get_ticks(state.instigator_origin_id, state.selector_id)
            assert not any(tick.is_failure for tick in ticks), state.instigator_name
            with suppress(ValueError):  # A schedule has not ticked yet.
                seconds = (t.end_timestamp - t.timestamp for t in ticks if t.end_timestamp)
                longest[state.instigator_name] = max(seconds)
    return longest


def main() -> None:
    backline = str(Path(sys.executable).with_name("backline"))
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as server:
        for name in [name for name in os.environ if name.startswith("BACKLINE_")]:
            del os.environ[name]
        os.environ.update(
            BACKLINE_HOME=f"{scratch}/home", OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY
        )
        write_songs(Path(scratch, "songs"), Case(1, 30, 0, 0))
        subprocess.run([backline, "song", f"{scratch}/songs"], check=True, capture_output=True)
        from backline import definitions  # noqa: F401 (it declares every table)

        multiply(home := open_home())
        mark_as_reported(home)
        with subprocess.Popen([backline, "up", "--port", "0"], stdout=subprocess.PIPE) as stack:
            try:
                assert stack.stdout and any(b"is up" in line for line in stack.stdout)
                time.sleep(SETTLE_SECONDS)
                megabytes, cpu = watch(psutil.Process(stack.pid))
            finally:
                stack.terminate()
        ticks = longest_ticks(home)
    print(f"idle: {megabytes:.0f} MB, {cpu:.1%} of a core")
    print("longest tick:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in ticks.items()))
    sys.exit(
        megabytes > MOST_MEGABYTES or cpu > MOST_CPU or max(ticks.values()) > LONGEST_TICK_SECONDS
    )


if __name__ == "__main__":
    main()
