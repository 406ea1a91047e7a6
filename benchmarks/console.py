"""How long the console's pages take with 10,000 items, against 1,000.

python -m benchmarks.console
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import sqlalchemy as sa

from benchmarks.idle_stack import multiply
from pipelines.song_analysis.tables import analysis_jobs
from resources.home import open_home
from tests.support.console_server import serving
from tests.support.driver import Backline, verses
from tests.support.fakes.model_server import KEY, ModelServer

SIZES, REQUESTS = (1000, 10_000), 30
MOST_MS, MOST_RATIO = 200, 2
PAGES = ("/", "/?state=succeeded", "/?needs_person=1", "/?words=verse", "/items/{id}")


def fill(folder: Path, items: int) -> str:
    """Copies of one real song of 30 lines, each with its own time. One in a hundred has failed."""
    os.environ["BACKLINE_HOME"] = str(folder)
    backline = Backline(folder)
    song_id = str(backline.json("song", backline.write(verses(30), "verse.lrc")).item["id"])
    multiply(home := open_home(), items)
    with home.store.write() as tx:
        tx.execute(
            sa.text("UPDATE analysis_jobs SET created_at = datetime('now', -rowid || ' minutes')")
        )
        failed = {"state": "partial", "reason": "lines_failed"}
        tx.execute(analysis_jobs.update().where(sa.text("rowid % 100 = 50")), failed)
    return song_id


def main() -> None:
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer())
        os.environ |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": KEY, "BACKLINE_TO": "de"}
        clients = []
        for size in SIZES:
            song_id = fill(Path(stack.enter_context(tempfile.TemporaryDirectory())), size)
            clients.append(stack.enter_context(serving(open_home())))
        is_met = True
        for page in PAGES:
            times: list[list[float]] = [[] for _ in clients]
            for _ in range(REQUESTS):
                for client, its_times in zip(clients, times, strict=True):
                    began = time.perf_counter()
                    client.get(page.format(id=song_id)).raise_for_status()
                    its_times.append(1000 * (time.perf_counter() - began))
            few, many = map(statistics.median, times)
            print(f"{page:20}{few:6.0f} ms{many:6.0f} ms{many / few:6.2f}x")
            is_met &= many < MOST_MS and many / few <= MOST_RATIO
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
