"""The bytes of Dagster's runs and events for each line, before and after `BACKLINE_RUN_DAYS=0`.

python -m benchmarks.pruning
"""

import os
import tempfile
from pathlib import Path

from backline import registry
from pipelines.upkeep import pruning
from resources.home import open_home
from resources.runtime import history
from resources.runtime.history_size import history_bytes
from tests.support.driver import Backline, verses
from tests.support.fakes.model_server import KEY, ModelServer

SONGS, LINES = 3, 30


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model:
        os.environ |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": KEY, "BACKLINE_TO": "de"}
        os.environ["BACKLINE_HOME"] = f"{folder}/home"
        backline, home = Backline(Path(folder)), open_home()
        with registry.open_instance(home) as instance:

            def size() -> int:
                history.give_space_back(instance, 0, 0)  # Empties the journal into the file.
                return history_bytes(home)

            empty = size()
            songs = [backline.write(verses(LINES, f"night {n}"), f"{n}.lrc") for n in range(SONGS)]
            assert backline("song", *songs).code == 0
            backline.tick("item_status")
            before = size()
            print(pruning.prune(home, instance, registry.kinds(), 0))
            for name, taken in (("before", before), ("after", size())):
                print(f"{name:8}{(taken - empty) / (SONGS * LINES):8,.0f} bytes a line")


if __name__ == "__main__":
    main()
