"""The webhooks of BililiveRecorder and blrec: which files they wrote, and when a broadcast ended.

Events can be lost, repeated or out of order. So they only add to what the inbox knows, and the
inbox still waits for each file to stop growing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, TypeVar

import pydantic
import sqlalchemy as sa
from pydantic import AfterValidator, AliasPath, AwareDatetime, Field

from pipelines.stream_clips.recorders import Origin
from pipelines.stream_clips.tables import recorder_files, recorder_rooms
from resources import clock
from resources.errors import Refused
from resources.frozen import Frozen
from resources.home import Home
from resources.store.database import insert_if_new
from resources.system.files import resolve_path
from resources.text import printable

INBOX = "streams"
_KEPT = timedelta(days=30)
# A recorder closes its last file a moment after it reports the end.
_CLOSING = timedelta(minutes=1)
_Text = Annotated[str, AfterValidator(printable)]
_Payload = TypeVar("_Payload", bound=Frozen)


class OutsideFolders(Refused):
    """An event names a file that a webhook may not name."""


@dataclass(frozen=True)
class RecorderEvent:
    """What one event says. `is_live` is None if it does not tell."""

    room: str
    at: datetime
    is_live: bool | None = None
    streamer: str | None = None
    title: str | None = None
    file: str | None = None
    opened_at: datetime | None = None
    is_final: bool = False


class _BililiveData(Frozen):
    room: int = Field(alias="RoomId")
    streamer: _Text | None = Field(None, alias="Name")
    title: _Text | None = Field(None, alias="Title")
    is_live: bool | None = Field(None, alias="Streaming")  # Since its version 2.0.
    file: str | None = Field(None, alias="RelativePath")
    opened_at: AwareDatetime | None = Field(None, alias="FileOpenTime")


class _BililiveEvent(Frozen):
    type: str = Field(alias="EventType")
    at: AwareDatetime = Field(alias="EventTimestamp")
    data: _BililiveData = Field(alias="EventData")


def from_bililive_recorder(body: bytes) -> RecorderEvent | None:
    """Parse its webhook v2. A session also ends at a dropped connection, so that is no end."""
    event = _parsed(_BililiveEvent, body, "BililiveRecorder's webhook v2")
    data, is_live = event.data, {"StreamStarted": True, "StreamEnded": False}.get(event.type)
    is_of_file = event.type in ("FileOpening", "FileClosed")
    return RecorderEvent(
        room=str(data.room),
        at=event.at,
        is_live=data.is_live if is_live is None else is_live,
        streamer=data.streamer,
        title=data.title,
        file=data.file.replace("\\", "/") if is_of_file and data.file else None,
        opened_at=data.opened_at,
        is_final=event.type == "FileClosed",
    )


class _BlrecData(Frozen):
    room: int | None = Field(
        None, validation_alias=pydantic.AliasChoices("room_id", AliasPath("room_info", "room_id"))
    )
    streamer: _Text | None = Field(None, validation_alias=AliasPath("user_info", "name"))
    title: _Text | None = Field(None, validation_alias=AliasPath("room_info", "title"))
    path: str | None = None


class _BlrecEvent(Frozen):
    type: str
    date: AwareDatetime
    data: _BlrecData


_BLREC_IS_LIVE = {
    "LiveBeganEvent": True,
    "RecordingStartedEvent": True,
    "VideoFileCreatedEvent": True,
    "LiveEndedEvent": False,
    "RecordingFinishedEvent": False,
}
# It may convert a completed file and delete the original, so only the last of these is final.
_BLREC_FILES = (
    "VideoFileCreatedEvent",
    "VideoFileCompletedEvent",
    "VideoPostprocessingCompletedEvent",
)


def from_blrec(body: bytes) -> RecorderEvent | None:
    """Parse its webhook. Return None for an event that is about no room."""
    event = _parsed(_BlrecEvent, body, "blrec's webhook")
    if (data := event.data).room is None:
        return None
    return RecorderEvent(
        room=str(data.room),
        at=event.date,
        is_live=_BLREC_IS_LIVE.get(event.type),
        streamer=data.streamer,
        title=data.title,
        file=data.path if event.type in _BLREC_FILES else None,
        opened_at=event.date if event.type == _BLREC_FILES[0] else None,
        is_final=event.type == _BLREC_FILES[-1],
    )


def _parsed(payload: type[_Payload], body: bytes, called: str) -> _Payload:
    try:
        return payload.model_validate_json(body)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{name}: " for name in first["loc"][-1:])
        raise Refused(f"This is not an event of {called}. {where}{first['msg']}.") from None


def record(home: Home, event: RecorderEvent) -> None:
    """Store an event. The same one may be stored any number of times."""
    path = _allowed_path(home, event.file) if event.file else None
    now, rooms, files = clock.now(), recorder_rooms.c, recorder_files.c
    with home.store.write() as tx:
        insert_if_new(tx, recorder_rooms, {"room": event.room, "event_at": event.at})
        update = recorder_rooms.update().filter_by(room=event.room)
        names = {"streamer": event.streamer, "title": event.title}
        if names := {key: value for key, value in names.items() if value}:
            tx.execute(update, names)
        if event.is_live is not None:
            state = {"event_at": event.at, "ended_at": None if event.is_live else now}
            tx.execute(update.where(rooms.event_at <= event.at), state)
        tx.execute(recorder_files.delete().where(files.received_at < now - _KEPT))
        if path is None:
            return
        room = tx.execute(recorder_rooms.select().filter_by(room=event.room)).one()
        # As in file names, the time is the recorder's local one.
        started_at = event.opened_at and event.opened_at.replace(tzinfo=None)
        origin = Origin(
            streamer=room.streamer, room=room.room, title=room.title, started_at=started_at
        ).model_dump(mode="json")
        stem, latest = str(path.with_suffix("")), {"path": str(path), "is_final": event.is_final}
        row = {"stem": stem, "origin": origin, "received_at": now, **latest}
        if not insert_if_new(tx, recorder_files, row):
            tx.execute(recorder_files.update().filter_by(stem=stem, is_final=False), latest)


def _allowed_path(home: Home, named: str) -> Path:
    """Find a named file in the configured folders. Links and `..` cannot lead out of them."""
    folders = _folders(home)
    try:
        places = [(folder / named).resolve() for folder in folders]
        # A file is announced before it exists.
        found = max(places, key=lambda path: (path.exists(), path.parent.exists()))
    except (OSError, ValueError, RuntimeError):
        found = None
    if found is None or not _is_inside(found, folders):
        raise OutsideFolders(
            f"{printable(named)} is not in the inbox or in a folder of BACKLINE_RECORDER_FOLDERS."
        )
    return found


def _folders(home: Home) -> list[Path]:
    settings = home.settings
    own = (resolve_path(settings.start_folder, each) for each in settings.recorder_folders)
    return [folder.resolve() for folder in (*own, home.inbox / INBOX)]


def _is_inside(path: Path, folders: Sequence[Path]) -> bool:
    return any(folder in path.parents for folder in folders)


def reported_files(home: Home) -> list[Path]:
    """Return the reported files that the inbox does not see by itself."""
    *folders, inbox = _folders(home)
    with home.store.read() as tx:
        paths = map(Path, tx.scalars(sa.select(recorder_files.c.path)))
        outside = [path for path in paths if not _is_inside(path, [inbox])]
    return [path for path in outside if _is_inside(path.resolve(), folders)]


def reported_origins(tx: sa.Connection) -> Mapping[Path, Origin]:
    rows = tx.execute(recorder_files.select())
    return {Path(row.path): Origin.model_validate(row.origin) for row in rows}


def has_ended(tx: sa.Connection, room: str, fragments: Sequence[Path]) -> bool:
    """Whether the recorder has reported that these fragments are final and their broadcast over."""
    ended_at = tx.scalar(sa.select(recorder_rooms.c.ended_at).filter_by(room=room))
    if ended_at is None:
        return False
    stems = {str(path.resolve().with_suffix("")): path for path in fragments}
    known = recorder_files.select().where(recorder_files.c.stem.in_(stems))
    reported = {row.stem: row for row in tx.execute(known)}

    def is_final(stem: str, path: Path) -> bool:
        if row := reported.get(stem):
            return bool(row.is_final)
        # A file that is newer than the end belongs to a broadcast whose events were lost.
        return bool(datetime.fromtimestamp(path.stat().st_mtime, UTC) <= ended_at + _CLOSING)

    return all(is_final(stem, path) for stem, path in stems.items())
