"""Models for Claude Code's `stream-json` events. Unknown fields are ignored."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from resources.frozen import Frozen

Count = Annotated[int, Field(ge=0, le=10**12)]


class System(Frozen):
    """The first line (`init`), a `permission_denied`, or a notice that does not matter here."""

    type: Literal["system"]
    subtype: str
    claude_code_version: str | None = None
    permission_mode: str | None = Field(None, alias="permissionMode")
    tool_name: str | None = None
    tool_use_id: str | None = None
    decision_reason_type: str | None = None
    decision_reason: str | None = None
    message: str | None = None


class Block(Frozen):
    """A tool call or its result. The tool's output is not read, since it may be any file."""

    type: str
    id: str | None = None
    input: Any = None
    tool_use_id: str | None = None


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
