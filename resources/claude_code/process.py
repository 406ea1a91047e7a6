"""Run Claude Code once, read its event stream, and interrupt it when a limit is reached."""

import json
import math
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from resources.claude_code.environment import environment
from resources.claude_code.shell import SandboxedShell
from resources.claude_code.transcript import Activity, Interruption, SessionLog, SessionUsage
from resources.errors import Refused
from resources.settings import Settings
from resources.system.managed_process import ManagedProcess

# Its other tools run commands or reach other sessions past the sandbox.
_TOOLS = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,Task,Skill"
_WEB_TOOLS = "WebFetch,WebSearch"

_POLL_SECONDS = 0.1
# Time to report its cost after an interrupt, or to save its session after the result.
GRACE_SECONDS = 5.0
_STDERR_BYTES = 4000
# One event may hold a whole file, or a picture.
MAX_LINE_BYTES = 16_000_000
MAX_OUTPUT_BYTES = 256_000_000


class CannotStart(Refused):
    """Claude Code is missing or cannot run. Nothing was paid for."""


@dataclass(frozen=True)
class Start:
    """The arguments for one run of Claude Code.

    A `model` of None uses its default. Without a `shell` it has no tools.
    """

    session: str
    resume: bool
    prompt: str
    schema: Mapping[str, Any]
    folder: Path
    shell: SandboxedShell | None
    confined: bool
    model: str | None
    max_turns: int
    max_usd: float | None
    max_tokens: int | None


def require_claude(settings: Settings) -> Path:
    """Return Claude Code's absolute path, so that a repository cannot substitute a program."""
    name = settings.claude_command
    if os.sep in name:
        name = str((settings.start_folder or Path.cwd()) / Path(name).expanduser())
    if found := shutil.which(name):
        return Path(found).absolute()
    raise CannotStart(
        f"Claude Code's command {settings.claude_command!r} was not found. Install Claude Code and "
        "log in, or set BACKLINE_CLAUDE_COMMAND to the program's path."
    )


def flags(start: Start) -> list[str]:
    """Return the flags. Values are joined with `=`, since one may start with a dash."""
    tools = _TOOLS if start.confined else f"{_TOOLS},{_WEB_TOOLS}"
    values = {
        "output-format": "stream-json",
        "resume" if start.resume else "session-id": start.session,
        "json-schema": json.dumps(start.schema),
        "permission-mode": "auto",
        "setting-sources": "user",  # Not the repository's, whose hooks would run unasked.
        "max-turns": start.max_turns,
        "model": start.model,
        "max-budget-usd": None if start.max_usd is None else round(start.max_usd, 6),
        "tools": tools if start.shell else "",
    }
    given = [f"--{name}={value}" for name, value in values.items() if value is not None]
    return ["-p", "--verbose", "--strict-mcp-config", *given]


def run(
    settings: Settings,
    start: Start,
    stopping: Callable[[], bool],
    used: Callable[[SessionUsage], None],
    acted: Callable[[Activity], None],
) -> SessionLog:
    """Run it to the end and leave no process behind.

    `used` receives each new token total, and `acted` each thing that it says or does.
    """
    argv = [str(require_claude(settings)), *flags(start)]
    transcript, reported = SessionLog(), SessionUsage()
    received = 0
    deadline, kill_at = time.monotonic() + settings.claude_seconds, math.inf
    # Files, since a full pipe would block one side or the other.
    with (
        tempfile.TemporaryFile() as prompt,
        tempfile.TemporaryFile() as stderr,
        ExitStack() as stack,
    ):
        prompt.write(start.prompt.encode(errors="replace"))
        prompt.seek(0)
        try:
            if start.shell:
                argv += ["--settings", json.dumps(stack.enter_context(start.shell.serving()))]
            child = ManagedProcess(
                argv,
                env=environment(),
                cwd=start.folder,
                stdin=prompt.fileno(),
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except OSError as error:
            raise CannotStart(f"Claude Code cannot be started: {error}.") from error
        with child.process, child:
            for size, lines in _read_lines(child.process):
                received += size
                if received + os.fstat(stderr.fileno()).st_size > MAX_OUTPUT_BYTES:
                    transcript.interruption = Interruption.OUTPUT
                    break
                for line in lines:
                    transcript.read(line)
                if transcript.streamed != reported:
                    used(reported := transcript.streamed)
                while transcript.activity:
                    acted(transcript.activity.pop(0))
                if kill_at == math.inf:
                    if transcript.result is None:
                        transcript.interruption = _interruption(
                            transcript, start, stopping, deadline
                        )
                    if transcript.interruption:
                        # Unlike SIGTERM, this ends the turn with a result, which has the cost.
                        child.process.send_signal(signal.SIGINT)
                    if transcript.interruption or transcript.result:
                        kill_at = time.monotonic() + GRACE_SECONDS
                elif time.monotonic() > kill_at:
                    break
        transcript.exit_code = child.process.returncode
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - _STDERR_BYTES, 0))
        transcript.stderr = stderr.read().decode(errors="replace")
    return transcript


def _interruption(
    transcript: SessionLog, start: Start, stopping: Callable[[], bool], deadline: float
) -> Interruption | None:
    if transcript.blocked:
        return Interruption.DENIALS
    if start.shell and not transcript.has_auto_mode:
        return Interruption.NO_AUTO_MODE
    if stopping() or (start.shell and start.shell.error):
        return Interruption.STOPPING
    if start.max_tokens is not None and transcript.streamed.tokens >= start.max_tokens:
        return Interruption.TOKENS
    return Interruption.TIME if time.monotonic() > deadline else None


def _read_lines(process: subprocess.Popen[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Yield the new output's size and whole lines, several times a second until it exits.

    Lines over the limit are left out.
    """
    assert process.stdout
    pending = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            # End of file is not enough: a command that it started may keep the pipe open.
            ended = process.poll() is not None
            ready = selector.select(0 if ended else _POLL_SECONDS)
            chunk = os.read(process.stdout.fileno(), 1 << 20) if ready else b""
            if ended and not chunk:
                break
            if ready and not chunk:
                time.sleep(_POLL_SECONDS / 10)
            first, *later = chunk.split(b"\n")
            if len(pending) <= MAX_LINE_BYTES:
                pending += first
            lines = []
            if later:
                lines, pending = [bytes(pending), *later[:-1]], bytearray(later[-1])
            yield len(chunk), [line for line in lines if len(line) <= MAX_LINE_BYTES]
    if 0 < len(pending) <= MAX_LINE_BYTES:
        yield 0, [bytes(pending)]
