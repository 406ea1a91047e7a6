"""Stands in for Claude Code where the real CLI cannot be made to misbehave on every start."""

import json
import shlex


def claude_stub(folder, monkeypatch, *events):
    """Install a program that prints `events` and fails. Return a reader of each start's flags."""
    program, log = folder / "claude-stub", folder / "claude-stub.log"
    lines = shlex.join(map(json.dumps, events))
    record = f"printf '%s\\0' \"$*\" >>{shlex.quote(str(log))}"
    program.write_text(f"#!/bin/sh\n{record}\nprintf '%s\\n' {lines}\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("BACKLINE_CLAUDE_COMMAND", str(program))
    return lambda: log.read_text().split("\0")[:-1]
