"""Work out what one run of Claude Code cost, given figures that may be session totals."""

import re
from typing import Self

from resources.claude_code.events import MessageUsage, ResultEvent
from resources.frozen import Frozen
from resources.llm.messages import Usage

_REPORTS_TOTALS_FROM = (2, 1, 277)


class SessionUsage(Frozen):
    """Tokens and cost. Cached tokens count as prompt tokens; `usd` is None until reported."""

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
    """Return the charge for this run, and the `earlier` to pass for the session's next run."""
    if result is None or not result.total_cost_usd:
        return streamed, earlier.plus_tokens(streamed)
    total = result.total_cost_usd
    # A smaller total means that the count restarted from zero.
    if not _reports_totals(version) or total < (earlier.usd or 0):
        earlier = SessionUsage()
    if models := (result.model_usage or {}).values():
        prompt = sum(m.input + m.cache_written + m.cache_read for m in models) - earlier.prompt
        reported = SessionUsage(
            prompt=prompt, completion=sum(m.output for m in models) - earlier.completion
        )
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
