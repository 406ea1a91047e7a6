"""How long search, the status filter and a delete take in a home of 100,000 songs.

python -m benchmarks.search [--postgres]
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from backline import registry
from pipelines.core import deletion, listing, search
from pipelines.core.kind import Item
from pipelines.core.listing import ItemFilter
from pipelines.song_analysis.kind import SONGS
from resources import clock
from resources.home import Home, open_home
from tests.support.postgres import postgres

ITEMS, LINES, PAGE, REQUESTS = 100_000, 30, 50, 5
MOST_MS = 1000
KANA = "あいうえおかきくけこさしすせそたちつてとなにのまみもらりるれカタナメロディ"
KANJI = "夢恋空海風花星月夜愛涙声君僕時間"
FILTERS = {
    "a word that no song has": ItemFilter(words="катюша"),
    "a word of one song": ItemFilter(words="title 77777"),
    "a word of every song": ItemFilter(words="TITLE"),
    "a word of one song in six": ItemFilter(words="夢恋"),
    "the start of an id": ItemFilter(words="song-0000000000ff"),
    **{f"status {each}": ItemFilter(status=each) for each in ("done", "needs_you", "queued")},
}


def fill(home: Home) -> None:
    """Store finished songs, half Japanese and half Latin, of random lines. 1% have failed."""
    choose, now = random.Random(0), clock.now()
    for start in range(0, ITEMS, 1000):
        rows = []
        for n in range(start, start + 1000):
            letters, length = (KANA + KANJI, 15) if n % 2 else ("abcdefghiklmnoprstuwy    ", 35)
            lines = [{"text": "".join(choose.choices(letters, k=length))} for _ in range(LINES)]
            rows.append(
                SONGS.machine.new_row(
                    f"song-{n:012x}",
                    **dict.fromkeys(("created_at", "updated_at"), now - timedelta(minutes=n)),
                    state="succeeded" if n % 100 else "partial",
                    title=f"Title {n}",
                    lyrics={"lines": lines},
                    target_language="en",
                    glossary={},
                    file_stem=f"{n}.en",
                )
            )
        with home.store.write() as tx:
            tx.execute(SONGS.table.insert(), rows)


def milliseconds(work: Callable[[], object], times: int = 1) -> float:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append(1000 * (time.perf_counter() - began))
    return statistics.median(taken)


def main() -> None:
    with ExitStack() as stack:
        os.environ["BACKLINE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        if "--postgres" in sys.argv:
            os.environ["BACKLINE_DATABASE_URL"] = stack.enter_context(postgres())
        home, kinds = open_home(), registry.kinds()
        fill(home)

        def page(wanted: ItemFilter) -> None:
            with home.store.read() as tx:
                listing.page(tx, kinds, wanted, PAGE)

        refresh = partial(search.refresh, home, kinds)
        print(f"{'copying every text':30}{milliseconds(refresh):8.0f} ms")
        if "--postgres" in sys.argv:  # As autovacuum does within a minute.
            with home.store.write() as tx:
                tx.execute(sa.text("ANALYZE"))
        print(f"{'finding nothing to copy':30}{milliseconds(refresh, REQUESTS):8.0f} ms")
        times = {
            name: milliseconds(partial(page, each), REQUESTS) for name, each in FILTERS.items()
        }
        items = (Item(SONGS, f"song-{n:012x}") for n in range(REQUESTS))
        times["a delete"] = milliseconds(lambda: deletion.delete(home, next(items)), REQUESTS)
        for name, taken in times.items():
            print(f"{name:30}{taken:8.0f} ms")
    sys.exit(max(times.values()) > MOST_MS)


if __name__ == "__main__":
    main()
