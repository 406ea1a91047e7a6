"""Releases on disk, and the commands that run in them."""

import logging
import os
import re
import shutil
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from logging.handlers import RotatingFileHandler
from pathlib import Path
from urllib.parse import unquote

from pipelines.deploys.config import Config
from pipelines.deploys.records import Release
from resources.digest import digest
from resources.errors import BacklineError
from resources.git import Repository
from resources.home import Home
from resources.store import copies
from resources.store.damage import SQLITE_FILE
from resources.system.disk import MEGABYTE
from resources.system.managed_process import ManagedProcess, environment_without_secrets
from resources.system.posix import lock_descriptor
from resources.text import storable

FOLDER = "releases"
POLL_SECONDS = 0.05
_STOP_SECONDS = 15
_LINES_KEPT = 30
_MIN_SECRET_LENGTH = 8
_PASSWORD_IN_URL = re.compile(r"(?<=://)[^/:]*:(.*)@|[?&]password=([^&]*)")

# Called while waiting. It raises if the wait should end.
CancelCheck = Callable[[], None]
Log = Callable[[str], None]


@dataclass(frozen=True)
class Command:
    """A shell command in a release's checkout, with the secrets to hide in its log."""

    line: str
    folder: Path
    log: Path
    env: Mapping[str, str] = field(repr=False)
    secrets: Collection[str] = field(repr=False)


def open_log(path: Path) -> logging.Handler:
    return RotatingFileHandler(path, maxBytes=2 * MEGABYTE, backupCount=1, encoding="utf-8")


def open_in_use(path: Path) -> int:
    """Open the file that commands get as their standard input, so that they share its lock."""
    return os.open(path, os.O_RDONLY | os.O_CREAT)


def wait_for_orphans(in_use: int, check_canceled: CancelCheck) -> None:
    """Lock the file, once the commands of a killed process have exited by themselves."""
    deadline = time.monotonic() + _STOP_SECONDS + 2
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return lock_descriptor(in_use, wait=False)
        check_canceled()
        time.sleep(POLL_SECONDS)
    return None


class ReleaseProcess:
    """A command that runs. What it prints goes to the release's log."""

    def __init__(self, command: Command, log: logging.Handler, in_use: int) -> None:
        self._child = ManagedProcess(
            ["/bin/sh", "-c", command.line],
            env=command.env,
            cwd=command.folder,
            stdin=in_use,
            stdout=subprocess.PIPE,
            grace_seconds=_STOP_SECONDS,
        )
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._reader = threading.Thread(target=self._read, args=(log, command.secrets), daemon=True)
        self._reader.start()

    @property
    def exit_code(self) -> int | None:
        return self._child.process.poll()

    @property
    def output(self) -> str:
        if self.exit_code is not None:
            self._reader.join(1)
        return "\n".join(self._lines.copy())[-4000:]

    def wait(self, seconds: float, check_canceled: CancelCheck) -> str | None:
        """Wait for the command to end. Return how it failed, or None if it succeeded."""
        deadline = time.monotonic() + seconds
        try:
            while (code := self.exit_code) is None:
                if time.monotonic() > deadline:
                    return f"did not end in {seconds:g} s"
                check_canceled()
                time.sleep(POLL_SECONDS)
        finally:
            self.stop()
        return f"exited with {code}" if code else None

    def stop(self, *, immediately: bool = False) -> None:
        self._child.stop(grace_seconds=1 if immediately else None)

    def _read(self, log: logging.Handler, secrets: Collection[str]) -> None:
        pipe = self._child.process.stdout
        assert pipe is not None
        with pipe:
            while line := pipe.readline(10_000):
                text = storable(line.decode(errors="replace")).rstrip()
                for secret in secrets:
                    text = text.replace(secret, "[secret]")
                self._lines.append(text)
                log.handle(logging.makeLogRecord({"msg": text}))


class Releases:
    def __init__(self, home: Home, config: Config) -> None:
        self._home = home
        self._config = config
        self.folder = home.path / FOLDER
        self._trial = self.folder / "trial"
        self._logs: dict[str, logging.Handler] = {}
        self.folder.mkdir(exist_ok=True)
        self._in_use = open_in_use(self.folder / "in-use")

    @property
    def repo(self) -> Repository:
        return Repository.open(self._config.repo)

    def close(self) -> None:
        os.close(self._in_use)
        for log in self._logs.values():
            log.close()

    def wait_for_orphans(self, check_canceled: CancelCheck) -> None:
        wait_for_orphans(self._in_use, check_canceled)

    def log_path(self, release: Release) -> Path:
        return self.folder / f"{release.name}.log"

    def check_out(self, release: Release) -> None:
        self._installed_marker(release).unlink(missing_ok=True)
        self.repo.checkout(self._checkout(release), release.commit)

    def ensure_installed(
        self, release: Release, check_canceled: CancelCheck, *, force: bool = False
    ) -> None:
        """Check out and install the release, unless that is already done."""
        is_installed = self._installed_marker(release).exists() and self._checkout(release).is_dir()
        if force or not is_installed:
            self.check_out(release)
            if failure := self.install(release, check_canceled):
                raise BacklineError("\n".join(failure).strip())

    def install(self, release: Release, check_canceled: CancelCheck) -> tuple[str, str] | None:
        """Run the install command. Return a message and its output if it failed."""
        if command := self._config.install:
            running = self.run(release, command, self.trial_environment(0))
            if failure := running.wait(self._config.install_seconds, check_canceled):
                return f"The install command {failure}.", running.output
        self._installed_marker(release).touch()
        return None

    def run(self, release: Release, line: str, env: Mapping[str, str]) -> ReleaseProcess:
        if release.name not in self._logs:
            self._logs[release.name] = open_log(self.log_path(release))
        command = self.command(release, line, env)
        return ReleaseProcess(command, self._logs[release.name], self._in_use)

    def command(self, release: Release, line: str, env: Mapping[str, str]) -> Command:
        folder, log = self._checkout(release), self.log_path(release)
        return Command(line, folder, log, env, self._secrets(env))

    def live_environment(self, port: int) -> dict[str, str]:
        """Return the live environment: all secrets for Backline, the named ones for others."""
        named = {name: os.environ[name] for name in self._config.secrets if name in os.environ}
        inherited = dict(os.environ) if self._config.itself else environment_without_secrets()
        own = {"BACKLINE_HOME": str(self._home.path), "PORT": str(port), "DEPLOY_ROLE": "live"}
        return inherited | named | own | ({"DATABASE": self._database} if self._database else {})

    def trial_environment(self, port: int, database: str | None = None) -> dict[str, str]:
        """Return a candidate's environment, with no secrets and a temporary home."""
        self._trial.mkdir(exist_ok=True)
        env = environment_without_secrets()
        for name in (*self._config.secrets, "DATABASE", "DAGSTER_HOME"):
            env.pop(name, None)
        env |= {"BACKLINE_HOME": str(self._trial), "BACKLINE_CANDIDATE": "1"}
        env |= {"PORT": str(port), "DEPLOY_ROLE": "candidate"}
        if database and self._config.itself and "://" in database:
            env["BACKLINE_DATABASE_URL"] = database
        return env | ({"DATABASE": database} if database else {})

    def copy_database(self) -> str | None:
        self.end_trial()
        self._trial.mkdir()
        return copies.copy_database(*self._copy) if self._database else None

    def end_trial(self) -> None:
        if self._trial.exists():
            if self._database:
                copies.drop_copy(*self._copy)
            shutil.rmtree(self._trial)

    def keep_only(self, *releases: Release) -> None:
        """Delete all other checkouts. Keep their logs, which show why a release failed."""
        for folder in list(self.folder.glob("*/")):
            if folder != self._trial and folder.name not in (each.name for each in releases):
                (self.folder / f"{folder.name}.installed").unlink(missing_ok=True)
                self.repo.remove_checkout(folder)
                if log := self._logs.pop(folder.name, None):
                    log.close()

    def _secrets(self, env: Mapping[str, str]) -> list[str]:
        """Return the secrets to redact from logs and bugs, longest first."""
        harmless = environment_without_secrets().keys() - self._config.secrets
        found = [value for name, value in os.environ.items() if name not in harmless]
        if "://" in (url := env.get("DATABASE", "")):
            passwords = ["".join(groups) for groups in _PASSWORD_IN_URL.findall(url)]
            found += [url, *passwords, *map(unquote, passwords)]
        # Output is read line by line, so a key of several lines is hidden line by line.
        lines = {line for secret in found for line in secret.splitlines()}
        return sorted((s for s in lines if len(s) >= _MIN_SECRET_LENGTH), key=len, reverse=True)

    def _checkout(self, release: Release) -> Path:
        return self.folder / release.name

    def _installed_marker(self, release: Release) -> Path:
        return self.folder / f"{release.name}.installed"

    @property
    def _database(self) -> str | None:
        if not self._config.itself:
            return self._config.database.get_secret_value() if self._config.database else None
        url = self._home.settings.database_url
        return url.get_secret_value() if url else str(self._home.path / SQLITE_FILE)

    @property
    def _copy(self) -> tuple[str, Path, str]:
        source = self._database or ""
        file = self._trial / ("copy" if "://" in source else Path(source).name)
        return source, file, f"backline_trial_{digest(str(self._home.path))}"
