"""The built-in agent: it calls a model and runs its tools, keeping a transcript to resume from."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Any, Generic, Self

import sqlalchemy as sa
from pydantic import BaseModel

from pipelines.agent_org.agents.protocol import (
    AgentFailed,
    Answer,
    Assignment,
    Journal,
    Verb,
    prose_of,
)
from pipelines.agent_org.agents.tools import (
    MAX_CHARACTERS,
    Action,
    Read,
    Run,
    Search,
    Step,
    ToolResult,
    Tools,
    step_of,
    truncate_output,
)
from resources.frozen import Frozen
from resources.limits.account import Lease
from resources.limits.structured_model import StructuredModel
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse
from resources.sandbox import Sandbox

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

_GAP = Message("assistant", "[Earlier replies are left out.]")
_MIN_CHARACTERS = 250
_MAX_LABEL_LENGTH = 120
_VERBS = {
    "read": Verb.READS,
    "search": Verb.SEARCHES,
    "edit": Verb.WRITES,
    "write": Verb.WRITES,
    "delete": Verb.DELETES,
    "run": Verb.RUNS,
}
_MOST_TIMES_IN_VAIN = 3
_FEW_STEPS = 3
_USUAL_TOKENS = 800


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
    return f"{action.tool} {' '.join(_subject(action).split())[:_MAX_LABEL_LENGTH]}"


def _subject(action: Action) -> str:
    if isinstance(action, Run):
        return action.command
    return action.pattern if isinstance(action, Search) else action.path


class ToolLoop:
    """An `Agent` on any model that can reply in JSON."""

    def __init__(self, lease: Lease, client: "ModelClient", model: str, sandbox: Sandbox) -> None:
        self.lease = lease
        self.sandbox = sandbox
        settings = lease.home.settings
        self._asker_for = partial(StructuredModel, lease, client, model)
        self._max_tokens = max(settings.agent_max_tokens, settings.max_tokens)
        self.asker = self._asker_for(self._max_tokens)

    def work(self, assignment: Assignment[Answer], journal: Journal) -> Answer:
        max_tokens, usual = self._max_tokens, self.lease.home.settings.max_tokens
        try:
            return _Conversation(self, assignment, journal).finish()
        except ModelError as error:
            if max_tokens == usual or not _is_about_size(error):
                raise
        # The refused call was not billed, and the conversation continues from its checkpoint.
        self._max_tokens, self.asker = usual, self._asker_for(usual)
        return _Conversation(self, assignment, journal).finish()


def _is_about_size(error: ModelError) -> bool:
    is_rejected = error.reason == "request_rejected" and "token" in str(error)
    return is_rejected or error.reason == "request_too_large"


class _Conversation(Generic[Answer]):
    """One assignment. All its state is in the transcript, so it resumes from any checkpoint."""

    def __init__(self, loop: ToolLoop, assignment: Assignment[Answer], journal: Journal) -> None:
        self._lease, self._asker, self._sandbox = loop.lease, loop.asker, loop.sandbox
        self._settings = loop.lease.home.settings
        self._assignment = assignment
        self._request = len(assignment.requests) - 1
        self._journal = journal
        self._transcript = Transcript.model_validate(journal.load() or {})

    def finish(self) -> Answer:
        while True:
            exchanges = self._transcript.about(self._request)
            if exchanges and (answer := exchanges[-1].accepted_answer):
                return self._assignment.shape.model_validate_json(answer)
            if self._act():
                continue
            left = self._settings.agent_steps - sum(exchange.calls for exchange in exchanges)
            repeats = count_repeats(exchanges)
            if repeats >= _MOST_TIMES_IN_VAIN:
                what = "took the same step" if exchanges[-1].actions else "did nothing"
                raise AgentFailed("went_in_circles", f"The model {what} {repeats} times.")
            if left <= 0:
                message = f"The model gave no answer in {self._settings.agent_steps} calls."
                raise AgentFailed("out_of_steps", f"{message} BACKLINE_AGENT_STEPS allows more.")
            self._ask(self._prompt(_advice(left, repeats) if exchanges else ""), left)

    def _act(self) -> bool:
        """Take the next action of the last reply, if one is left."""
        folder, exchanges = self._assignment.folder, self._transcript.exchanges
        if not (folder and exchanges and (action := exchanges[-1].next_action)):
            return False
        if self._lease.stopping():
            raise CallAborted
        tools = Tools(folder, self._sandbox, self._settings.test_seconds)
        self._assignment.log(_VERBS[action.tool], _subject(action))
        result = tools.use(action, exchanges[-1].intent, lambda intent: self._note(intent=intent))
        self._note(results=(*exchanges[-1].results, result), intent=None)
        if isinstance(action, Run) or not result.ok:
            self._assignment.log(Verb.SEES, result.output)
        self._log_answer()
        return True

    def _ask(self, prompt: Prompt, left: int) -> None:
        texts: list[str] = []

        def read(text: str) -> BaseModel:
            texts.append(text)
            return parse(text, prompt.shape, trim=False)

        def keep(tx: sa.Connection, reply: BaseModel) -> None:
            exchange = _exchange(self._request, len(texts), reply)
            self._save(tx, self._transcript.followed_by(exchange), answered=True)

        question = Question(prompt, read, restate=False)
        try:
            with self._asker.turn():
                self._asker.ask(self._assignment.subject, question, keep, may_repair=left > 1)
        except ModelError as error:
            if error.reason in ("invalid_reply", "reply_cut_off"):
                self._assignment.log(Verb.SAYS, "".join(texts[-1:]))
                raise AgentFailed(error.reason, str(error)) from None
            raise
        if self._assignment.folder:
            self._assignment.log(
                Verb.SAYS, json.loads(self._transcript.exchanges[-1].reply)["note"]
            )
        self._log_answer()

    def _log_answer(self) -> None:
        if answer := self._transcript.exchanges[-1].accepted_answer:
            self._assignment.log(Verb.ANSWERS, prose_of(json.loads(answer)))

    def _prompt(self, advice: str) -> Prompt:
        assignment, settings = self._assignment, self._settings
        shape: type[BaseModel] = assignment.shape
        rules = "Reply with one JSON object and nothing else."
        if assignment.folder:
            shape = step_of(shape)
            template = Template((files(__package__) / "loop.txt").read_text(encoding="utf-8"))
            seconds = f"{settings.test_seconds:g}"
            rules = template.substitute(steps=settings.agent_steps, seconds=seconds)
        system = Message("system", f"{assignment.instructions}\n\n{rules}")
        opening = Prompt((system,), shape, _USUAL_TOKENS)
        exchanges, room = self._transcript.exchanges, settings.agent_context_tokens
        return fit_to_context(opening, assignment.requests, exchanges, advice, room)

    def _note(self, **changes: object) -> None:
        with self._lease.fenced() as tx:
            self._save(tx, self._transcript.with_last(**changes))

    def _save(self, tx: sa.Connection, transcript: Transcript, *, answered: bool = False) -> None:
        self._journal.save(tx, transcript.model_dump(mode="json"), answered=answered)
        self._transcript = transcript


def _exchange(request: int, calls: int, reply: BaseModel) -> Exchange:
    actions, answer = (reply.actions, reply.answer) if isinstance(reply, Step) else ((), reply)
    said = None if answer is None else _json(answer)
    return Exchange(request=request, calls=calls, reply=_json(reply), actions=actions, answer=said)


def _json(value: BaseModel) -> str:
    return value.model_dump_json(by_alias=True, round_trip=True)


def _advice(left: int, repeats: int) -> str:
    if left == 1:
        return "Your next reply is your last. It must have your answer."
    if left <= _FEW_STEPS:
        return f"Only {left} replies are left. Finish, and give your answer."
    if repeats > 1:
        return "You have taken this step before. Do something else, or the work is stopped."
    return ""
