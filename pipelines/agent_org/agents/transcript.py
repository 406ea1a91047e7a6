"""The tool loop's checkpoint of replies and results, and how it is fitted into a prompt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from pipelines.agent_org.agents.steps import Action, Read, Run, Search
from pipelines.agent_org.agents.tools import MAX_CHARACTERS, ToolResult, truncate_output
from resources.frozen import Frozen
from resources.llm.messages import Message, Prompt

_GAP = Message("assistant", "[Earlier replies are left out.]")
_MIN_CHARACTERS = 250
_MAX_LABEL_LENGTH = 120


class Exchange(Frozen):
    """One reply to request number `request`, which took `calls` calls.

    `intent` belongs to the first action without a result.
    """

    request: int
    calls: int = 1
    reply: str
    answer: str | None = None
    actions: tuple[Action, ...] = ()
    results: tuple[ToolResult, ...] = ()
    intent: str | None = None

    @property
    def next_action(self) -> Action | None:
        return next(iter(self.actions[len(self.results) :]), None)

    @property
    def accepted_answer(self) -> str | None:
        succeeded = self.next_action is None and all(result.ok for result in self.results)
        return self.answer if succeeded else None

    @property
    def may_have_changed_files(self) -> bool:
        return any(
            action.tool == "run" or (result.ok and not isinstance(action, Read | Search))
            for action, result in zip(self.actions, self.results, strict=False)
        )


class Transcript(Frozen):
    exchanges: tuple[Exchange, ...] = ()

    def about(self, request: int) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.request == request]

    def followed_by(self, exchange: Exchange) -> Self:
        return type(self)(exchanges=(*self.exchanges, exchange))

    def with_last(self, **changes: Any) -> Self:
        *earlier, last = self.exchanges
        return type(self)(exchanges=(*earlier, last.model_copy(update=changes)))


def count_repeats(exchanges: Sequence[Exchange]) -> int:
    """Count how often the last step was repeated since a new step last changed anything.

    Outputs are not compared, because those of tests differ in their timings. A step without
    actions always counts.
    """
    seen = set()
    taken: Counter[tuple[Action, ...]] = Counter()
    for exchange in exchanges:
        if exchange.may_have_changed_files and exchange.actions not in seen:
            seen.add(exchange.actions)
            taken = Counter({(): taken[()]})
        taken[exchange.actions] += 1
    return taken[exchanges[-1].actions] if exchanges else 0


def fit_to_context(
    opening: Prompt,
    requests: Sequence[str],
    exchanges: Sequence[Exchange],
    advice: str,
    max_tokens: int,
) -> Prompt:
    """Return the fullest prompt that fits, or else the smallest.

    Old outputs are dropped first, then old replies, and last the newest outputs are cut. Requests
    always stay. `advice` follows the newest outputs.
    """
    for kept in _shorter_versions(exchanges):
        *messages, last = _messages(requests, kept)
        if advice:
            last = replace(last, content=f"{last.content}\n\n{advice}".strip())
        prompt = opening.followed_by(*messages, last)
        if prompt.estimated_tokens() <= max_tokens:
            break
    return prompt


def _shorter_versions(exchanges: Sequence[Exchange]) -> Iterator[list[Exchange]]:
    old, newest = list(exchanges[:-1]), list(exchanges[-1:])
    yield old + newest
    for index, exchange in enumerate(old):
        old[index] = _truncate_results(exchange, 0)
        yield old + newest
    # The next request refers to the answer, so answers are dropped last.
    for exchange in sorted(old, key=lambda each: each.accepted_answer is not None):
        old.remove(exchange)
        yield old + newest
    limit = MAX_CHARACTERS
    while newest and (limit := limit * 3 // 4) >= _MIN_CHARACTERS:
        reply = truncate_output(newest[0].reply, limit)
        yield [_truncate_results(newest[0], limit).model_copy(update={"reply": reply})]


def _truncate_results(exchange: Exchange, limit: int) -> Exchange:
    results = tuple(
        ToolResult(ok=result.ok, output=truncate_output(result.output, limit))
        if len(result.output) > _MIN_CHARACTERS
        else result
        for result in exchange.results
    )
    return exchange.model_copy(update={"results": results})


def _messages(requests: Sequence[str], exchanges: Sequence[Exchange]) -> list[Message]:
    messages: list[Message] = []
    for number, request in enumerate(requests):
        if messages and messages[-1].role == "user":
            messages.append(_GAP)  # Some chat templates insist on taking turns.
        messages.append(Message("user", request))
        for exchange in exchanges:
            if exchange.request == number:
                messages.append(Message("assistant", exchange.reply))
                if exchange.accepted_answer is None:
                    messages.append(Message("user", _report(exchange)))
    return messages


def _report(exchange: Exchange) -> str:
    parts = [
        f"## {_label(action)}: {'ok' if result.ok else 'FAILED'}\n{result.output}"
        for action, result in zip(exchange.actions, exchange.results, strict=True)
    ]
    if exchange.answer is not None:
        parts.append("Your answer was not taken, because an action failed. The others stand.")
    return "\n\n".join(parts) or "That reply had neither actions nor an answer. Give one of them."


def _label(action: Action) -> str:
    if isinstance(action, Run):
        subject = action.command
    else:
        subject = action.pattern if isinstance(action, Search) else action.path
    return f"{action.tool} {' '.join(subject.split())[:_MAX_LABEL_LENGTH]}"
