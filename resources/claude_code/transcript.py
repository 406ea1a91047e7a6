"""Read a run's state and cost from Claude Code's `stream-json` events, ignoring unknown fields."""

import json
import re
from enum import Enum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter

from resources.frozen import Frozen
from resources.llm.messages import Usage
from resources.text import excerpt

Count = Annotated[int, Field(ge=0, le=10**12)]

_REPORTS_TOTALS_FROM = (2, 1, 277)

DENIALS_IN_A_ROW, DENIALS_IN_ALL = 3, 20
_CLASSIFIER_OUTAGE = re.compile("cannot determine the safety of|could not evaluate this action")
_NO_CLASSIFIER = "auto_mode_no_check_in_session"


class System(Frozen):
    """The first line (`init`), a `permission_denied`, or a notice that does not matter here."""

    type: Literal["system"]
    subtype: str
    claude_code_version: str | None = None
    permission_mode: str | None = Field(None, alias="permissionMode")
    tool_name: str | None = None
    tool_use_id: str | None = None
    decision_reason_type: str | None = None
    decision_reason_code: str | None = None
    decision_reason: str | None = None
    message: str | None = None


class Block(Frozen):
    """Text, a tool call or its result."""

    type: str
    text: Any = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None


class Activity(Frozen):
    """One thing that it did. `kind` is a tool's name, `text`, or `output` for a command's."""

    kind: str
    text: str


class MessageUsage(Frozen):
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None


class TurnMessage(Frozen):
    id: str | None = None
    content: tuple[Block, ...] | str = ()
    usage: MessageUsage | None = None


class Turn(Frozen):
    type: Literal["assistant", "user"]
    message: TurnMessage = TurnMessage()
    error: str | None = None


class RateLimit(Frozen):
    status: str
    kind: str | None = Field(None, alias="rateLimitType")
    resets_at: float | None = Field(None, alias="resetsAt")
    error_code: str | None = Field(None, alias="errorCode")


class RateLimitEvent(Frozen):
    type: Literal["rate_limit_event"]
    rate_limit_info: RateLimit


class ModelUsage(Frozen):
    input: Count = Field(0, alias="inputTokens")
    cache_written: Count = Field(0, alias="cacheCreationInputTokens")
    cache_read: Count = Field(0, alias="cacheReadInputTokens")
    output: Count = Field(0, alias="outputTokens")


class Denial(Frozen):
    tool_name: str | None = None
    tool_input: Any = None


class ResultEvent(Frozen):
    """The final event. An API error also has the subtype `success`, with `is_error` set."""

    type: Literal["result"]
    subtype: str
    is_error: bool = False
    result: str | None = None
    errors: tuple[str, ...] | None = None
    structured_output: Any = None
    total_cost_usd: float | None = Field(None, ge=0, allow_inf_nan=False)
    usage: MessageUsage | None = None
    model_usage: dict[str, ModelUsage] | None = Field(None, alias="modelUsage")
    permission_denials: tuple[Denial, ...] | None = None
    api_error_status: int | None = None
    terminal_reason: str | None = None


Event = System | Turn | RateLimitEvent | ResultEvent
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


def read_event(line: bytes) -> Event | None:
    """Parse one line. Return None for an unknown event or invalid JSON."""
    try:
        # Output that was cut short may hold half of a surrogate pair, which pydantic refuses.
        whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        return _EVENT.validate_json(whole)
    except (ValueError, RecursionError):
        return None


class SessionUsage(Frozen):
    """Tokens and cost. Cached tokens count as prompt tokens; `usd` is None until reported."""

    prompt: int = 0
    completion: int = 0
    usd: float | None = None

    @classmethod
    def of_message(cls, usage: MessageUsage) -> Self:
        cached = usage.cache_creation_input_tokens, usage.cache_read_input_tokens
        read = usage.input_tokens, *cached
        return cls(prompt=sum(filter(None, read)), completion=usage.output_tokens or 0)

    @property
    def tokens(self) -> int:
        return self.prompt + self.completion

    @property
    def usage(self) -> Usage:
        return Usage(self.prompt, self.completion)

    def plus_tokens(self, other: "SessionUsage") -> "SessionUsage":
        prompt, completion = self.prompt + other.prompt, self.completion + other.completion
        return SessionUsage(prompt=prompt, completion=completion, usd=self.usd)


def charge(
    earlier: SessionUsage, streamed: SessionUsage, result: ResultEvent | None, version: str | None
) -> tuple[SessionUsage, SessionUsage]:
    """Return the charge for this run, and the `earlier` to pass for the session's next run."""
    if result is None or not result.total_cost_usd:
        return streamed, earlier.plus_tokens(streamed)
    total = result.total_cost_usd
    # A smaller total means that the count restarted from zero.
    if not _reports_totals(version) or total < (earlier.usd or 0):
        earlier = SessionUsage()
    if models := (result.model_usage or {}).values():
        prompt = sum(m.input + m.cache_written + m.cache_read for m in models) - earlier.prompt
        completion = sum(m.output for m in models) - earlier.completion
        reported = SessionUsage(prompt=prompt, completion=completion)
    else:
        reported = SessionUsage.of_message(result.usage or MessageUsage())
    charged = SessionUsage(
        prompt=max(reported.prompt, streamed.prompt),
        completion=max(reported.completion, streamed.completion),
        usd=total - (earlier.usd or 0),
    )
    return charged, earlier.plus_tokens(charged).model_copy(update={"usd": total})


def _reports_totals(version: str | None) -> bool:
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version or "")[:3]))
    return not numbers or numbers >= _REPORTS_TOTALS_FROM


class Interruption(Enum):
    """Why Backline ended the program's turn."""

    STOPPING = auto()
    DENIALS = auto()
    NO_AUTO_MODE = auto()
    TOKENS = auto()
    TIME = auto()
    OUTPUT = auto()


class SessionLog:
    def __init__(self) -> None:
        self.version: str | None = None
        self.permission_mode: str | None = None
        self.has_classifier = True
        self.rate_limit: RateLimit | None = None
        self.api_error: str | None = None
        self.result: ResultEvent | None = None
        self.streamed = SessionUsage()
        self.blocked = False
        self.interruption: Interruption | None = None
        self.stderr = ""
        self.exit_code: int | None = None
        self.activity: list[Activity] = []
        self._commands: set[str | None] = set()
        self._messages: dict[object, SessionUsage] = {}
        self._inputs: dict[str | None, object] = {}
        # Each action in order, with its name if the classifier denied it.
        self._actions: dict[object, str | None] = {}
        self._unjudged: set[object] = set()

    def read(self, line: bytes) -> None:
        match event := read_event(line):
            case System(subtype="init"):
                self.version = event.claude_code_version
                self.permission_mode = event.permission_mode and excerpt(event.permission_mode)
            case System(subtype="permission_denied"):
                self._deny(event)
            case Turn():
                self._read_turn(event)
            case RateLimitEvent():
                self.rate_limit = event.rate_limit_info
            case ResultEvent():
                self.result = event

    @property
    def has_auto_mode(self) -> bool:
        return self.has_classifier and self.permission_mode in (None, "auto")

    def denied(self) -> list[str]:
        """Return the first distinct denied actions, from the result event if there is one."""
        recorded = (self.result and self.result.permission_denials) or ()
        names = [_name(denial.tool_name, denial.tool_input) for denial in recorded]
        return list(dict.fromkeys(names or filter(None, self._actions.values())))[:DENIALS_IN_ALL]

    def _read_turn(self, turn: Turn) -> None:
        message = turn.message
        if turn.type == "assistant":
            self.api_error = turn.error
        if message.usage:
            # A message comes as one line for each of its blocks, and each repeats its usage.
            key, usage = message.id or object(), SessionUsage.of_message(message.usage)
            seen = self._messages.get(key, SessionUsage())
            self._messages[key] = usage
            prompt, completion = usage.prompt - seen.prompt, usage.completion - seen.completion
            more = SessionUsage(prompt=prompt, completion=completion)
            self.streamed = self.streamed.plus_tokens(more)
        for block in () if isinstance(message.content, str) else message.content:
            self._read_activity(turn, block)
            if block.type == "tool_use":
                self._inputs[block.id] = block.input
            elif block.type == "tool_result" and block.tool_use_id not in self._unjudged:
                self._actions.setdefault(block.tool_use_id, None)

    def _read_activity(self, turn: Turn, block: Block) -> None:
        if block.type == "tool_use":
            if block.name == "Bash":
                self._commands.add(block.id)
            self.activity.append(Activity(kind=block.name or "A tool", text=_subject(block.input)))
        elif turn.type == "assistant" and isinstance(block.text, str):
            self.activity.append(Activity(kind="text", text=block.text))
        elif block.tool_use_id in self._commands and isinstance(block.content, str):
            self.activity.append(Activity(kind="output", text=block.content))

    def _deny(self, denial: System) -> None:
        key = denial.tool_use_id or object()
        self.has_classifier &= denial.decision_reason_code != _NO_CLASSIFIER
        outage = _CLASSIFIER_OUTAGE.search(f"{denial.message} {denial.decision_reason}")
        if denial.decision_reason_type != "classifier" or outage or not self.has_classifier:
            # Not a classifier denial, and not an allowed action that ends a series of denials.
            self._unjudged.add(key)
            self._actions.pop(key, None)
            return
        self._actions[key] = _name(denial.tool_name, self._inputs.get(denial.tool_use_id))
        denied = [name is not None for name in self._actions.values()]
        in_a_row = sum(denied[-DENIALS_IN_A_ROW:]) == DENIALS_IN_A_ROW
        self.blocked = self.blocked or in_a_row or sum(denied) >= DENIALS_IN_ALL


def _subject(given: object) -> str:
    """Return what a tool's input is about."""
    if isinstance(given, dict):
        named = (given.get(key) for key in ("command", "file_path", "pattern"))
        given = next(filter(None, named), None) or json.dumps(given)
    return str(given or "")


def _name(tool: str | None, given: object) -> str:
    return excerpt(": ".join(filter(None, [tool or "A tool", _subject(given)])))
