"""Build the command line and environment for Claude Code."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from resources.errors import Refused
from resources.settings import Settings
from resources.system.managed_process import environment_without_secrets

_LOGIN = "CLAUDE_CODE_OAUTH_TOKEN"
_WITHHELD = (
    "CLAUDECODE",  # It refuses to start inside another Claude Code.
    "CLAUDE_CODE_RETRY_WATCHDOG",  # It would wait out a limit itself, holding a worker for days.
    "ANTHROPIC_CUSTOM_HEADERS",  # May carry a key.
    "BACKLINE_",
    "DAGSTER_",
    "OPENAI_",
)
_SANDBOX = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}


class CannotStart(Refused):
    """Claude Code is missing or cannot run. Nothing was paid for."""


@dataclass(frozen=True)
class Start:
    """The arguments for one run of Claude Code. A `model` of None uses its default."""

    session: str
    resume: bool
    prompt: str
    schema: Mapping[str, Any]
    folder: Path
    tools: bool
    confined: bool
    model: str | None
    max_turns: int
    max_usd: float | None
    max_tokens: int | None


def require_claude(settings: Settings) -> None:
    program(settings)


def program(settings: Settings) -> Path:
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
    """Return the command-line flags.

    Values are joined with `=`, since one may start with a dash.
    """
    values = {
        "output-format": "stream-json",
        "resume" if start.resume else "session-id": start.session,
        "json-schema": json.dumps(start.schema),
        "permission-mode": "auto",
        "setting-sources": "user",  # Not the repository's, whose hooks would run unasked.
        "max-turns": start.max_turns,
        "model": start.model,
        "max-budget-usd": None if start.max_usd is None else round(start.max_usd, 6),
        "tools": None if start.tools else "",
        # Its sandbox covers commands only, and these two reach the network by themselves.
        "disallowedTools": "WebFetch,WebSearch" if start.confined else None,
    }
    given = [f"--{name}={value}" for name, value in values.items() if value is not None]
    sandbox = ["--settings", json.dumps({"sandbox": _SANDBOX})] if start.confined else []
    return ["-p", "--verbose", "--strict-mcp-config", *given, *sandbox]


def environment() -> dict[str, str]:
    """Return the environment without secrets.

    ANTHROPIC_API_KEY is dropped too, because it would bill the API instead of the user's plan.
    """
    inherited = environment_without_secrets()
    kept = {name: value for name, value in inherited.items() if not name.startswith(_WITHHELD)}
    if token := os.environ.get(_LOGIN):
        kept |= {_LOGIN: token, "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "1"}
    return kept
