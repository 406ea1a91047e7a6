"""A fresh home for each case, on a small disk and a database of its own."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

from tests.campaign import machine
from tests.campaign.database_server import DatabaseServer
from tests.campaign.stack import Member
from tests.support.fakes.shifted_clock import ShiftedClock
from tests.support.postgres import own_server

_SETTINGS = {
    "BACKLINE_TO": "en",
    "BACKLINE_RETRY_SECONDS": "0.01",
    "BACKLINE_CONCURRENCY": "3",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "no_proxy": "127.0.0.1,localhost",
}


@dataclass(frozen=True)
class World:
    folder: Path
    closing: ExitStack
    later: Callable
    postgres: DatabaseServer | None


class Worlds:
    """Each is a copy of one empty home, since migrating costs more than a case."""

    def __init__(self, folder, closing):
        self._folder, self._closing = folder, closing
        for name in list(os.environ):
            if name.startswith(("BACKLINE_", "OPENAI_", "DAGSTER_")):
                del os.environ[name]
        os.environ.update(_SETTINGS)

    @contextmanager
    def fresh(self, name, database):
        empty, folder = self._empty(database), self._folder / name
        with ExitStack() as ending:
            ending.enter_context(machine.small_disk(folder / "home"))
            shutil.copytree(empty / "home", folder / "home", dirs_exist_ok=True)
            copied = {"symlinks": True, "ignore": shutil.ignore_patterns("*.pipe")}
            ending.callback(shutil.copytree, folder / "home", folder / "home-after", **copied)
            ending.enter_context(self._settled_in(folder, database, template=empty.name))
            server = self._server if database == "postgresql" else None
            yield World(folder, ending, ShiftedClock(folder / "clock"), server)

    def _empty(self, database):
        folder = self._folder / f"empty_{database}"
        if not folder.exists():
            folder.mkdir()
            ShiftedClock(folder / "clock")
            with self._settled_in(folder, database, template="template0"):
                (process := Member(folder, "make_home")).process.join()
            assert process.process.exitcode == 0, (folder / "make_home.log").read_text()
        return folder

    def _settled_in(self, folder, database, template):
        variables = {"BACKLINE_HOME": str(folder / "home")}
        if database == "postgresql":
            variables["BACKLINE_DATABASE_URL"] = self._server.create(folder.name, template)
        return patch.dict(os.environ, variables)

    @cached_property
    def _server(self):
        return DatabaseServer(self._closing.enter_context(own_server()))
