"""Keeps `backline up` and its children on the last good `backline.toml` while it has a typo."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from backline.server.alerts import Alerts
from resources.errors import Refused
from resources.settings import LAST_GOOD_FILE, LAST_GOOD_VARIABLE, SETTINGS_FILE, load_settings
from resources.system.files import write_atomic


class GoodSettings:
    """A private copy of the file, which `load_settings` falls back on here and in the children."""

    def __init__(self, home: Path, alerts: Alerts) -> None:
        self._file, self._copy = home / SETTINGS_FILE, home / LAST_GOOD_FILE
        self._alerts = alerts
        self._copied: bytes | None = None
        self._last_problem = ""

    def __enter__(self) -> Self:
        self.check()
        os.environ[LAST_GOOD_VARIABLE] = str(self._copy)
        return self

    def __exit__(self, *_: object) -> None:
        del os.environ[LAST_GOOD_VARIABLE]
        self._copy.unlink(missing_ok=True)

    def check(self) -> None:
        content, problem = self._content(), ""
        try:
            if content is None or content != self._copied:
                load_settings({})
        except Refused as error:
            problem = f"{str(error).rstrip('.')}."
        if not problem:
            self._alerts.end(SETTINGS_FILE, f"{self._file} is good again, and is in use.")
            if content not in (None, self._copied) and content == self._content():
                with suppress(OSError):  # The next check tries again.
                    write_atomic(self._copy, content or b"", private=True)
                    self._copied = content
        elif problem == self._last_problem:  # Seen twice, so it is no half-written file.
            keeps = (
                f"`backline up` keeps its last good settings until {SETTINGS_FILE} is corrected."
            )
            self._alerts.begin(SETTINGS_FILE, "settings_wrong", f"{problem} {keeps}")
        self._last_problem = problem

    def _content(self) -> bytes | None:
        try:
            return self._file.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError:
            return None
