"""Process groups and locks on Linux and macOS. `windows.py` is its counterpart."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

# Waits for its standard input to close, which happens however this process ends.
_GUARD = 'read _; kill -TERM -"$1" 2>/dev/null && sleep "$2" && kill -KILL -"$1" 2>/dev/null'


class ProcessGroup:
    """A command and all that it starts, with a guard process that ends them if this one dies."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], grace_seconds: int, **options: Any
    ) -> None:
        self.process = subprocess.Popen(command, env=env, start_new_session=True, **options)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", str(self.process.pid), str(grace_seconds)],
            env={"PATH": os.defpath},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def ask_to_stop(self) -> None:
        self._signal(signal.SIGTERM)

    def is_stopping(self) -> bool:
        """Whether a process that was asked to stop still runs."""
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                ours = os.getpgid(pid) == self.process.pid
                if ours and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.wait()
        self._guard.kill()
        self._guard.communicate()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


def lock_descriptor(descriptor: int, *, wait: bool) -> None:
    """Lock an open file or folder. Unlike with `filelock`, children can inherit the lock.

    Without `wait`, raise `BlockingIOError` if another process has it.
    """
    import fcntl  # Here, because Windows imports the modules that call this.

    fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
