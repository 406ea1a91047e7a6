"""Adapt the request format to each OpenAI-compatible provider, based on its error messages."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from resources.frozen import Frozen
from resources.llm.messages import Prompt, strict_schema
from resources.system.files import write_atomic

_ABOUT_FORMAT = re.compile(r"response_format|json[_ ](schema|object|mode)|structured output", re.I)
_ABOUT_LIMIT_NAME = re.compile(
    r"unsupported|not supported|unknown|unrecognized|extra|instead", re.I
)
# Extra fields cannot set these: they would get round the budget, or change the form of the reply.
_RESERVED = {"max_tokens", "max_completion_tokens", "n", "stream", "stream_options"}


class Dialect(Frozen):
    reply_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    # Ollama silently ignores the newer name, while OpenAI says so when it wants it.
    limit_name: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    bounded: bool = False

    def or_remembered(self, path: Path) -> Self:
        try:
            return self.model_validate_json(path.read_bytes())
        except (OSError, ValueError):
            return self

    def remember(self, path: Path) -> None:
        with suppress(OSError):  # If this fails, the next process makes one rejected call.
            write_atomic(path, self.model_dump_json().encode())

    def after(self, error_text: str) -> Iterator[Self]:
        """Yield the dialects to try next, if the provider's error was about the request format."""
        if self.limit_name in error_text and _ABOUT_LIMIT_NAME.search(error_text):
            other = "max_completion_tokens" if self.limit_name == "max_tokens" else "max_tokens"
            yield self.model_copy(update={"limit_name": other})
        if self.reply_format != "text" and _ABOUT_FORMAT.search(error_text):
            simpler = "json_object" if self.reply_format == "json_schema" else "text"
            yield self.model_copy(update={"reply_format": simpler})

    def request(
        self, model: str, prompt: Prompt, max_tokens: int, extra: Mapping[str, Any]
    ) -> dict[str, Any]:
        schema = strict_schema(prompt.shape, bounded=self.bounded)
        messages = [{"role": each.role, "content": each.content} for each in prompt.messages]
        body: dict[str, Any] = {"model": model, "messages": messages, self.limit_name: max_tokens}
        if self.reply_format == "json_schema":
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": prompt.shape.__name__, "strict": True, "schema": schema},
            }
        else:
            # JSON mode is refused unless the prompt has the word "json".
            messages[0]["content"] += f"\n\nThe json schema of your reply:\n{json.dumps(schema)}"
            if self.reply_format == "json_object":
                body["response_format"] = {"type": "json_object"}
        return {name: value for name, value in extra.items() if name not in _RESERVED} | body
