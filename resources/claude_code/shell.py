"""Run Claude Code's shell commands in Backline's sandbox, the one that validation uses.

Claude Code hands each command to the program in CLAUDE_CODE_SHELL_PREFIX, which sends it here over
a Unix socket. So a command gets the task's dependencies, inputs and limits, and none of Claude
Code's own variables.
"""

import json
import re
import select
import shlex
import shutil
import socket
import socketserver
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from resources.claude_code import shell_client
from resources.claude_code.environment import config_folder
from resources.llm.errors import CallAborted
from resources.sandbox import Sandbox
from resources.sandbox.process import POLL_SECONDS, Mount, command_line, supervise

_PREFIX = "CLAUDE_CODE_SHELL_PREFIX"
_TIMED_OUT = 124
# Backline's time limit comes first, because it reports where a test hangs.
_SPARE_SECONDS = 30


@dataclass
class SandboxedShell:
    """The shell of one start in the worktree `folder`. `checkout` is the user's own.

    `error` is set if the sandbox itself failed, and the start should then end.
    """

    sandbox: Sandbox
    folder: Path
    checkout: Path
    seconds: float
    error: Exception | None = None

    @contextmanager
    def serving(self) -> Iterator[dict[str, Any]]:
        """Serve commands, and yield the Claude Code settings that send them here."""
        closing, shell = threading.Event(), self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                def abandoned() -> bool:
                    return closing.is_set() or _has_hung_up(self.connection)

                with suppress(CallAborted, ConnectionError):
                    if line := self.rfile.readline():
                        reply = shell._reply(json.loads(line), abandoned)
                        self.wfile.write(json.dumps(reply).encode())

        with (
            tempfile.TemporaryDirectory(prefix="backline-") as name,
            socketserver.ThreadingUnixStreamServer(f"{name}/socket", Handler) as server,
        ):
            threading.Thread(target=server.serve_forever, args=[POLL_SECONDS], daemon=True).start()
            try:
                yield self._settings(_write_prefix(Path(name)))
            finally:
                closing.set()
                server.shutdown()

    def _reply(self, request: dict[str, Any], abandoned: Callable[[], bool]) -> tuple[int, str]:
        if "mask" in request:
            output = masked(request["mask"], self.sandbox.inputs.mask_source)
            hook = {"hookEventName": "PostToolUse", "updatedToolOutput": output}
            return 0, json.dumps({"hookSpecificOutput": hook})
        try:
            return self._run(request["command"], abandoned)
        except CallAborted:
            raise
        except Exception as error:  # Raised by the thread that started Claude Code.
            self.error = error
            return 1, str(error)

    def _run(self, command: str, abandoned: Callable[[], bool]) -> tuple[int, str]:
        with self.sandbox.launch(self.folder) as launch:
            # The sandbox shows the worktree at the checkout's path. Claude knows it by its own.
            mounts = [*launch.mounts, Mount("symlink", self.folder, self.checkout)]
            wrapper = launch.wrapper and command_line(mounts, self.checkout)
            if wrapper and self.folder.is_relative_to(self.checkout):  # No link can be made there.
                command = command.replace(str(self.folder), str(self.checkout))
            ran = supervise(
                wrapper,
                command,
                self.folder,
                launch.variables,
                self.seconds,
                abandoned,
                launch.monitor,
            )
        output = self.sandbox.inputs.mask(ran.output)
        if ran.exit_code is None:
            return _TIMED_OUT, f"{output}\nIt was ended after {self.seconds:g} seconds."
        return ran.exit_code, output

    def _settings(self, prefix: Path) -> dict[str, Any]:
        timeout = str(round((self.seconds + _SPARE_SECONDS) * 1000))
        # An organization's managed settings outrank these, and could replace the prefix.
        refusal = f"echo Backline needs its own {_PREFIX}. >&2; exit 2"
        check = f'[ "${_PREFIX}" = {shlex.quote(str(prefix))} ] || {{ {refusal}; }}'
        hooks = {"PreToolUse": _hook("Bash", check)}
        if self.sandbox.inputs.secrets:
            hooks["PostToolUse"] = _hook("Read|Grep|Edit|Write", shell_client.MASK_HOOK)
        return {
            "env": {
                _PREFIX: str(prefix),
                "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
                "BASH_DEFAULT_TIMEOUT_MS": timeout,
                "BASH_MAX_TIMEOUT_MS": timeout,
            },
            # Its own sandbox would block the socket, and puts empty files in the worktree and HOME.
            "sandbox": {"enabled": False},
            "permissions": {"deny": list(self._denied())},
            "hooks": hooks,
        }

    def _denied(self) -> Iterator[str]:
        """Yield rules that keep its file tools from logins, included files and the checkout."""
        private = [Path("/proc"), config_folder() / ".credentials.json"]
        private += self.sandbox.inputs.files.values()
        if not self.folder.is_relative_to(self.checkout):
            private.append(self.checkout)
        for path in private:
            pattern = re.sub(r"([\\*?\[\]()])", r"\\\1", str(path)) + "/**" * path.is_dir()
            yield from (f"Read(/{pattern})", f"Edit(/{pattern})")


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Mask each string in a JSON value."""
    if isinstance(value, dict):
        return {key: masked(each, mask) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, mask) for each in value]
    return mask(value) if isinstance(value, str) else value


def _write_prefix(folder: Path) -> Path:
    client, prefix = shutil.copy(shell_client.__file__, folder), folder / "shell"
    prefix.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", str(client)])} "$@"\n')
    prefix.chmod(0o700)
    return prefix


def _hook(tools: str, command: str) -> list[dict[str, Any]]:
    return [{"matcher": tools, "hooks": [{"type": "command", "command": command}]}]


def _has_hung_up(connection: socket.socket) -> bool:
    """Whether the client is gone. It sends one line, so all that is left to read is the end."""
    waiting = select.poll()
    waiting.register(connection, select.POLLIN)
    return bool(waiting.poll(0))
