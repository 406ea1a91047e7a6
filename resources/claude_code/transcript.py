"""Collect the state of one Claude Code run from its events."""

import json
from enum import Enum, auto

from resources.claude_code.events import (
    RateLimit,
    RateLimitEvent,
    ResultEvent,
    System,
    Turn,
    read_event,
)
from resources.claude_code.usage import SessionUsage
from resources.text import excerpt

DENIALS_IN_A_ROW, DENIALS_IN_ALL = 3, 20
_CLASSIFIER_OUTAGE = "cannot determine the safety of"


class Interruption(Enum):
    """Why Backline ended the program's turn."""

    STOPPING = auto()
    DENIALS = auto()
    NO_AUTO_MODE = auto()
    TOKENS = auto()
    TIME = auto()


class SessionLog:
    def __init__(self) -> None:
        self.version: str | None = None
        self.permission_mode: str | None = None
        self.rate_limit: RateLimit | None = None
        self.api_error: str | None = None
        self.result: ResultEvent | None = None
        self.streamed = SessionUsage()
        self.blocked = False
        self.interruption: Interruption | None = None
        self.stderr = ""
        self.exit_code: int | None = None
        self._messages: dict[object, SessionUsage] = {}
        self._inputs: dict[str | None, object] = {}
        # Each action in order, with its name if the classifier denied it.
        self._actions: dict[object, str | None] = {}
        self._unjudged: set[object] = set()

    def read(self, line: bytes) -> None:
        match event := read_event(line):
            case System(subtype="init"):
                self.version = event.claude_code_version
                self.permission_mode = event.permission_mode
            case System(subtype="permission_denied"):
                self._deny(event)
            case Turn():
                self._read_turn(event)
            case RateLimitEvent():
                self.rate_limit = event.rate_limit_info
            case ResultEvent():
                self.result = event

    def denied(self) -> list[str]:
        """Return the distinct denied actions, from the result event if there is one."""
        recorded = (self.result and self.result.permission_denials) or ()
        names = [_name(denial.tool_name, denial.tool_input) for denial in recorded]
        return list(dict.fromkeys(names or filter(None, self._actions.values())))

    def _read_turn(self, turn: Turn) -> None:
        message = turn.message
        if turn.type == "assistant":
            self.api_error = turn.error
        if message.usage:
            # A message comes as one line for each of its blocks, and each repeats its usage.
            key, usage = message.id or object(), SessionUsage.of_message(message.usage)
            seen = self._messages.get(key, SessionUsage())
            self._messages[key] = usage
            more = SessionUsage(
                prompt=usage.prompt - seen.prompt, completion=usage.completion - seen.completion
            )
            self.streamed = self.streamed.plus_tokens(more)
        for block in () if isinstance(message.content, str) else message.content:
            if block.type == "tool_use":
                self._inputs[block.id] = block.input
            elif block.type == "tool_result" and block.tool_use_id not in self._unjudged:
                self._actions.setdefault(block.tool_use_id, None)

    def _deny(self, denial: System) -> None:
        key = denial.tool_use_id or object()
        outage = _CLASSIFIER_OUTAGE in f"{denial.message} {denial.decision_reason}"
        if denial.decision_reason_type != "classifier" or outage:
            # Not a classifier denial, and not an allowed action that ends a series of denials.
            self._unjudged.add(key)
            self._actions.pop(key, None)
            return
        self._actions[key] = _name(denial.tool_name, self._inputs.get(denial.tool_use_id))
        denied = [name is not None for name in self._actions.values()]
        in_a_row = sum(denied[-DENIALS_IN_A_ROW:]) == DENIALS_IN_A_ROW
        self.blocked = self.blocked or in_a_row or sum(denied) >= DENIALS_IN_ALL


def _name(tool: str | None, given: object) -> str:
    if isinstance(given, dict):
        given = given.get("command") or given.get("file_path") or json.dumps(given)
    return excerpt(f"{tool or 'A tool'}: {given}" if given else tool or "A tool")
