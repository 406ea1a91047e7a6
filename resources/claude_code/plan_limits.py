"""Which of the plan's limits was hit and when it ends, from an event or from its wording."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from resources.claude_code.events import RateLimit
from resources.claude_code.reset_times import reset_time

Kind = Literal["session", "weekly", "opus", "sonnet"]

_LONGEST_BELIEVED_SECONDS = 366 * 86400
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
_WORDING = re.compile(
    r"(?:hit|reached) your (?:[\w.-]+ ){0,3}limit|out of extra usage"
    r"|(?:(?:opus|sonnet|weekly|session|5-hour|usage|spend) ){1,3}limit reached",
    re.I,
)


@dataclass(frozen=True)
class Limit:
    """`reset` is in seconds from now. Either field is None when Claude Code did not say."""

    kind: Kind | None
    reset: float | None


def find_limit(event: RateLimit | None, said: str, now: datetime) -> Limit | None:
    """The event's `status` decides: a healthy run often has an `overageStatus` of rejected."""
    worded = _in_words(said, now)
    if event is None or event.status != "rejected":
        return worded
    worded = worded or Limit(None, None)
    reset = _believed(event.resets_at - now.timestamp()) if event.resets_at else None
    return Limit(_EVENT_KINDS.get(event.kind, worded.kind), reset or worded.reset)


def _in_words(said: str, now: datetime) -> Limit | None:
    found = None if _NO_PLAN_LIMIT.search(said) else _WORDING.search(said)
    if found is None:
        return None
    kind = next((kind for word, kind in _WORD_KINDS.items() if word in found[0].lower()), None)
    moment = reset_time(said, now)
    return Limit(kind, _believed((moment - now).total_seconds()) if moment else None)


def _believed(seconds: float) -> float | None:
    return seconds if 0 < seconds < _LONGEST_BELIEVED_SECONDS else None
