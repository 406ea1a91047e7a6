"""A supervisor with a small real service under it, and a steady client at its port."""

import http.client
import json
import os
import re
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from tests.support.driver import eventually
from tests.support.repositories import commit, make_repository

SERVICE = Path(__file__).with_name("fakes") / "small_service.py"
PYTHON = f"{sys.executable} -I -S service.py"


class Site:
    def __init__(self, backline, folder):
        self._backline = backline
        self.folder = folder
        self.repo = make_repository(
            folder / "repo", {"service.py": SERVICE.read_text(), "release": "v1"}
        )
        self.flags = folder / "flags"
        self.flags.mkdir()
        self.config = folder / "deploy.toml"
        self.port = 0
        self.configure()

    def configure(self, more="", **changes):
        commands = {
            name: f"SERVICE_FLAGS={self.flags} exec {PYTHON} {name}"
            for name in ("install", "start", "canary")
        }
        self.settings = {
            **commands,
            "repo": "repo",
            "health": "/health",
            "port": 0,
            "database": "notes.db",
            "window_seconds": 0.5,
            "sample_seconds": 0.1,
            **changes,
        }
        lines = (f"{name} = {json.dumps(value)}\n" for name, value in self.settings.items())
        self.config.write_text("".join(lines) + more)

    def supervise(self, *, with_faults="", wait=True):
        """`with_faults` is Python that runs in the supervisor's process before it begins."""
        (faults := self.folder / "faults").mkdir(exist_ok=True)
        (faults / "sitecustomize.py").write_text(with_faults)
        with patch.dict(os.environ, {"PYTHONPATH": str(faults)} if with_faults else {}):
            self.supervisor = process = self._backline.start("supervise", self.config)
        if wait:
            eventually(lambda: "Supervising" in process.printed or process.poll() is not None, 200)
            assert process.poll() is None, process.printed
            self.port = int(re.search(r"http://127.0.0.1:(\d+)", process.printed)[1])
        return process

    def release(self, text):
        return commit(self.repo, {"release": text}, f"Release {text}")

    def flag(self, name, on=True):
        (self.flags / name).touch() if on else (self.flags / name).unlink()

    def deploy(self, text):
        self.release(text)
        return self._backline.json("deploy", "main")

    def begin(self, text, until):
        """Stage a release, and give its id once it is in that state."""
        self.release(text)
        return self.reach(self._backline.json("deploy", "main", "--detach").item["id"], until)["id"]

    def reach(self, deployment_id, *states, seconds=90):
        def item_if_there():
            item = self._backline.show(deployment_id)
            return item if item["state"] in states else None

        return eventually(item_if_there, seconds)

    def get(self, path="/"):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else response.status

    def notes(self):
        with closing(sqlite3.connect(self.folder / "notes.db")) as database:
            return database.execute("SELECT * FROM notes").fetchall()

    def running(self):
        """Each running copy of the service, with the name of its folder."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_one = process.cmdline()[-2:] == ["service.py", "start"]
                if is_one and (folder := Path(process.cwd())).is_relative_to(self.folder):
                    yield process, folder.name

    def processes(self):
        return [name for _, name in self.running()]

    def checkouts(self):
        return sorted(path.name for path in (self.folder / "home" / "releases").glob("*/"))


class SteadyClient(threading.Thread):
    """`answers` holds the time and the text of each, or its status or error if it failed."""

    def __init__(self, site, path="/", pause=0.01):
        super().__init__()
        self._pause = pause
        self._site, self._path, self._over = site, path, threading.Event()
        self.answers = []

    def run(self):
        while not self._over.wait(self._pause):
            try:
                answer = self._site.get(self._path)
            except (OSError, http.client.HTTPException) as error:
                answer = error
            self.answers.append((time.monotonic(), answer))

    def __enter__(self):
        self.start()
        eventually(lambda: self.answers)
        return self

    def __exit__(self, *_):
        self._over.set()
        self.join()

    @property
    def failures(self):
        return [answer for _, answer in self.answers if not isinstance(answer, str)]
