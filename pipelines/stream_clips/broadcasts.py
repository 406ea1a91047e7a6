"""Groups a recorder's files into broadcasts, and decides when it has finished writing them."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from pipelines.core.kind import InboxFile
from pipelines.stream_clips import recorder_events, recorders
from pipelines.stream_clips.recorders import Origin
from resources import clock
from resources.errors import BacklineError
from resources.home import Home
from resources.progress import ignore_progress
from resources.system.processes import is_being_written

# Fragments that are further apart than this, and than `broadcast_end_seconds`, are two broadcasts.
_LONGEST_BREAK = timedelta(minutes=10)
_LONGEST_FRAGMENT = timedelta(hours=12)
# How long a file must be unchanged before a command takes it, and after it was seen to grow.
_QUIET_SECONDS, _QUIET_AFTER_GROWTH_SECONDS = 3, 10
_POLL_SECONDS = 0.25


def origins_of(home: Home, paths: Sequence[Path]) -> dict[Path, Origin]:
    """Return what each file's name says, completed by what a webhook has reported of it."""
    with home.store.read() as tx:
        reported = recorder_events.reported_origins(tx)
    origins = {}
    for path in paths:
        named = recorders.describe(path)
        if told := reported.get(path.resolve()):
            # A name that has no room is the user's own pattern, so its words are not a title.
            kept = named.model_dump(exclude_none=True) if named.room else {}
            named = told.model_copy(update=kept)
        origins[path] = named
    return origins


def group(home: Home, paths: Sequence[Path]) -> list[list[Path]]:
    """Divide files into broadcasts: those of one room, each starting as the one before ends."""
    origins = origins_of(home, paths)
    longest = max(_LONGEST_BREAK, timedelta(seconds=home.settings.broadcast_end_seconds))
    broadcasts: list[list[Path]] = []
    for room, files in _by_room(origins).items():
        if room is None:
            broadcasts += ([path] for path in files)
            continue
        # Numbered parts all carry the time at which the first one began.
        parts = defaultdict(list)
        for path in recorders.in_order(files):
            if start := origins[path].started_at:
                parts[start].append(path)
        starts = sorted(parts)
        broadcasts.append([*parts[starts[0]]])
        for before, start in pairwise(starts):
            if not _lasts_for(parts[before], start - before - longest):
                broadcasts.append([])
            broadcasts[-1] += parts[start]
    return broadcasts


def _lasts_for(parts: Sequence[Path], span: timedelta) -> bool:
    """Whether the parts are at least this long. They are read only if the answer needs it."""
    if span > _LONGEST_FRAGMENT * len(parts):
        return False
    return span <= timedelta() or sum(map(_length, parts), timedelta()) >= span


def _by_room(origins: Mapping[Path, Origin]) -> dict[str | None, list[Path]]:
    rooms = defaultdict(list)
    for path, origin in origins.items():
        rooms[_room(origin)].append(path)
    return rooms


def _room(origin: Origin) -> str | None:
    """Return what a broadcast's files have in common, or None if no recorder named this one."""
    return (origin.room or origin.streamer) if origin.started_at else None


def _length(path: Path) -> timedelta:
    """Return a fragment's length, or zero if it cannot be read."""
    with suppress(BacklineError, OSError, ImportError):
        from resources.media.containers import probe
        from resources.media.index import index_of

        claimed = (probe(path).duration_ms or 0) / 1000  # A live FLV's header often has none.
        return timedelta(seconds=claimed or index_of(path, ignore_progress).end)
    return timedelta()


def finished(home: Home, files: Sequence[InboxFile]) -> list[InboxFile]:
    """Return the inbox's new files whose broadcast has ended."""
    by_path = {file.path: file for file in files}
    done: list[InboxFile] = []
    quiet_since = clock.now() - timedelta(seconds=home.settings.broadcast_end_seconds)
    for room, paths in _by_room(origins_of(home, list(by_path))).items():
        fragments = [by_path[path] for path in paths]
        if room is None:
            done += filter(InboxFile.is_settled, fragments)
            continue
        last_change = max([each.changed_at for each in fragments] + _partial_files(room, paths))
        with home.store.read() as tx:
            is_over = last_change <= quiet_since or recorder_events.has_ended(tx, room, paths)
        if is_over and all(map(InboxFile.is_settled, fragments)):
            done += fragments
    return done


def _partial_files(room: str, fragments: Sequence[Path]) -> list[datetime]:
    """Return when the room's `.part` files last changed. The inbox itself ignores them."""
    times = []
    for folder in {path.parent for path in fragments}:
        for path in folder.glob("*.part"):
            if _room(recorders.describe(path)) == room:
                with suppress(OSError):
                    times.append(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    return times


def wait_until_written(paths: Sequence[Path], on_growth: Callable[[Path], None]) -> None:
    """Return once no file grows any more. `on_growth` is called once for each that does.

    A recording's id comes from its content, so one that is taken too early is processed twice.
    """
    for path in paths:
        with suppress(OSError):  # Submitting it says what is wrong.
            _wait_for(path, on_growth)


def _wait_for(path: Path, on_growth: Callable[[Path], None]) -> None:
    status, has_grown = path.stat(), False
    age = time.time() - status.st_mtime
    deadline = time.monotonic() + _QUIET_SECONDS - max(age, 0)
    while (is_open := is_being_written(path)) or time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS * (4 if has_grown else 1))
        size, status = status.st_size, path.stat()
        if is_open or status.st_size != size:
            if not has_grown:
                on_growth(path)
            has_grown = True
            quiet = _QUIET_SECONDS if is_open else _QUIET_AFTER_GROWTH_SECONDS
            deadline = time.monotonic() + quiet
