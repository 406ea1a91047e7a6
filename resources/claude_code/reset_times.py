"""Parse a limit's reset time: `3:45pm`, `Mon 12:00am`, `May 5 at 9pm (Asia/Dhaka)`."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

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
