"""Asking a model for one structured answer, with one attempt at repair."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import sqlalchemy as sa

from resources.limits.account import Lease
from resources.limits.holds import Held
from resources.limits.meter import Meter
from resources.llm.errors import CallAborted, ErrorKind, ModelError
from resources.llm.messages import Answer, Message, Prompt, Question, Reply
from resources.llm.replies import Malformed

if TYPE_CHECKING:
    from resources.llm.client import ModelClient


class StructuredModel:
    """Asks on behalf of one item. Thread-safe."""

    def __init__(self, lease: Lease, client: "ModelClient", model: str) -> None:
        self._lease = lease
        self._client = client
        self._meter = Meter(lease, client, model)
        self._room = lease.home.settings.max_tokens

    def turn(self) -> AbstractContextManager[None]:
        return self._client.turn(self._lease.stopping)

    def ask(
        self,
        subject: str,
        question: Question[Answer],
        keep: Callable[[sa.Connection, Answer], None],
        *,
        may_repair: bool = True,
    ) -> None:
        """Call `keep` in the transaction that records the cost, so both are saved or neither."""
        prompt, least, most = question.prompt, question.prompt.usual_tokens, self._room
        usable: Answer | None = None
        for is_repair in (False, True) if may_repair else (False,):
            try:
                ticket, reply = self._meter.send(subject, prompt, least, most)
            except (ModelError, Held, CallAborted):
                if usable is None:
                    raise
                break
            answer, problem = _judge(question, reply)
            done = answer is not None and (is_repair or problem is None)
            with self._lease.fenced() as tx:
                self._meter.settle(tx, ticket, reply)
                if answer is not None and done:
                    keep(tx, answer)
            if done:
                # A model that thinks at length needs the larger room for every line.
                self._room = max(self._room, most)
                return
            usable = answer if answer is not None else usable
            if reply.refusal:
                break
            if reply.cut_off:
                least, most = most, (most * 2 if ticket.quote.max_tokens == most else most)
            else:
                prompt = _repair(question, reply, problem)
        if usable is None:
            raise _unusable(reply, problem, repaired=may_repair)
        with self._lease.fenced() as tx:
            keep(tx, usable)


def _judge(question: Question[Answer], reply: Reply) -> tuple[Answer | None, str | None]:
    if reply.refusal:
        return None, reply.refusal
    try:
        answer = question.read(reply.text)
    except Malformed as problem:
        return None, str(problem)
    return answer, question.flaw(answer)


def _repair(question: Question[Answer], reply: Reply, problem: str | None) -> Prompt:
    prompt = question.prompt
    request = f"That reply cannot be used: {problem}. Send the whole JSON object again, mended."
    if question.restate:
        request += f" The request was:\n{prompt.messages[-1].content}"
    sent = Message("assistant", reply.text[-4000:] or "(nothing)")
    return prompt.followed_by(sent, Message("user", request))


def _unusable(reply: Reply, problem: str | None, *, repaired: bool) -> ModelError:
    if reply.refusal:
        return ModelError(ErrorKind.REJECTED, "refused", f"The model refused: {reply.refusal}")
    if reply.cut_off:
        message = "The model's reply was cut off. Raise BACKLINE_MAX_TOKENS, or turn thinking off."
        return ModelError(ErrorKind.REJECTED, "reply_cut_off", message)
    also = ", also after a request to mend it" if repaired else ""
    message = f"The model's reply was unusable{also}: {problem}."
    return ModelError(ErrorKind.REJECTED, "invalid_reply", message)
