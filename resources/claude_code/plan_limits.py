"""Detect which plan limit was hit and when it resets, from an event or an error message."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from resources.claude_code.events import RateLimit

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
