"""Parse a provider's HTTP 200 response, which may still be an error."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from resources.errors import ErrorKind
from resources.llm.errors import ModelError, classify
from resources.llm.messages import Reply, Usage
from resources.reply_limits import oversized_field
from resources.text import storable

Shape = TypeVar("Shape", bound=BaseModel)

_FINISHED = {None, "", "stop", "eos", "end_turn"}
_TRUNCATED = {"length", "max_tokens", "model_length"}
_ABORTED = {"error", "insufficient_system_resource"}
# The opening tag may be missing: some chat templates put it into the prompt.
_THINKING = re.compile(r"\A(?!\s*(?:\{|```)).*?</(?:think|thinking|thought)>", re.DOTALL)
_STILL_THINKING = re.compile(r"\s*<(?:think|thinking|thought)>")
# Code may hold a carriage return or an escape, but these fit into no text column.
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_MAX_OBJECTS_TRIED = 20
_MAX_PLAUSIBLE_TOKENS = 100_000_000


class Malformed(ValueError):
    """The reply is not what was asked for. The message tells the model what to fix."""


class Declined(Malformed):
    """The model answers that it will not do the work."""


def read_reply(headers: Mapping[str, str], content: bytes) -> Reply:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        if content.lstrip().startswith(b"<"):
            raise _no_answer("a web page. Check OPENAI_BASE_URL", maybe_billed=False)
        raise _no_answer("a blank or broken body", maybe_billed=True)
    choices = body.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    if body.get("error") or (isinstance(choice, dict) and choice.get("error")):
        raise classify(200, headers, body if body.get("error") else choice)
    if not isinstance(choice, dict):
        if (error := classify(200, headers, body)).kind is ErrorKind.NO_CREDIT:
            raise error
        raise _no_answer("no answer in it", maybe_billed=True)

    message = choice.get("message")
    message = message if isinstance(message, dict) else {}
    finish = str(choice.get("finish_reason") or "").lower()
    if finish in _ABORTED:
        raise _no_answer("an answer that broke off", maybe_billed=True)
    refusal = message.get("refusal")
    if not refusal and finish not in _FINISHED | _TRUNCATED:
        refusal = f"the provider stopped the reply with {finish!r}"
    return Reply(
        text=storable(_text(message.get("content"))),
        usage=_usage(body.get("usage")),
        cut_off=finish in _TRUNCATED,
        refusal=storable(str(refusal))[:300] if refusal else None,
    )


def parse(text: str, shape: type[Shape], *, trim: bool = True) -> Shape:
    """Find the JSON object behind a think block, inside a fence or among prose.

    Without `trim`, strings keep their white space, control characters and length, as code must.
    """
    text = _THINKING.sub("", text, count=1)
    if _STILL_THINKING.match(text):
        raise Malformed("it ends inside its thinking")  # Any JSON in there is only a draft.
    problem = "it holds no complete JSON object"
    start = text.find("{")
    for _ in range(_MAX_OBJECTS_TRIED):
        if start < 0:
            break
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
            answer = _validate(value, shape, trim=trim)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except (ValueError, RecursionError):
            if text.startswith('"', start + 1) or text[start + 1 : start + 2].isspace():
                break  # The answer itself is broken; an object inside it is only a part.
            end = start + 1
        else:
            if trim and (oversized := oversized_field(answer.model_dump())):
                raise Malformed(oversized)
            return answer
        start = text.find("{", end)
    raise Malformed(problem)


def _validate(value: Any, shape: type[Shape], *, trim: bool) -> Shape:
    if trim:
        value = _map_strings(value, lambda text: storable(text).strip())
    else:
        value = _map_strings(value, partial(_NOT_TEXT.sub, ""))
        with suppress(ValidationError):
            return shape.model_validate(value)
    return shape.model_validate(_without_nulls(value))


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [_map_strings(part, change) for part in value]
    return change(value) if isinstance(value, str) else value


def _without_nulls(value: Any) -> Any:
    """Treat null as left out, which is what models mean by it."""
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    if isinstance(value, list):
        return [_without_nulls(part) for part in value if part is not None]
    return value


def _text(content: object) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _usage(usage: object) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    prompt, completion, total = (
        _count(usage.get(f"{part}_tokens")) for part in ("prompt", "completion", "total")
    )
    if prompt is None or completion is None or prompt + completion == 0:
        return None
    details = usage.get("prompt_tokens_details")
    cached = _count(details.get("cached_tokens")) if isinstance(details, dict) else None
    cached = cached or _count(usage.get("prompt_cache_hit_tokens"))  # DeepSeek's name for it.
    # Gemini bills its thinking, but counts it in the total alone.
    return Usage(prompt, max(completion, (total or 0) - prompt), min(cached or 0, prompt))


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value <= _MAX_PLAUSIBLE_TOKENS else None


def _no_answer(what: str, *, maybe_billed: bool) -> ModelError:
    message = f"The provider sent HTTP 200 with {what}."
    return ModelError(ErrorKind.TRANSIENT, "provider_error", message, maybe_billed=maybe_billed)
