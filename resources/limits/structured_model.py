"""Asking a model for one structured answer, with one repair request."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import sqlalchemy as sa

from resources.digest import digest
from resources.errors import ErrorKind
from resources.frozen import Frozen
from resources.limits.account import Lease, Meter
from resources.limits.holds import Held
from resources.limits.tables import unusable_replies
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Answer, Message, Prompt, Question, Reply
from resources.llm.replies import Declined, Malformed
from resources.store.database import upsert
from resources.text import storable

if TYPE_CHECKING:
    from resources.llm.client import ModelClient

Save = Callable[[sa.Connection, Answer], None]
Problem = Malformed | str | None


class UnusableReply(Frozen):
    """A reply that needs a repair. `max_tokens` is the limit for that repair.

    `refused` is the provider's own verdict, which is final. `declined` is read from the text.
    """

    text: str
    problem: str
    cut_off: bool
    refused: bool
    is_repair: bool
    max_tokens: int
    declined: bool = False


class StructuredModel:
    """Asks on behalf of one item. Thread-safe.

    A question gets at most two billed replies, however often it is asked. An unusable reply is
    stored with its cost, so after a wait or a crash the next call is its repair request.
    """

    def __init__(
        self, lease: Lease, client: "ModelClient", model: str, max_tokens: int | None = None
    ) -> None:
        self._lease = lease
        self._client = client
        self._meter = Meter(lease, client, model)
        self._max_tokens = max_tokens or lease.home.settings.max_tokens
        with lease.home.store.read() as tx:
            rows = tx.execute(unusable_replies.select().filter_by(item_id=lease.item_id))
            self._unusable = {
                row.question: (UnusableReply.model_validate(row.reply), row.is_final)
                for row in rows
            }

    def turn(self) -> AbstractContextManager[None]:
        return self._client.turn(self._lease.stopping)

    def ask(
        self,
        subject: str,
        question: Question[Answer],
        save: Save[Answer],
        *,
        may_repair: bool = True,
    ) -> None:
        """Call `save` in the transaction that records the cost, so both are stored or neither."""
        key = digest(subject, [each.content for each in question.prompt.messages], length=32)
        last, is_final = self._unusable.get(key, (None, False))
        # An answer with a flaw is used if its repair brings nothing better.
        flawed = _judge(question, last.text)[0] if last and not last.refused else None
        billed = False
        while last is None or not is_final:
            prompt, least, most = self._next_request(question, last)
            try:
                ticket, reply = self._meter.send(subject, prompt, least, most)
            except (ModelError, Held, CallAborted) as error:
                if flawed is not None:
                    break
                if isinstance(error, ModelError):
                    error.maybe_billed |= billed
                raise
            billed, is_repair = True, last is not None
            unread = reply.refusal or reply.oversize
            answer, problem = (None, unread) if unread else _judge(question, reply.text)
            is_final = is_repair or not may_repair or bool(reply.refusal)
            accepted = answer if is_final or problem is None else None
            if accepted is None and is_final:
                accepted = flawed
            with self._lease.fenced() as tx:
                self._meter.settle(tx, ticket, reply)
                if accepted is not None:
                    self._accept(tx, key, save, accepted)
                    # A model that thinks at length needs the larger limit for every question.
                    self._max_tokens = max(self._max_tokens, most)
                    return
                # If a budget lowered the limit, the repair tries the full one, not a larger one.
                grow = reply.cut_off and ticket.quote.max_tokens == most
                last = _unusable(reply, problem, is_repair, most * 2 if grow else most)
                row = {"item_id": self._lease.item_id, "question": key, "is_final": is_final}
                upsert(tx, unusable_replies, row | {"reply": last.model_dump()})
            self._unusable[key], flawed = (last, is_final), answer
        if flawed is None:
            assert last is not None
            raise _error(last)
        with self._lease.fenced() as tx:
            self._accept(tx, key, save, flawed)

    def _next_request(
        self, question: Question[Answer], last: UnusableReply | None
    ) -> tuple[Prompt, int, int]:
        """Return the prompt, and the least and most reply tokens to ask with."""
        if last is None:
            return question.prompt, question.prompt.usual_tokens, self._max_tokens
        if last.cut_off:
            return question.prompt, self._max_tokens, max(last.max_tokens, self._max_tokens)
        return _repair_prompt(question, last), question.prompt.usual_tokens, self._max_tokens

    def _accept(self, tx: sa.Connection, key: str, save: Save[Answer], answer: Answer) -> None:
        save(tx, answer)
        if self._unusable.pop(key, None):
            mine = {"item_id": self._lease.item_id, "question": key}
            tx.execute(unusable_replies.delete().filter_by(**mine))


def forget_failed_questions(tx: sa.Connection, item_id: str) -> None:
    """Let an item's failed questions be asked anew. Those that await a repair still get one."""
    tx.execute(unusable_replies.delete().filter_by(item_id=item_id, is_final=True))


def _judge(question: Question[Answer], text: str) -> tuple[Answer | None, Problem]:
    """Return the answer, if there is one, and what is wrong with the reply."""
    try:
        answer = question.read(text)
    except Malformed as problem:
        return None, problem
    return answer, question.flaw(answer)


def _unusable(reply: Reply, problem: Problem, is_repair: bool, most: int) -> UnusableReply:
    return UnusableReply(
        text=reply.text,
        problem=storable(str(problem or "")),
        cut_off=reply.cut_off,
        refused=bool(reply.refusal),
        is_repair=is_repair,
        max_tokens=most,
        declined=isinstance(problem, Declined),
    )


def _repair_prompt(question: Question[Answer], reply: UnusableReply) -> Prompt:
    prompt = question.prompt
    request = (
        f"That reply cannot be used: {reply.problem}. Send the whole JSON object again, mended."
    )
    if question.restate:
        request += f" The request was:\n{prompt.messages[-1].content}"
    sent = Message("assistant", reply.text[-4000:] or "(nothing)")
    return prompt.followed_by(sent, Message("user", request))


def _error(reply: UnusableReply) -> ModelError:
    if reply.refused:
        return ModelError(ErrorKind.REJECTED, "refused", f"The model refused: {reply.problem}")
    if reply.cut_off:
        message = "The model's reply was cut off. Raise BACKLINE_MAX_TOKENS, or turn thinking off."
        return ModelError(ErrorKind.REJECTED, "reply_cut_off", message)
    also = ", also after a repair request" if reply.is_repair else ""
    message = f"The model's reply was unusable{also}: {reply.problem}."
    return ModelError(ErrorKind.REJECTED, "refused" if reply.declined else "invalid_reply", message)
