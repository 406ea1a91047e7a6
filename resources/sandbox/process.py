"""Run one command with a time limit, capture its output, and kill all its child processes."""

import os
import re
import select
import subprocess
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from resources.errors import WorkError
from resources.frozen import Frozen
from resources.llm.errors import CallAborted
from resources.system.managed_process import ManagedProcess

_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # Colours and cursor movement.
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles and links.
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)
POLL_SECONDS = 0.05
_MARK = "BACKLINE_COMMAND"
_STARTED = "[started]"
# The printed marker distinguishes a failed sandbox from a failed command. In bubblewrap this shell
# is process 1, so every other process dies with it.
_LAUNCHER = f'printf "{_STARTED}"; "$0" -c "$1"; exit $?'
_MAX_COMMAND_BYTES = 120_000  # Linux takes 128 kB in one argument.


class CommandResult(Frozen):
    """A finished command. `exit_code` is None if it timed out."""

    exit_code: int | None
    output: str
    seconds: float


class Output:
    """Keeps the first and the last `half` bytes of all that it is given."""

    def __init__(self, half: int = 500_000) -> None:
        self._half = half
        self._kept = bytearray()
        self._left_out = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._left_out += excess

    def text(self) -> str:
        if not self._left_out:
            return _plain(self._kept)
        head, tail = self._kept[: self._half], self._kept[self._half :]
        return f"{_plain(head)}\n[{self._left_out:,} bytes left out]\n{_plain(tail)}"


def _plain(raw: bytearray) -> str:
    text = raw.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return _ESCAPES.sub("", text)


def failure(cause: str) -> WorkError:
    return WorkError("sandbox_failed", f"The sandbox could not run the command: {cause}")


def supervise(
    wrapper: Sequence[str],
    command: str,
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    stopping: Callable[[], bool],
) -> CommandResult:
    """Run a shell command under `wrapper`. Nothing that it started is left afterwards."""
    script = command.encode(errors="replace")
    if b"\0" in script or len(script) > _MAX_COMMAND_BYTES:
        refusal = f"A command must be under {_MAX_COMMAND_BYTES:,} bytes and hold no NUL character."
        return CommandResult(exit_code=126, output=refusal, seconds=0)
    shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
    line = [*wrapper, "/bin/sh", "-c", _LAUNCHER, shell, script.decode()]
    mark, output, began = uuid.uuid4().hex, Output(), time.monotonic()
    child = ManagedProcess(
        line, env={**env, _MARK: mark}, cwd=folder, stdout=subprocess.PIPE, grace_seconds=0
    )
    assert child.process.stdout
    with child, child.process.stdout as pipe:
        try:
            while (code := child.process.poll()) is None and time.monotonic() < began + seconds:
                if stopping():
                    raise CallAborted
                if not _read(pipe.fileno(), output, POLL_SECONDS):
                    child.wait(0.005)
        finally:
            _kill_tree(child.process, None if wrapper else mark)
        _read(pipe.fileno(), output, 0)
    elapsed = time.monotonic() - began
    startup_output, started, text = output.text().partition(_STARTED)
    if code is not None and not started:
        raise failure(startup_output.strip() or f"it ended with status {code}.")
    if code is not None and code < 0 and wrapper:
        raise failure(f"signal {-code} ended it from outside.")
    return CommandResult(exit_code=code, output=text, seconds=elapsed)


def _read(pipe: int, output: Output, seconds: float) -> bool:
    """Read what the pipe holds. Return whether there was anything."""
    waiting = select.poll()
    waiting.register(pipe, select.POLLIN)
    chunk = os.read(pipe, 1 << 20) if waiting.poll(seconds * 1000) else b""
    output.add(chunk)
    return bool(chunk)


def _kill_tree(process: subprocess.Popen[bytes], mark: str | None) -> None:
    """Kill the process tree.

    Without a namespace, a detached child is found by the environment variable that it inherited.
    """
    tree = []
    if process.poll() is None:
        with suppress(psutil.Error):
            tree = psutil.Process(process.pid).children(recursive=True)
    if mark:
        tree += [each for each in psutil.process_iter() if _mark_of(each) == mark]
    for each in tree:
        with suppress(psutil.Error):
            each.kill()
    if tree:
        # Bubblewrap ends by itself once its namespace is empty.
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)


def _mark_of(process: psutil.Process) -> str | None:
    with suppress(psutil.Error, OSError):
        return process.environ().get(_MARK)
    return None
