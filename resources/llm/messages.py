"""Types for a model's requests and replies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Prompt:
    """A request's messages and reply schema.

    `usual_tokens` is a typical reply's size, and the smallest token limit worth sending.
    """

    messages: tuple[Message, ...]
    shape: type[BaseModel]
    usual_tokens: int

    def followed_by(self, *messages: Message) -> Self:
        return replace(self, messages=self.messages + messages)

    def estimated_tokens(self) -> int:
        texts = (str(strict_schema(self.shape)), *(message.content for message in self.messages))
        return sum(estimate_tokens(text) + 8 for text in texts)


@dataclass(frozen=True)
class Question(Generic[Answer]):
    """A prompt and how to parse its reply.

    `read` raises `Malformed`. `flaw` describes a defect in an answer that is still usable.
    `restate` makes a repair request quote the last message, which helps a small model.
    """

    prompt: Prompt
    read: Callable[[str], Answer]
    flaw: Callable[[Answer], str | None] = lambda answer: None
    restate: bool = True


@dataclass
class Call:
    """A request. `sent` is true once it was sent, and so may have been billed."""

    model: str
    prompt: Prompt
    max_tokens: int
    sent: bool = False


@dataclass(frozen=True)
class Usage:
    """`cached_tokens` are the part of `prompt_tokens` that the provider read from its cache."""

    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """A reply that was paid for, usable or not. `usage` is None when the provider gave none.

    `oversize` says which size limit it went over. Its text has then been dropped.
    """

    text: str
    usage: Usage | None
    cut_off: bool = False
    refusal: str | None = None
    oversize: str | None = None


def estimate_tokens(text: str) -> int:
    """Overestimate a text's tokens.

    English is about four characters a token, and no token is under a byte.
    """
    plain = len(text.encode("ascii", "ignore"))
    return plain // 3 + len(text.encode(errors="ignore")) - plain + 1


@cache
def strict_schema(shape: type[BaseModel], *, bounded: bool = False) -> dict[str, Any]:
    """The JSON schema in the subset that every provider takes: closed, required and inlined.

    Size bounds stop a small model from looping, but hosted providers may reject them.
    """
    schema = shape.model_json_schema()
    keys = ("type", "enum", *(("minLength", "maxLength", "maxItems") if bounded else ()))

    def strict(node: dict[str, Any]) -> dict[str, Any]:
        if "$ref" in node:
            return strict(schema["$defs"][node["$ref"].rsplit("/", 1)[1]])
        kept = {key: node[key] for key in keys if key in node}
        if "const" in node:
            kept["enum"] = [node["const"]]
        if choices := node.get("anyOf") or node.get("oneOf"):
            kept["anyOf"] = [strict(choice) for choice in choices]
        if "items" in node:
            kept["items"] = strict(node["items"])
        if "properties" in node:
            kept["properties"] = {name: field(part) for name, part in node["properties"].items()}
            kept |= {"required": list(node["properties"]), "additionalProperties": False}
        return kept

    def field(node: dict[str, Any]) -> dict[str, Any]:
        # A field's description is meant for the model. A class's docstring is not.
        return strict(node) | {key: node[key] for key in ("description",) if key in node}

    return strict(schema)
