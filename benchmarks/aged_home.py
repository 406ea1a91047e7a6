"""A home of 100,000 items and a million calls, against a new one.

python -m benchmarks.aged_home FOLDER

The homes are made in FOLDER, and used again if they are there. Exits 1 when a ratio is over 2.
"""

import json
import os
import shutil
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from resources.home import Home, open_home
from tests.support import aging
from tests.support.console_server import serving
from tests.support.driver import Backline
from tests.support.fakes.model_server import KEY, ModelServer
from tests.support.fakes.webhook import Webhook

ITEMS, WORDS, ROUNDS, MOST_RATIO = 100_000, 200, 5, 2


def use(folder: Path) -> Home:
    os.environ["BACKLINE_HOME"] = str(folder)
    return open_home()


def build(folder: Path, model: ModelServer) -> dict[str, str]:
    if not (note := folder / "originals.json").exists():
        ids = aging.make_originals(Backline(folder), model, home := use(folder / "new"))
        home.store.close()
        shutil.copytree(folder / "new", folder / "aged")
        aging.age(use(folder / "aged"), ids, ITEMS, WORDS)
        note.write_text(json.dumps(ids), encoding="utf-8")
    return dict(json.loads(note.read_bytes()))


def main() -> None:
    (folder := Path(sys.argv[1]).absolute()).mkdir(exist_ok=True)
    places = folder / "new", folder / "aged"
    least: dict[str, list[float]] = defaultdict(lambda: [float("inf")] * len(places))
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer())
        os.environ |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": KEY, "BACKLINE_TO": "de"}
        ids = build(folder, model)
        os.environ["BACKLINE_WEBHOOK_URL"] = stack.enter_context(Webhook()).url
        consoles = [stack.enter_context(serving(use(place))) for place in places]
        for _ in range(ROUNDS):
            for column, (place, console) in enumerate(zip(places, consoles, strict=True)):
                aging.catch_up(home := use(place))
                for name, chore in aging.chores(Backline(folder), home, console, ids):
                    began = time.process_time()
                    chore()
                    least[name][column] = min(least[name][column], time.process_time() - began)
    for name, (new, aged) in least.items():
        print(f"{name:36}{1000 * new:7.1f} ms{1000 * aged:8.1f} ms{aged / new:7.2f}x")
    sys.exit(any(aged > MOST_RATIO * new for new, aged in least.values()))


if __name__ == "__main__":
    main()
