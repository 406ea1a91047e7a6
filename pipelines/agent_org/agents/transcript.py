"""The tool loop's checkpoint: every reply so far, and what came of its actions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

from pipelines.agent_org.agents.steps import Action, Read, Search
from pipelines.agent_org.agents.tools import Result
from resources.frozen import Frozen


class Exchange(Frozen):
    """One reply to request number `request`, which took `calls` calls.

    `intent` belongs to the first action without a result.
    """

    request: int
    calls: int = 1
    reply: str
    answer: str | None = None
    actions: tuple[Action, ...] = ()
    results: tuple[Result, ...] = ()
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


def times_in_vain(exchanges: Sequence[Exchange]) -> int:
    """How often the last step has been taken since a new step last changed anything.

    Outputs are not compared, because those of tests differ in their timings. A step without
    actions is never excused.
    """
    seen = set()
    taken: Counter[tuple[Action, ...]] = Counter()
    for exchange in exchanges:
        if exchange.may_have_changed_files and exchange.actions not in seen:
            seen.add(exchange.actions)
            taken = Counter({(): taken[()]})
        taken[exchange.actions] += 1
    return taken[exchanges[-1].actions] if exchanges else 0
