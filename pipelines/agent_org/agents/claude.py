"""The agent that hands the work to the user's own Claude Code, within the budgets and quotas."""

import json
import uuid
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from pydantic import BaseModel, Field, ValidationError

from pipelines.agent_org.agents.protocol import (
    AgentFailed,
    Answer,
    Assignment,
    Journal,
    Log,
    NeedsPerson,
    Verb,
    prose_of,
)
from resources import clock
from resources.claude_code import process
from resources.claude_code.outcomes import ClaudeOutcome, NextStep, classify
from resources.claude_code.process import CannotStart, Start
from resources.claude_code.shell import SandboxedShell, masked
from resources.claude_code.transcript import Activity, SessionUsage, charge
from resources.errors import ErrorKind
from resources.frozen import Frozen
from resources.limits import budgets, ledger
from resources.limits.account import Account, Lease, Ticket
from resources.limits.ledger import Quote
from resources.llm.errors import CallAborted, ModelError
from resources.llm.messages import Usage, estimate_tokens
from resources.reply_limits import MAX_ANSWER_CHARACTERS
from resources.sandbox import Sandbox
from resources.text import excerpt

ACCOUNT = "claude-code"
# The ledger's name for whichever model the CLI picks by itself.
_ITS_DEFAULT = "claude-code"
# How often a conversation may reach the turn cap before a person is asked.
_MAX_TURN_CAPS = 3
_VERBS = {
    "text": Verb.SAYS,
    "output": Verb.SEES,
    "Read": Verb.READS,
    "Glob": Verb.SEARCHES,
    "Grep": Verb.SEARCHES,
    "Edit": Verb.WRITES,
    "Write": Verb.WRITES,
    "NotebookEdit": Verb.WRITES,
    "Bash": Verb.RUNS,
}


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


class ClaudeCode:
    """An `Agent` that runs Claude Code. Each start of the program is one row of the ledger."""

    def __init__(
        self, lease: Lease, model: str | None, sandbox: Sandbox, checkout: Path, *, confined: bool
    ) -> None:
        self._lease = lease
        self._settings = lease.home.settings
        self._sandbox = sandbox
        self._checkout = checkout
        self._confined = confined
        fallback = self._settings.claude_fallback_model
        self._account = Account(lease, ACCOUNT, model or _ITS_DEFAULT, fallback)

    def work(self, assignment: Assignment[Answer], journal: Journal) -> Answer:
        number = len(assignment.requests)
        conversation = Conversation.model_validate(journal.load() or {})
        if assignment.folder:
            shell = _text("shell").format(checkout=self._checkout)
            assignment = replace(assignment, instructions=f"{assignment.instructions}\n\n{shell}")
        caps, is_capped = 0, False
        while number not in conversation.answers:
            prompt = _text("out_of_turns") if is_capped else conversation.prompt(assignment)
            conversation, ending = self._start_once(assignment, journal, conversation, prompt)
            caps += (is_capped := ending.next is NextStep.MORE_TURNS)
            if caps == _MAX_TURN_CAPS:
                raise NeedsPerson(ending.reason, ending.message)
        return assignment.shape.model_validate_json(json.dumps(conversation.answers[number]))

    def _start_once(
        self, assignment: Assignment[Any], journal: Journal, conversation: Conversation, prompt: str
    ) -> tuple[Conversation, ClaudeOutcome]:
        """Run the program once. Raises unless there is an answer or another start may give one."""
        quote = Quote(self._account.current_model(), None, Usage(estimate_tokens(prompt), 0), 0)
        remaining = partial(budgets.reserve_remaining, item_id=self._lease.item_id, quote=quote)
        ticket = self._account.reserve(assignment.subject, remaining)
        start = self._start(assignment, conversation, prompt, ticket.quote)
        before = conversation
        conversation = before.but(session=start.session, begun=len(assignment.requests))
        with self._lease.fenced() as tx:
            _save(tx, journal, conversation)

        def used(so_far: SessionUsage) -> None:
            """Record usage as it is reported, so that it survives a kill."""
            nonlocal ticket
            with self._lease.fenced() as tx:
                self._account.mark_served(tx, ticket)
                ledger.report(tx, ticket.call_id, None, so_far.usage, None)
                charged = conversation.charged.plus_tokens(so_far)
                _save(tx, journal, conversation.but(charged=charged))
            ticket = replace(ticket, is_probe=False)

        acted = partial(_log, assignment.log, assignment.folder)
        try:
            transcript = process.run(self._settings, start, self._lease.stopping, used, acted)
        except CannotStart as error:
            with self._lease.fenced() as tx:
                ledger.withdraw(tx, ticket.call_id)
                _save(tx, journal, before)
            raise NeedsPerson("claude_unavailable", str(error)) from error

        bill, charged = charge(
            conversation.charged, transcript.streamed, transcript.result, transcript.version
        )
        mask = self._sandbox.inputs.mask_source
        ending = classify(transcript, clock.now())
        ending = replace(ending, message=mask(ending.message))
        denied = tuple(dict.fromkeys((*conversation.denied, *map(mask, transcript.denied()))))
        conversation = conversation.but(charged=charged, denied=denied)
        if ending.next is NextStep.READ_ANSWER:
            given = masked(transcript.result and transcript.result.structured_output, mask)
            conversation, ending = _read_answer(conversation, ending, given, assignment.shape)
        elif ending.next is NextStep.NEW_SESSION:
            conversation = conversation.without_session()
            ending = ending if start.resume else replace(ending, next=NextStep.RETRY)
        elif ending.next is NextStep.NEW_SHARE and not transcript.interruption:
            conversation, ending = _check_cap(conversation, ending, start, bill, ticket.quote)
        elif ending.reason == "request_too_large":
            conversation = conversation.without_session()

        def settle(tx: sa.Connection) -> bool:
            ledger.report(tx, ticket.call_id, ending.reason, bill.usage, bill.usd)
            _save(tx, journal, conversation)
            return self._park(tx, ticket, ending)

        self._account.commit(settle)
        if start.shell and start.shell.error:
            raise start.shell.error
        if answer := conversation.answers.get(conversation.begun):
            assignment.log(Verb.ANSWERS, prose_of(answer))
        _raise_for(ending)
        return conversation, ending

    def _start(
        self, assignment: Assignment[Any], conversation: Conversation, prompt: str, quote: Quote
    ) -> Start:
        # Always the same place, since an older CLI finds a session only from where it began.
        empty = self._lease.home.path / "claude"
        empty.mkdir(exist_ok=True)
        carried = (conversation.charged.usd or 0) if conversation.cap_includes_charged else 0
        return Start(
            session=conversation.session or str(uuid.uuid4()),
            resume=conversation.session is not None,
            prompt=prompt,
            schema={**assignment.shape.model_json_schema(), "title": assignment.shape.__name__},
            folder=assignment.folder or empty,
            shell=self._shell(assignment.folder) if assignment.folder else None,
            confined=self._confined,
            model=None if quote.model == _ITS_DEFAULT else quote.model,
            max_turns=self._settings.agent_steps,
            max_usd=None if quote.share.usd is None else quote.share.usd + carried,
            max_tokens=quote.share.tokens,
        )

    def _shell(self, folder: Path) -> SandboxedShell:
        seconds = self._settings.test_seconds
        return SandboxedShell(self._sandbox, folder.resolve(), self._checkout, seconds)

    def _park(self, tx: sa.Connection, ticket: Ticket, ending: ClaudeOutcome) -> bool:
        account, model = self._account, ticket.quote.model
        if ending.next is NextStep.READ_ANSWER:
            account.mark_served(tx, ticket)
        if ending.next is NextStep.ADD_CREDIT:
            account.park_for_credit(tx, ending.reason, ending.message)
            return True
        if ending.limit is None:
            return False
        kind, reset = ending.limit.kind, ending.limit.reset
        if kind == "opus" or kind == "sonnet":
            another = kind not in self._settings.claude_fallback_model.lower()
            if another and account.fall_back(model, reset):
                return False
            account.park_for_quota(tx, ticket, ending.message, account.shortest_wait(model, reset))
        else:
            account.park_for_quota(tx, ticket, ending.message, reset, kind)
        return True


def _log(log: Log, folder: Path | None, activity: Activity) -> None:
    text = activity.text.replace(f"{folder}/", "") if folder else activity.text
    if verb := _VERBS.get(activity.kind):
        log(verb, text)
    elif activity.kind != "StructuredOutput":  # The answer is logged once it is accepted.
        log(Verb.RUNS, f"{activity.kind} {text}")


def _save(tx: sa.Connection, journal: Journal, conversation: Conversation) -> None:
    answered = conversation.begun in conversation.answers
    journal.save(tx, conversation.model_dump(mode="json"), answered=answered)


def _read_answer(
    conversation: Conversation, ending: ClaudeOutcome, given: object, shape: type[BaseModel]
) -> tuple[Conversation, ClaudeOutcome]:
    if not (problem := _problem_with(given, shape)):
        answers = {**conversation.answers, conversation.begun: given}
        return conversation.but(answers=answers, problem=None), ending
    if conversation.problem is None:
        return conversation.but(problem=problem), ending
    message = f"Claude Code's answer was unusable, also after a repair request: {problem}."
    return conversation.but(problem=None), ClaudeOutcome(NextStep.GIVE_UP, "invalid_reply", message)


def _problem_with(answer: object, shape: type[BaseModel]) -> str | None:
    if answer is None:
        return "it has no structured output"
    if len(json.dumps(answer, ensure_ascii=False)) > MAX_ANSWER_CHARACTERS:
        return f"it is over the limit of {MAX_ANSWER_CHARACTERS:,} characters"
    try:
        shape.model_validate_json(json.dumps(answer))
    except ValidationError as error:
        flaws = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return excerpt("; ".join(flaws))
    return None


def _check_cap(
    conversation: Conversation,
    ending: ClaudeOutcome,
    start: Start,
    bill: SessionUsage,
    quote: Quote,
) -> tuple[Conversation, ClaudeOutcome]:
    """Handle a stop at the money cap, so that one with money left does not repeat for ever."""
    if quote.share.usd and (bill.usd or 0) >= quote.share.usd / 2:
        return conversation, ending
    if start.resume and not conversation.cap_includes_charged:
        return conversation.but(cap_includes_charged=True), ending
    message = "Claude Code stopped at a money limit, with room left in Backline's budgets."
    message += " Check its own settings."
    return conversation, ClaudeOutcome(NextStep.ASK_PERSON, ending.reason, message)


def _raise_for(ending: ClaudeOutcome) -> None:
    match ending.next:
        case NextStep.STOP:
            raise CallAborted
        case NextStep.ASK_PERSON:
            raise NeedsPerson(ending.reason, ending.message)
        case NextStep.GIVE_UP:
            raise AgentFailed(ending.reason, ending.message)
        case NextStep.RETRY:
            raise ModelError(ErrorKind.TRANSIENT, ending.reason, ending.message)
