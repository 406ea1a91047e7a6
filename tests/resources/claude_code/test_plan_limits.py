import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from resources.claude_code.outcomes import Limit, find_limit, reset_time
from resources.claude_code.transcript import RateLimit

NOW = datetime(2026, 1, 30, 12, tzinfo=UTC)  # A Friday.
HIT = "You've hit your"


@pytest.fixture(autouse=True)
def _nine_hours_ahead():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("separator", ["·", "-", "∙"])
@pytest.mark.parametrize(
    ("text", "kind", "utc"),
    [
        (f"{HIT} session limit · resets 3:45pm", "session", "01-31 06:45"),
        (f"{HIT} weekly limit · resets Mon 12:00am", "weekly", "02-01 15:00"),
        (f"{HIT} Opus limit · resets 3:45pm", "opus", "01-31 06:45"),
        (f"{HIT} session limit · resets 9:50am (America/New_York)", "session", "01-30 14:50"),
        (f"{HIT} Sonnet limit", "sonnet", None),
        (f"{HIT} limit · resets 1:30am (Asia/Dhaka)", None, "01-30 19:30"),
        (f"{HIT} limit · resets Feb 4, 9pm (Africa/Johannesburg)", None, "02-04 19:00"),
        (f"{HIT} limit · resets May 5 at 9pm (America/New_York)", None, "05-06 01:00"),
        ("You're out of extra usage · resets May 2, 2pm (Asia/Jerusalem)", None, "05-02 11:00"),
        ("Weekly limit reached · resets Feb 2, 7pm (Europe/Moscow)", "weekly", "02-02 16:00"),
        ("5-hour limit reached · resets 5am", "session", "01-30 20:00"),
        (
            "Claude usage limit reached. Your limit will reset at 3pm (America/Bogota).",
            None,
            "01-30 20:00",
        ),
        ("Claude AI usage limit reached|1769781600", None, "01-30 14:00"),
        ("spend limit reached (daily; resets 2026-01-31 00:00 UTC)", None, "01-31 00:00"),
        ("Opus weekly limit reached · resets 12pm (UTC)", "opus", None),
        (f"{HIT} limit · resets 3pm (Nowhere/Land)", None, None),
        (f"{HIT} limit · resets 3pm (../../zone)", None, None),
        (f"{HIT} limit · resets Feb 30, 3pm", None, None),
        (f"{HIT} limit · resets Jan 29, 3pm", None, None),
    ],
)
def test_each_wording_gives_its_kind_and_reset(text, kind, utc, separator):
    moment = utc and datetime.fromisoformat(f"2026-{utc}Z")

    found = find_limit(None, text.replace("·", separator), NOW)

    assert found == Limit(kind, moment and (moment - NOW).total_seconds())


def test_a_date_in_january_is_next_years_in_december():
    now = datetime(2026, 12, 30, tzinfo=UTC)

    assert reset_time("resets Jan 2, 7pm (UTC)", now) == datetime(2027, 1, 2, 19, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "API Error: Server is temporarily limiting requests (not your usage limit)",
        "API Error: Request rejected (429)",
        "Repeated 529 Overloaded errors",
        "Context limit reached",
    ],
)
def test_other_errors_are_no_plan_limit(text):
    assert find_limit(RateLimit(status="allowed_warning"), text, NOW) is None


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"rateLimitType": "seven_day", "resetsAt": NOW.timestamp() + 60}, Limit("weekly", 60)),
        ({"rateLimitType": "seven_day_opus", "resetsAt": 1}, Limit("opus", 3600)),
        ({"rateLimitType": "overage", "resetsAt": 1e300}, Limit("session", 3600)),
        ({}, Limit("session", 3600)),
    ],
)
def test_a_rejected_event_decides_and_the_words_fill_its_gaps(fields, expected):
    event = RateLimit(status="rejected", **fields)

    assert find_limit(event, f"{HIT} session limit · resets 1pm (UTC)", NOW) == expected


def test_any_moment_is_read_back_from_each_way_of_writing_it():
    rng = random.Random(7)
    zones = ["UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Auckland", "Europe/London"]
    forms = {"": 21 * 60, "%a ": 6 * 1440, "%b %-d, ": 30 * 1440, "%b %-d at ": 30 * 1440}
    for _ in range(1000):
        now = NOW + timedelta(minutes=rng.randrange(3 * 525_600))
        form, zone = rng.choice(list(forms)), rng.choice(zones)
        moment = now + timedelta(minutes=rng.randint(1, forms[form]))
        local = moment.astimezone(ZoneInfo(zone))
        minutes = f":{local.minute:02}" if local.minute else ""
        half = "am" if local.hour < 12 else "pm"
        text = f"resets {local.strftime(form)}{local.hour % 12 or 12}{minutes}{half} ({zone})"

        # An hour that the clocks repeat is read as its first time.
        assert reset_time(text, now) == local.replace(fold=0).astimezone(UTC), text


def test_mangled_wording_never_raises_or_gives_a_time_in_the_past():
    rng = random.Random(8)
    pieces = (
        "resets |at |Mon |Feb |31|, |9|12|:|60|pm|am| |(|)|/|UTC|America|\0|2026-13-09 00:00 UTC"
    )
    for _ in range(3000):
        tail = "".join(rng.choices(pieces.split("|"), k=rng.randrange(8)))

        found = find_limit(None, f"{HIT} limit · resets {rng.choice(['', '9pm ('])}{tail})", NOW)

        assert found.reset is None or found.reset > 0
