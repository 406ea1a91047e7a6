"""The single source of the current time, and time formatting."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

_source: Callable[[], datetime] = partial(datetime.now, UTC)


def now() -> datetime:
    return _source()


def use(source: Callable[[], datetime]) -> None:
    """Read the time from `source` from now on, in this whole process."""
    global _source
    _source = source


def local(moment: datetime) -> str:
    """A moment as a person reads it, in their own time zone."""
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def zone_name() -> str:
    """The machine's time zone, as schedules name it."""
    from babel.localtime import LOCALTZ

    name = getattr(LOCALTZ, "key", None) or getattr(LOCALTZ, "zone", None)
    return str(name) if name and name != "local" else "UTC"


def clock_time(ms: int) -> str:
    """Format as `1:02:03`. Hours are always shown, or a spreadsheet would misread the minutes."""
    minutes, seconds = divmod(ms // 1000, 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
