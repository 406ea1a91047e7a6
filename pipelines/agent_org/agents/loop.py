"""The built-in agent: it calls a model and runs its tools, keeping a transcript to resume from."""

from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING, Generic

import sqlalchemy as sa
from pydantic import BaseModel

from pipelines.agent_org.agents.protocol import AgentFailed, Answer, Assignment, Journal
from pipelines.agent_org.agents.steps import Step, step_of
from pipelines.agent_org.agents.tools import Tools
from pipelines.agent_org.agents.transcript import (
    Exchange,
    Transcript,
    count_repeats,
    fit_to_context,
)
from resources.limits.account import Lease
from resources.limits.structured_model import StructuredModel
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse
from resources.sandbox import Sandbox

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

_MOST_TIMES_IN_VAIN = 3
_FEW_STEPS = 3
_USUAL_TOKENS = 800


class ToolLoop:
    """An `Agent` on any model that can reply in JSON."""

    def __init__(self, lease: Lease, client: "ModelClient", model: str, sandbox: Sandbox) -> None:
        self.lease = lease
        self.asker = StructuredModel(lease, client, model)
        self.sandbox = sandbox

    def work(self, assignment: Assignment[Answer], journal: Journal) -> Answer:
        return _Conversation(self, assignment, journal).finish()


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
        result = tools.use(action, exchanges[-1].intent, lambda intent: self._note(intent=intent))
        self._note(results=(*exchanges[-1].results, result), intent=None)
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
                raise AgentFailed(error.reason, str(error)) from None
            raise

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
