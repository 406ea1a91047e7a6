"""Detect which plan limit was hit and when it resets, from an event or an error message."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from resources.claude_code.events import RateLimit
from resources.claude_code.reset_times import reset_time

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


@dataclass(frozen=True)
class Limit:
    """A plan limit. `reset` is in seconds from now; a field is None if it was not reported."""

    kind: Kind | None
    reset: float | None


def find_limit(event: RateLimit | None, message: str, now: datetime) -> Limit | None:
    """Return the limit that was hit, if any.

    Only the event's `status` counts: a healthy run often has an `overageStatus` of rejected.
    """
    parsed = _parse_message(message, now)
    if event is None or event.status != "rejected":
        return parsed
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
