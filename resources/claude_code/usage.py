"""What one start of Claude Code cost, when its figures may include the session's earlier ones."""

import re
from typing import Self

from resources.claude_code.events import MessageUsage, ResultEvent
from resources.frozen import Frozen
from resources.llm.messages import Usage

_CARRIES_TOTALS_FROM = (2, 1, 277)


class SessionUsage(Frozen):
    """Cached tokens count as prompt tokens. `usd` is None until the program has named a cost."""

    prompt: int = 0
    completion: int = 0
    usd: float | None = None

    @classmethod
    def of_message(cls, usage: MessageUsage) -> Self:
        read = (
            usage.input_tokens,
            usage.cache_creation_input_tokens,
            usage.cache_read_input_tokens,
        )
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
    """What to charge for this start, and the `earlier` of the session's next one."""
    if result is None or not result.total_cost_usd:
        return streamed, earlier.plus_tokens(streamed)
    total = result.total_cost_usd
    # A total that has shrunk began at zero again.
    if not _carries_totals(version) or total < (earlier.usd or 0):
        earlier = SessionUsage()
    if models := (result.model_usage or {}).values():
        prompt = sum(m.input + m.cache_written + m.cache_read for m in models) - earlier.prompt
        named = SessionUsage(
            prompt=prompt, completion=sum(m.output for m in models) - earlier.completion
        )
    else:
        named = SessionUsage.of_message(result.usage or MessageUsage())
    bill = SessionUsage(
        prompt=max(named.prompt, streamed.prompt),
        completion=max(named.completion, streamed.completion),
        usd=total - (earlier.usd or 0),
    )
    return bill, earlier.plus_tokens(bill).model_copy(update={"usd": total})


def _carries_totals(version: str | None) -> bool:
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version or "")[:3]))
    return not numbers or numbers >= _CARRIES_TOTALS_FROM
