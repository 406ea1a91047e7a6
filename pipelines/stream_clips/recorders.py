"""Parses recorders' file and folder names, and sorts a recording's fragments."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from resources.frozen import Frozen

# Bounded to plausible years, so that a room number is seldom a date.
_DATE = re.compile(
    r"(?<!\d)(?P<year>20[0-4]\d)"
    r"(?:(?P<packed>\d{4})|[-_./年 ](?P<month>\d\d?)[-_./月 ](?P<day>\d\d?)(?!\d)日?)"
    r"(?:(?:[-_T ]| at )?(?P<hour>\d\d)(?P<gap>[-_.:：]?)(?P<minute>\d\d)(?P=gap)(?P<second>\d\d))?"
    r"(?!\d)",
    re.ASCII,
)
_EXTENSIONS = re.compile(r"(?:\.(?:[a-z][a-z\d]{1,3}|3gp))?(?:\.part)?$", re.IGNORECASE)
_BILILIVE_RECORDER = re.compile(
    r"录制-(?P<room>\d+)-(?P<time>\d{8}-\d{6})(?:-(?P<ms>\d{3})(?=-|$))?(?:-(?P<title>.*))?"
)
_BLREC = re.compile(r"blive_(?P<room>\d+)_(?P<time>\d{4}-\d\d-\d\d-\d{6})(?:_?\(\d+\))?")
_BILIUP = re.compile(r"(?P<name>.*)(?P<time>\d{4}-\d\d-\d\dT\d\d_\d\d_\d\d)")
_DOUYIN_LIVE_RECORDER = re.compile(
    r"(?P<name>.+)_(?P<time>\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d)(?:_\d{3,})?"
)
_OBS = re.compile(r"(?:Replay[ _])?(?P<time>\d{4}-\d\d-\d\d[ _]\d\d-\d\d-\d\d)(?: ?\(\d+\))?")


class Origin(Frozen):
    """What a name says. `started_at` is the recorder's local time, or midnight for a bare date."""

    streamer: str | None = None
    room: str | None = None
    title: str | None = None
    started_at: datetime | None = None


def describe(path: Path) -> Origin:
    """Parse a path, without opening the file. Fields that it does not give are None."""
    stem, folder = _stem(path), _storable(path.absolute().parent.name)
    if name := _BILILIVE_RECORDER.fullmatch(stem):
        started_at = _parse_time(name["time"])
        return Origin(
            streamer=_owner_of(name["room"], folder),
            room=name["room"],
            title=(name["title"] or "").strip() or None,
            started_at=started_at and started_at.replace(microsecond=int(name["ms"] or 0) * 1000),
        )
    if name := _BLREC.fullmatch(stem):
        streamer = _owner_of(name["room"], folder)
        return Origin(streamer=streamer, room=name["room"], started_at=_parse_time(name["time"]))
    if name := _OBS.fullmatch(stem):
        return Origin(started_at=_parse_time(name["time"]))
    if name := _BILIUP.fullmatch(stem):
        streamer = name["name"].strip(" _-") or None
        return Origin(streamer=streamer, started_at=_parse_time(name["time"]))
    if name := _DOUYIN_LIVE_RECORDER.fullmatch(stem):
        streamer, title = _streamer_and_title(name["name"], folder)
        return Origin(streamer=streamer, title=title, started_at=_parse_time(name["time"]))
    return Origin(title=stem.strip() or None, started_at=_parse_time(stem))


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Sort by time, then by part number. Names with neither keep the given order."""
    given = list(paths)
    times = {path: describe(path).started_at for path in given}
    is_dated = all(times.values())
    by_time: dict[datetime | None, list[Path]] = {}
    for path in given:
        by_time.setdefault(times[path] if is_dated else None, []).append(path)
    return [path for time in sorted(by_time, key=str) for path in _by_part(by_time[time])]


def _by_part(paths: list[Path]) -> list[Path]:
    """Sort by number, if the names differ in nothing else."""
    # The first part often has no number: "live", "live (2)".
    words = {re.sub(r"(?:part|pt|p)?[\W_]*\d+|[\W_]", "", _stem(p).casefold()) for p in paths}
    if len(words) > 1:
        return paths
    return sorted(paths, key=lambda path: [int(n) for n in re.findall(r"\d+", _stem(path))])


def _stem(path: Path) -> str:
    return _EXTENSIONS.sub("", _storable(path.name), count=1)


def _storable(name: str) -> str:
    """Replace control characters and surrogates, which JSON and the database cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "\ufffd", name)


def _owner_of(room: str, folder: str) -> str | None:
    owned = re.fullmatch(rf"{room} ?- ?(.+)", folder)
    return owned[1] if owned else None


def _streamer_and_title(name: str, folder: str) -> tuple[str | None, str | None]:
    """Split a name into streamer and title. Both may hold underscores, so use the folder."""
    if name == folder or "_" not in name:
        return name, None
    if folder and name.startswith(f"{folder}_"):
        return folder, name.removeprefix(f"{folder}_") or None
    return None, name


def _parse_time(text: str) -> datetime | None:
    for found in _DATE.finditer(text):
        packed = found["packed"]
        month, day = (packed[:2], packed[2:]) if packed else found.group("month", "day")
        date = f"{found['year']}-{month:0>2}-{day:0>2}"
        for written in ("{}T{}:{}:{}".format(date, *found.group("hour", "minute", "second")), date):
            try:
                return datetime.fromisoformat(written)
            except ValueError:
                continue
    return None
