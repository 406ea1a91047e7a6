"""The run server: a process that has imported Backline once, and forks for each run.

It reads one request to a line from a named pipe in the home. A client learns only whether a server
is listening. If a request is lost, the sensors start the work as they would without the server.
"""

import gc
import os
import selectors
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from resources.home import Home

_PIPE = "runs.pipe"
_HEARTBEAT = "runs.heartbeat"
_BEAT_SECONDS, _SILENT_SECONDS = 5, 20
_DISPATCH = "dispatch"
_REAP_SECONDS = 0.2


def request_run(instance_folder: Path, run_id: str) -> bool:
    """Ask the server to execute a run. Return False if there is no server."""
    return _send(instance_folder, run_id)


def request_dispatch(home: Home) -> None:
    """Ask the server, if there is one, to queue runs for what has just become due."""
    _send(home.dagster, _DISPATCH)


def is_alive(instance_folder: Path) -> bool:
    """Whether the server's loop has run lately."""
    try:
        return time.time() - (instance_folder / _HEARTBEAT).stat().st_mtime <= _SILENT_SECONDS
    except OSError:
        return False


def idle(instance_folder: Path) -> NoReturn:
    """Serve nothing for ever, but show that this process is not frozen."""
    while True:
        _beat(instance_folder)
        time.sleep(_BEAT_SECONDS)


def open_pipe(instance_folder: Path) -> int | None:
    """Make the pipe and open it, or return None where the system has no such pipes."""
    path = instance_folder / _PIPE
    try:
        path.unlink(missing_ok=True)
        os.mkfifo(path, 0o600)
        (instance_folder / _HEARTBEAT).touch()
        # For writing too, or it would read as ended whenever no client has it open.
        return os.open(path, os.O_RDWR)
    except (OSError, AttributeError):
        return None


def serve(
    instance_folder: Path, pipe: int, execute: Callable[[str], None], dispatch: Callable[[], None]
) -> NoReturn:
    """Answer requests for ever. The caller must have no thread and no database connection."""
    gc.freeze()  # Or a child's collections would copy every page that it shares with this process.
    children: set[int] = set()
    dispatcher, is_wanted, unread = None, False, b""
    selector = selectors.PollSelector()
    selector.register(pipe, selectors.EVENT_READ)
    while True:
        _beat(instance_folder)
        if selector.select(_REAP_SECONDS if children else _BEAT_SECONDS):
            *lines, unread = (unread + os.read(pipe, 4096)).split(b"\n")
            for request in map(bytes.decode, lines):
                if request == _DISPATCH:
                    is_wanted = True
                else:
                    children.add(_fork(pipe, execute, request))
        children = {pid for pid in children if not os.waitpid(pid, os.WNOHANG)[0]}
        if is_wanted and dispatcher not in children:
            children.add(dispatcher := _fork(pipe, dispatch))
            is_wanted = False


def _beat(instance_folder: Path) -> None:
    with suppress(OSError):
        (instance_folder / _HEARTBEAT).touch()


def _fork(pipe: int, work: Callable[..., None], *arguments: str) -> int:
    if pid := os.fork():
        return pid
    code = 0
    try:
        os.close(pipe)  # Or clients would take a run that outlives the server for the server.
        work(*arguments)
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        sys.stderr.flush()
        os._exit(code)  # A normal exit would spend longer on freeing modules than the run took.


def _send(instance_folder: Path, request: str) -> bool:
    if not is_alive(instance_folder):
        return False
    try:
        # Without a reader this fails at once.
        pipe = os.open(instance_folder / _PIPE, os.O_WRONLY | os.O_NONBLOCK)
    except (OSError, AttributeError):
        return False
    try:
        return os.write(pipe, f"{request}\n".encode()) > 0
    except OSError:
        return False
    finally:
        os.close(pipe)
