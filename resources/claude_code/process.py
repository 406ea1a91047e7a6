"""Run Claude Code once, read its event stream, and interrupt it when a limit is reached."""

import math
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from resources.claude_code import command
from resources.claude_code.command import CannotStart, Start
from resources.claude_code.transcript import Interruption, SessionLog
from resources.claude_code.usage import SessionUsage
from resources.settings import Settings
from resources.system.managed_process import ManagedProcess

_POLL_SECONDS = 0.1
# Time to report its cost after an interrupt, or to save its session after the result.
GRACE_SECONDS = 5.0
_STDERR_BYTES = 4000


def run(
    settings: Settings,
    start: Start,
    stopping: Callable[[], bool],
    used: Callable[[SessionUsage], None],
) -> SessionLog:
    """Run it to the end and leave no process behind. `used` receives each new token total."""
    argv = [str(command.program(settings)), *command.flags(start)]
    transcript, reported = SessionLog(), SessionUsage()
    deadline, kill_at = time.monotonic() + settings.claude_seconds, math.inf
    # Files, since a full pipe would block one side or the other.
    with tempfile.TemporaryFile() as prompt, tempfile.TemporaryFile() as stderr:
        prompt.write(start.prompt.encode(errors="replace"))
        prompt.seek(0)
        try:
            child = ManagedProcess(
                argv,
                env=command.environment(),
                cwd=start.folder,
                stdin=prompt.fileno(),
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        except OSError as error:
            raise CannotStart(f"Claude Code cannot be started: {error}.") from error
        with child.process, child:
            for lines in _read_lines(child.process):
                for line in lines:
                    transcript.read(line)
                if transcript.streamed != reported:
                    used(reported := transcript.streamed)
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
    if start.tools and transcript.permission_mode not in (None, "auto"):
        return Interruption.NO_AUTO_MODE
    if stopping():
        return Interruption.STOPPING
    if start.max_tokens is not None and transcript.streamed.tokens >= start.max_tokens:
        return Interruption.TOKENS
    return Interruption.TIME if time.monotonic() > deadline else None


def _read_lines(process: subprocess.Popen[bytes]) -> Iterator[list[bytes]]:
    """Yield the new output lines, possibly none, several times a second until it exits."""
    assert process.stdout
    pending = b""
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
            *lines, pending = (pending + chunk).split(b"\n")
            yield lines
    if pending:
        yield [pending]
