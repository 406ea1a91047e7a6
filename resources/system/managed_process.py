"""Child processes that never outlive us, not even after `kill -9`."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import psutil

# Waits for its standard input to close, which happens however this process ends.
_GUARD = 'read _; kill -TERM -"$1" 2>/dev/null && sleep "$2" && kill -KILL -"$1" 2>/dev/null'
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
        self.process = subprocess.Popen(
            command,
            env=env,
            cwd=cwd,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", str(self.process.pid), str(grace_seconds)],
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self, seconds: float) -> None:
        """Wait up to `seconds` for the process to exit, without raising on a timeout."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)

    def stop(self, grace_seconds: int | None = None) -> None:
        """Ask the whole group to end, and kill what is left of it after the grace period."""
        with self._stopping:
            if self._guard.returncode is not None:
                return
            self.terminate()
            deadline = time.monotonic() + (grace_seconds or self._grace_seconds)
            while self._group_is_running() and time.monotonic() < deadline:
                time.sleep(0.05)
            self._signal(signal.SIGKILL)
            self.process.wait()
            self._guard.kill()
            self._guard.communicate()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def _group_is_running(self) -> bool:
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                ours = os.getpgid(pid) == self.process.pid
                if ours and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    return True
        return False
