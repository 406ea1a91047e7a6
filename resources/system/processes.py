"""Identify a process so that another one can later check whether it still runs."""

import os
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from resources.frozen import Frozen

if sys.platform == "win32":
    from resources.system import windows


class ProcessId(Frozen):
    host: str
    pid: int
    started: float

    @staticmethod
    def mine() -> "ProcessId":
        return _this_process(os.getpid())

    def is_running(self) -> bool | None:
        """Whether the process is alive, or None if it is on another machine."""
        if self.host != _host():
            return None
        if self.pid == os.getpid():
            return self == _this_process(self.pid)
        try:
            process = psutil.Process(self.pid)
            same = abs(_started(process) - self.started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True

    def is_stopped(self) -> bool:
        """Whether the process is suspended, by SIGSTOP or Ctrl-Z."""
        with suppress(psutil.Error):
            stopped = psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
            return stopped and bool(self.is_running())
        return False

    def terminate(self) -> None:
        with suppress(psutil.NoSuchProcess):
            if self.is_running():
                psutil.Process(self.pid).terminate()

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            if self.is_running():
                psutil.Process(self.pid).kill()


def is_being_written(path: Path) -> bool:
    """Whether a process that we can see has the file open for writing. macOS does not tell."""
    if sys.platform == "win32":
        return windows.is_being_written(path)
    wanted = str(path.resolve())
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                if file.path == wanted and getattr(file, "mode", "r") != "r":
                    return True
    return False


@cache
def _this_process(pid: int) -> ProcessId:
    return ProcessId(host=_host(), pid=pid, started=_started(psutil.Process(pid)))


def _started(process: psutil.Process) -> float:
    """Return the start time, which detects a reused pid.

    On Linux it counts from boot, so that a clock change does not affect it.
    """
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)


@cache
def _host() -> str:
    """Return the host name and PID namespace, since containers can share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}".strip()
