"""The stored state of a conversation with Claude Code, and the next prompt to send in it."""

import json
from importlib.resources import files
from typing import Any, Self

from pydantic import Field

from pipelines.agent_org.agents.protocol import Assignment
from resources.claude_code.usage import SessionUsage
from resources.frozen import Frozen


class Conversation(Frozen):
    """Requests are numbered from 1."""

    session: str | None = None
    # The last request that a process was started for.
    begun: int = 0
    answers: dict[int, Any] = Field(default_factory=dict)
    # What was wrong with the last answer, while its one repair is pending.
    problem: str | None = None
    # The session's totals that are on the ledger already.
    charged: SessionUsage = SessionUsage()
    # Whether this CLI also counts those totals against `--max-budget-usd`.
    cap_includes_charged: bool = False
    denied: tuple[str, ...] = ()

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def without_session(self) -> Self:
        return self.but(session=None, charged=SessionUsage())

    def prompt(self, assignment: Assignment[Any]) -> str:
        if self.session is None:
            return self._full_prompt(assignment)
        if self.problem and self.begun == len(assignment.requests):
            return _text("repair").format(problem=self.problem)
        # A kill may have come before the request arrived, so it is always sent again.
        answered = max(self.answers, default=0)
        opening = [_text("interrupted")] if self.begun > answered else []
        # Without an answer yet, the instructions may not have arrived either.
        instructions = [] if answered else [assignment.instructions]
        return "\n\n".join([*instructions, *opening, *assignment.requests[answered:]])

    def _full_prompt(self, assignment: Assignment[Any]) -> str:
        parts = [assignment.instructions]
        for number, request in enumerate(assignment.requests, 1):
            parts.append(request)
            if number in self.answers:
                answer = json.dumps(self.answers[number], ensure_ascii=False)
                parts.append(_text("answered").format(answer=answer))
        return "\n\n".join(parts)


def _text(name: str) -> str:
    return (files(__package__) / "claude_prompts" / f"{name}.txt").read_text("utf-8").strip()
