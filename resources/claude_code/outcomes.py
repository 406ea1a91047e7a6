"""Classify how a run of Claude Code ended, which plan limit it hit, and what happens next."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from enum import Enum, auto
from typing import Literal
from zoneinfo import ZoneInfo

from resources.claude_code.transcript import Interruption, RateLimit, SessionLog
from resources.llm.errors import says_no_credit
from resources.text import excerpt

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNIX = re.compile(r"limit reached\|(\d{9,11})\b", re.I)
_ISO = re.compile(r"resets (\d{4}-\d\d-\d\d[ T]\d\d:\d\d) UTC", re.I)
_INFORMAL = re.compile(
    rf"""\bresets?\s+(?:at\s+|on\s+)?
    (?:(?P<weekday>{"|".join(_WEEKDAYS)})[a-z]*,?\s+)?
    (?:(?P<month>{"|".join(_MONTHS)})[a-z]*\s+(?P<day>\d\d?),?\s+(?:\d{{4}},?\s+)?)?
    (?:at\s+)?(?P<hour>1[0-2]|0?[1-9])(?::(?P<minute>[0-5]\d))?\s*(?P<half>[ap])m\b
    (?:\s*\((?P<zone>[^()]+)\))?""",
    re.I | re.X,
)
# Times are rounded, so one that has only just passed does not mean tomorrow.
_JUST_PASSED = timedelta(hours=1)
_DAYS_AHEAD = 180
Kind = Literal["session", "weekly", "opus", "sonnet"]

_MAX_RESET_SECONDS = 366 * 86400
_EVENT_KINDS: dict[str | None, Kind] = {
    "five_hour": "session",
    "seven_day": "weekly",
    "seven_day_opus": "opus",
    "seven_day_sonnet": "sonnet",
}
# In this order, since "Opus weekly limit" leaves the other models free.
_WORD_KINDS: dict[str, Kind] = {
    "opus": "opus",
    "sonnet": "sonnet",
    "weekly": "weekly",
    "session": "session",
    "5-hour": "session",
}
_NO_PLAN_LIMIT = re.compile(r"not your usage limit", re.I)
_LIMIT_MESSAGE = re.compile(
    r"(?:hit|reached) your (?:[\w.-]+ ){0,3}limit|out of extra usage"
    r"|(?:(?:opus|sonnet|weekly|session|5-hour|usage|spend) ){1,3}limit reached",
    re.I,
)

_ABORTED = "too many classifier denials"
_UNKNOWN_SESSION = re.compile(r"no conversation found|session\b.{0,60}\bnot found", re.I)
_NO_CREDIT = re.compile(r"usage credits required|reached your specified .{0,10}API usage", re.I)
_NO_LOGIN = re.compile(r"not logged in|invalid api key|please run /login|oauth token", re.I)
_NO_SANDBOX = re.compile(r"sandbox.{0,80}(unavailable|not available|failed)|failIfUnavail", re.I)
_BAD_FLAG = re.compile(r"unknown option|option '.*' argument", re.I)


@dataclass(frozen=True)
class Limit:
    """A plan limit. `reset` is in seconds from now; a field is None if it was not reported."""

    kind: Kind | None
    reset: float | None


def find_limit(event: RateLimit | None, message: str, now: datetime) -> Limit | None:
    """Return the limit that was hit, if any.

    Only the event's `status` counts: a healthy run often has an `overageStatus` of rejected.
    The CLI also reports any passing 429 as rejected, but then names no window and no reset.
    """
    parsed = _parse_message(message, now)
    if event is None or event.status != "rejected":
        return parsed
    if not (parsed or event.kind or event.resets_at):
        return None
    parsed = parsed or Limit(None, None)
    reset = _if_plausible(event.resets_at - now.timestamp()) if event.resets_at else None
    return Limit(_EVENT_KINDS.get(event.kind, parsed.kind), reset or parsed.reset)


def _parse_message(message: str, now: datetime) -> Limit | None:
    found = None if _NO_PLAN_LIMIT.search(message) else _LIMIT_MESSAGE.search(message)
    if found is None:
        return None
    kind = next((kind for word, kind in _WORD_KINDS.items() if word in found[0].lower()), None)
    moment = reset_time(message, now)
    return Limit(kind, _if_plausible((moment - now).total_seconds()) if moment else None)


def _if_plausible(seconds: float) -> float | None:
    return seconds if 0 < seconds < _MAX_RESET_SECONDS else None


def reset_time(text: str, now: datetime) -> datetime | None:
    """Return the reset time in `text`, or None. A time without a zone is local, as in the CLI."""
    try:
        if found := _UNIX.search(text):
            return datetime.fromtimestamp(int(found[1]), UTC)
        if found := _ISO.search(text):
            return datetime.fromisoformat(found[1]).replace(tzinfo=UTC)
        if found := _INFORMAL.search(text):
            return _next_occurrence(found, ZoneInfo(found["zone"]) if found["zone"] else None, now)
    except (ValueError, KeyError, OSError):  # No such date or zone.
        pass
    return None


def _next_occurrence(match: re.Match[str], zone: tzinfo | None, now: datetime) -> datetime | None:
    hour = int(match["hour"]) % 12 + (12 if match["half"].lower() == "p" else 0)
    today = now.astimezone(zone).date()
    for ahead in range(-1, _DAYS_AHEAD):
        day = today + timedelta(days=ahead)
        if _matches_day(match, day):
            moment = datetime.combine(day, time(hour, int(match["minute"] or 0)), zone)
            if moment.astimezone(UTC) > now - _JUST_PASSED:
                return moment.astimezone(UTC)
    return None


def _matches_day(match: re.Match[str], day: date) -> bool:
    if match["month"]:
        return (_MONTHS[day.month - 1], day.day) == (match["month"].lower(), int(match["day"]))
    return not match["weekday"] or _WEEKDAYS[day.weekday()] == match["weekday"].lower()


class NextStep(Enum):
    READ_ANSWER = auto()  # It finished. The answer may still be missing.
    NEW_SESSION = auto()
    NEW_SHARE = auto()  # It used up the budget that was reserved for it.
    MORE_TURNS = auto()
    WAIT = auto()
    ADD_CREDIT = auto()
    ASK_PERSON = auto()
    RETRY = auto()
    GIVE_UP = auto()
    STOP = auto()


@dataclass(frozen=True)
class ClaudeOutcome:
    """How one run ended. `reason` is a machine-readable code."""

    next: NextStep
    reason: str
    message: str = ""
    limit: Limit | None = None


_FINISHED = ClaudeOutcome(NextStep.READ_ANSWER, "answered")
_BUDGET_USED = ClaudeOutcome(NextStep.NEW_SHARE, "budget_exceeded")
_BY_INTERRUPTION = {
    Interruption.STOPPING: ClaudeOutcome(NextStep.STOP, "abandoned"),
    Interruption.TOKENS: _BUDGET_USED,
    Interruption.TIME: ClaudeOutcome(
        NextStep.GIVE_UP, "timed_out", "Claude Code ran out of time. Raise BACKLINE_CLAUDE_SECONDS."
    ),
    Interruption.OUTPUT: ClaudeOutcome(
        NextStep.GIVE_UP, "invalid_reply", "Claude Code printed far too much, and was stopped."
    ),
}
_BY_SUBTYPE = {
    "error_max_structured_output_retries": _FINISHED,
    "error_max_budget_usd": _BUDGET_USED,
    "error_max_turns": ClaudeOutcome(
        NextStep.MORE_TURNS,
        "too_many_steps",
        "Claude Code keeps using up its turns. Its work is kept, and resuming continues it. "
        "BACKLINE_AGENT_STEPS allows more turns.",
    ),
}


def classify(transcript: SessionLog, now: datetime) -> ClaudeOutcome:
    result, interruption = transcript.result, transcript.interruption
    finished = result is not None and result.subtype == "success" and not result.is_error
    # Only the program's own words are matched, never the model's or a tool's.
    error_text = "" if finished else _error_text(transcript)
    if transcript.blocked or _ABORTED in error_text:
        actions = "; ".join(transcript.denied()) or "it did not say which"
        message = (
            f"Claude Code's classifier denied too many actions: {actions}. "
            "Review them, and resume with a note on what to do instead."
        )
        return ClaudeOutcome(NextStep.ASK_PERSON, "classifier_blocked", message)
    if not transcript.has_classifier:
        message = (
            "Claude Code refuses its commands, because auto mode's safety check does not reach it. "
            "A gateway must pass that check through."
        )
        return ClaudeOutcome(NextStep.ASK_PERSON, "auto_mode_unavailable", message)
    if interruption is Interruption.NO_AUTO_MODE:
        message = (
            f"Claude Code started in the permission mode {transcript.permission_mode!r}, not "
            "'auto'. Check that its settings and BACKLINE_CLAUDE_MODEL allow auto mode."
        )
        return ClaudeOutcome(NextStep.ASK_PERSON, "auto_mode_unavailable", message)
    if interruption and not (finished and result and result.structured_output is not None):
        return _BY_INTERRUPTION[interruption]
    if finished:
        return _FINISHED
    if result and result.subtype in _BY_SUBTYPE:
        return _BY_SUBTYPE[result.subtype]
    return _failure(transcript, error_text, now)


def _failure(transcript: SessionLog, error_text: str, now: datetime) -> ClaudeOutcome:
    result, event, error = transcript.result, transcript.rate_limit, transcript.api_error
    status = (result and result.api_error_status) or 0
    quoted = excerpt(error_text) or f"exit code {transcript.exit_code}"

    def outcome(then: NextStep, reason: str, what: str, advice: str = "") -> ClaudeOutcome:
        return ClaudeOutcome(then, reason, f"Claude Code {what} ({quoted}). {advice}".strip())

    must_buy = event is not None and event.error_code == "credits_required"
    # Through a gateway, it quotes another provider's error.
    is_empty = _NO_CREDIT.search(error_text) or says_no_credit(error_text)
    if must_buy or error == "billing_error" or status == 402 or is_empty:
        return outcome(NextStep.ADD_CREDIT, "platform_quota_exhausted", "has no credit")
    if error == "authentication_failed" or status == 401 or _NO_LOGIN.search(error_text):
        advice = "Start `claude` and log in. A key is passed on only with a gateway's address."
        return outcome(NextStep.ASK_PERSON, "not_logged_in", "is not logged in", advice)
    if limit := find_limit(event, error_text, now):
        message = f"Claude Code is at a limit ({quoted})."
        return ClaudeOutcome(NextStep.WAIT, "usage_limit", message, limit)
    if _UNKNOWN_SESSION.search(error_text):
        return outcome(NextStep.NEW_SESSION, "session_unknown", "does not know the session")
    if not transcript.streamed.tokens and _NO_SANDBOX.search(error_text):
        what = "cannot start its sandbox"
        advice = "Install what it needs: on Linux, bubblewrap and socat."
        return outcome(NextStep.ASK_PERSON, "sandbox_unavailable", what, advice)
    if result is None:
        if _BAD_FLAG.search(error_text):
            return outcome(NextStep.ASK_PERSON, "claude_outdated", "refused a flag", "Update it.")
        return outcome(NextStep.RETRY, "claude_crashed", "ended without a result")
    if result.terminal_reason == "prompt_too_long":
        advice = "Split the goal."
        return outcome(NextStep.GIVE_UP, "request_too_large", "ran out of context", advice)
    if error == "invalid_request" or (400 <= status < 500 and status not in (408, 409, 429)):
        advice = "Check BACKLINE_CLAUDE_MODEL and the account."
        return outcome(NextStep.ASK_PERSON, "request_rejected", "had its request rejected", advice)
    return outcome(NextStep.RETRY, "provider_error", "failed")


def _error_text(transcript: SessionLog) -> str:
    result = transcript.result
    words = (result.result, *(result.errors or ())) if result else ()
    return "\n".join(filter(None, words)) or transcript.stderr
