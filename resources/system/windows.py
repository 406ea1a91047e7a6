"""Process groups, stop requests and open files on Windows. No other system can import this."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import pywintypes
import win32api
import win32con
import win32event
import win32file
import win32job
import winerror

assert sys.platform == "win32"  # On other systems, mypy reads no further.

# Names the event that a process group gets in place of SIGTERM.
_STOP_EVENT = "STOP_EVENT_OF_PROCESS_GROUP"
_KILLED = 0xC000013A  # STATUS_CONTROL_C_EXIT
_KILL_SECONDS = 5


class ProcessGroup:
    """A command and all that it starts, in a job object that Windows ends if this process dies.

    It has a hidden console of its own, so that Ctrl-C reaches this process alone.
    """

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], _grace_seconds: int, **options: Any
    ) -> None:
        self._event_name = f"backline-stop-{uuid.uuid4().hex}"
        self._job = win32job.CreateJobObject(None, "")
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(self._job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._job, kind, limits)
        # Suspended until it is in the job, or what it starts first would stay outside.
        self.process = subprocess.Popen(
            command,
            env={**env, "PYTHONUTF8": "1", _STOP_EVENT: self._event_name},
            creationflags=win32con.CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
            **options,
        )
        try:
            access = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            with closing(win32api.OpenProcess(access, False, self.process.pid)) as handle:
                win32job.AssignProcessToJobObject(self._job, handle)
            psutil.Process(self.process.pid).resume()
        except BaseException:
            self.process.kill()
            raise

    def ask_to_stop(self) -> None:
        self.is_stopping()

    def is_stopping(self) -> bool:
        """Whether a process that takes stop requests still runs. The others need no time.

        Only those processes keep the event open, so it exists just as long as one of them does.
        """
        with suppress(pywintypes.error):
            event = win32event.OpenEvent(win32event.EVENT_MODIFY_STATE, False, self._event_name)
            with closing(event):
                win32event.SetEvent(event)
            return True
        return False

    def kill(self) -> None:
        """End every process, and wait until their files are closed."""
        win32job.TerminateJobObject(self._job, _KILLED - 2**32)  # It takes a signed number.
        self.process.wait()
        deadline = time.monotonic() + _KILL_SECONDS
        kind = win32job.JobObjectBasicAccountingInformation
        while win32job.QueryInformationJobObject(self._job, kind)["ActiveProcesses"]:
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
        self._job.close()


@cache
def accept_stop_requests() -> object:
    """Raise SIGTERM here when this process's group is stopped. The cache keeps the event open."""
    if (name := os.environ.get(_STOP_EVENT)) is None:
        return None
    event = win32event.CreateEvent(None, True, False, name)

    def forward() -> None:
        win32event.WaitForSingleObject(event, win32event.INFINITE)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=forward, name="stop-request", daemon=True).start()
    return event


@contextmanager
def catching_console_events(interrupted: threading.Event) -> Iterator[None]:
    """Set the flag on Ctrl-Break, and when the console's window is closed."""
    ended = threading.Event()

    def handle(event: int) -> bool:
        if event == win32con.CTRL_C_EVENT:
            return False  # Python makes SIGINT of it.
        interrupted.set()
        ended.wait()  # Windows ends a closing process when this returns, or after five seconds.
        return True

    win32api.SetConsoleCtrlHandler(handle, True)
    try:
        yield
    finally:
        ended.set()
        win32api.SetConsoleCtrlHandler(handle, False)


def is_being_written(path: Path) -> bool:
    """Ask to read the file with no writer beside us, which Windows refuses if there is one."""
    sharing = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_DELETE
    try:
        win32file.CreateFile(
            str(path), win32file.GENERIC_READ, sharing, None, win32file.OPEN_EXISTING, 0, None
        ).close()
    except pywintypes.error as error:
        return bool(error.winerror == winerror.ERROR_SHARING_VIOLATION)
    return False
