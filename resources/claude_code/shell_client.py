"""Claude Code's shell prefix: sends each command to Backline, and prints the result.

It runs as a script beside the socket, so it uses only the standard library.
"""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

MASK_HOOK = ": backline-mask"
# Claude Code surrounds a command with its own shell's set-up, and a note of where it ended.
_COMMAND = re.compile(r"(?:^|&& )(eval .*) && pwd -P >\| [^\n]*\Z", re.DOTALL)


def main(script: str) -> int:
    if found := _COMMAND.search(script):
        return _send({"command": found[1]})
    if "CLAUDE_PROJECT_DIR" not in os.environ:  # Only hooks have it.
        return _send({"command": script})
    if script == MASK_HOOK:
        return _send({"mask": json.load(sys.stdin.buffer)["tool_response"]})
    return subprocess.call(["/bin/sh", "-c", script])  # One of the user's own hooks.


def _send(request: dict[str, object]) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(Path(__file__).with_name("socket")))
        connection.sendall(f"{json.dumps(request)}\n".encode())
        code, output = json.load(connection.makefile("rb"))
    sys.stdout.buffer.write(output.encode(errors="replace"))
    return int(code)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
