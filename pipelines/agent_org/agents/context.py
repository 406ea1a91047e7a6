"""Fitting a conversation into the model's context.

Old outputs go first, then old replies, and last the newest outputs are cut. Requests always stay.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipelines.agent_org.agents.steps import Action, Run, Search
from pipelines.agent_org.agents.tools import MOST_CHARACTERS, Result, shortened
from pipelines.agent_org.agents.transcript import Exchange
from resources.llm.messages import Message, Prompt

_GAP = Message("assistant", "[Earlier replies are left out.]")
_LEAST_CHARACTERS = 250
_LONGEST_LABEL = 120


def fitted(
    opening: Prompt,
    requests: Sequence[str],
    exchanges: Sequence[Exchange],
    advice: str,
    most_tokens: int,
) -> Prompt:
    """The fullest prompt that fits, or else the smallest. `advice` follows the newest outputs."""
    for kept in _ever_shorter(exchanges):
        *messages, last = _messages(requests, kept)
        if advice:
            last = replace(last, content=f"{last.content}\n\n{advice}".strip())
        prompt = opening.followed_by(*messages, last)
        if prompt.estimated_tokens() <= most_tokens:
            break
    return prompt


def _ever_shorter(exchanges: Sequence[Exchange]) -> Iterator[list[Exchange]]:
    old, newest = list(exchanges[:-1]), list(exchanges[-1:])
    yield old + newest
    for index, exchange in enumerate(old):
        old[index] = _cut(exchange, 0)
        yield old + newest
    # An answer is what the next request speaks of, so answers outlast the other replies.
    for exchange in sorted(old, key=lambda each: each.accepted_answer is not None):
        old.remove(exchange)
        yield old + newest
    most = MOST_CHARACTERS
    while newest and (most := most * 3 // 4) >= _LEAST_CHARACTERS:
        reply = shortened(newest[0].reply, most)
        yield [_cut(newest[0], most).model_copy(update={"reply": reply})]


def _cut(exchange: Exchange, most: int) -> Exchange:
    results = tuple(
        Result(ok=result.ok, output=shortened(result.output, most))
        if len(result.output) > _LEAST_CHARACTERS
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
    match action:
        case Run(command=subject) | Search(pattern=subject):
            pass
        case _:
            subject = action.path
    return f"{action.tool} {' '.join(subject.split())[:_LONGEST_LABEL]}"
