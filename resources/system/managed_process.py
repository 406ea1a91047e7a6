"""Child processes that never outlive us, not even after `kill -9`."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import psutil

if sys.platform == "win32":
    from resources.system.windows import ProcessGroup
else:
    from resources.system.posix import ProcessGroup

# The exit statuses with which Windows ends a process, as after a crash.
_WINDOWS_ERRORS = range(0xC0000000, 0xC1000000)
_SECRET_WORDS = (
    "KEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "COOKIE",
    "DATABASE_URL",
    "BROKER_URL",
    "WEBHOOK",
)


def environment_without_secrets() -> dict[str, str]:
    """Return this process's environment without secrets, for children other than Backline."""
    return {
        name: value
        for name, value in os.environ.items()
        if not any(word in name.upper() for word in _SECRET_WORDS)
    }


def was_killed(status: int) -> bool:
    """Whether an exit status means that the process did not end by itself."""
    return status < 0 or status in _WINDOWS_ERRORS


class ManagedProcess:
    """A command in a process group of its own. Stopping it stops all that it started."""

    def __init__(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | None = None,
        stdin: int = subprocess.DEVNULL,
        stdout: int | IO[bytes] = subprocess.DEVNULL,
        stderr: int | IO[bytes] = subprocess.STDOUT,
        grace_seconds: int = 5,
    ) -> None:
        self._grace_seconds = grace_seconds
        self._stopping = threading.Lock()
        self._has_stopped = False
        self._group = ProcessGroup(
            command, env, grace_seconds, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr
        )
        self.process = self._group.process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self, seconds: float) -> None:
        """Wait up to `seconds` for the process to exit, without raising on a timeout."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)

    def is_suspended(self) -> bool:
        with suppress(psutil.Error):
            return bool(psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED)
        return False

    def has_processes(self) -> bool:
        """Whether anything in its group still runs. Not for Windows."""
        return self._group.is_stopping()

    def terminate(self) -> None:
        self._group.ask_to_stop()

    def stop(self, grace_seconds: int | None = None) -> None:
        """Ask the whole group to end, and kill what is left of it after the grace period."""
        with self._stopping:
            if self._has_stopped:
                return
            self.terminate()
            deadline = time.monotonic() + (grace_seconds or self._grace_seconds)
            while self._group.is_stopping() and time.monotonic() < deadline:
                time.sleep(0.05)
            self._group.kill()
            self._has_stopped = True
