"""Streams in the console: the submit form, and a stream's steps, review editor and clips."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pydantic
import sqlalchemy as sa
from anyio import from_thread
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from pipelines.core.web import Fields, ItemPage, SubmitForm, Web
from pipelines.core.web.pages import FILE_HEADERS, Form, action, home_of, item_of
from pipelines.stream_clips import commands, recorder_events, review
from pipelines.stream_clips.recorder_events import OutsideFolders, RecorderEvent
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.request import StreamRequest
from pipelines.stream_clips.songs import StreamSong
from pipelines.stream_clips.states import RUN_ORDER
from resources.errors import Refused
from resources.progress import ProgressCallback, throttled

if TYPE_CHECKING:
    from resources.media.previews import RecordingPreview

_CUTS = pydantic.TypeAdapter(list[review.Cut])
PIECE_MS = 10_000
# A recording's id comes from its content, so a piece of it never changes.
_CACHED = {**FILE_HEADERS, "Cache-Control": "private, max-age=3600"}
_CLIENT_CLOSED = 499
_KEPT_OPEN = 2
# Opening reads gigabytes, so requests that arrive together wait for one reading.
_opening = threading.Lock()
_open: dict[tuple[object, ...], "RecordingPreview"] = {}


# The address of a sound, a picture or a clip holds a number, never a path.


class StreamPage(ItemPage):
    failed_states = ("failed_manual", "failed_retryable")

    def context(self, request: Request, tx: sa.Connection, item: Fields) -> Fields:
        stream = Stream.load(tx, item["id"])
        listed = review.current_set_list(stream)
        return {
            "stream_steps": sorted(item["steps"], key=lambda step: RUN_ORDER.index(step["name"])),
            "clips": [(n, song) for n, song in enumerate(stream.songs or (), 1) if song.clip],
            "has_song_videos": bool(stream.journals.get("bilibili", {}).get("songs")),
            "listed": listed,
            "is_unapproved": listed and review.is_unapproved(stream, listed),
            "songs": listed and list(map(_for_editor, listed.songs)),
            "recording": {
                "id": stream.id,
                "duration": stream.duration_ms,
                "stretches": [(s.start_ms, s.end_ms, s.sound) for s in stream.timeline or ()],
                "leftOut": [{**m.model_dump(), "message": m.words} for m in stream.left_out or ()],
                "pieceMs": PIECE_MS,
                "shortest": review.SHORTEST_MS,
            },
            "longest_name": review.LONGEST_NAME,
        }


def _for_editor(song: StreamSong) -> Fields:
    doubts = [{"at_ms": doubt.at_ms, "message": doubt.words} for doubt in song.doubts]
    return {**song.model_dump(exclude={"named_by", "named_in"}), "doubts": doubts}


def approve(request: Request, form: Form) -> str:
    item = item_of(request, "stream")
    try:
        cuts = _CUTS.validate_json(form.text("songs") or "")
    except pydantic.ValidationError:
        raise Refused("The songs must be a JSON list, each with start_ms and end_ms.") from None
    review.approve(home_of(request), item, cuts, form.text("version") or "")
    return f"/items/{item.id}"


def webhook(path: str, parse: Callable[[bytes], RecorderEvent | None]) -> Route:
    """A recorder's route. It answers in plain text, which the recorder writes to its log."""

    def receive(request: Request, body: bytes) -> Response:
        try:
            if event := parse(body):
                recorder_events.record(home_of(request), event)
        except Refused as error:
            return PlainTextResponse(str(error), 403 if isinstance(error, OutsideFolders) else 400)
        return Response(status_code=204)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(receive, request, await request.body())

    return Route(path, endpoint, methods=["POST"])


def sound(request: Request) -> Response:
    start_ms = request.path_params["number"] * PIECE_MS
    piece = _preview(request, start_ms).sound(start_ms, start_ms + PIECE_MS)
    return Response(piece, media_type="audio/wav", headers=_CACHED)


def still(request: Request) -> Response:
    at_ms = request.path_params["ms"]
    if picture := _preview(request, at_ms).still(at_ms, _until_disconnected(request)):
        return Response(picture, media_type="image/jpeg", headers=_CACHED)
    return Response(status_code=204, headers=_CACHED)


def clip(request: Request) -> Response:
    stream, number = _stream(request), request.path_params["number"]
    path = {n: song.clip for n, song in enumerate(stream.songs or (), 1)}.get(number)
    if path is None or path.is_symlink() or not path.is_file():
        raise HTTPException(404, f"{stream.id} has no such clip, or it has been moved.")
    headers = {**FILE_HEADERS, "Cache-Control": "no-cache"}
    return FileResponse(path, filename=path.name, headers=headers)


def _stream(request: Request) -> Stream:
    item = item_of(request, "stream")
    with home_of(request).store.read() as tx:
        return Stream.load(tx, item.id)


def _preview(request: Request, at_ms: int) -> "RecordingPreview":
    from resources.speech import require_extra

    stream = _stream(request)
    if stream.duration_ms is None or at_ms > stream.duration_ms:
        raise HTTPException(404, f"{stream.id} has nothing at that time.")
    require_extra("Listening to a recording")
    return _open_preview(stream, _until_disconnected(request))


def _until_disconnected(request: Request) -> ProgressCallback:
    """A callback that aborts the work, and any ffmpeg with it, once the browser disconnects."""

    def check(_share: float) -> None:
        if from_thread.run(request.is_disconnected):
            raise HTTPException(_CLIENT_CLOSED, "The client closed the request.")

    return throttled(check)


def _open_preview(stream: Stream, on_progress: ProgressCallback) -> "RecordingPreview":
    """Open a recording. Raise `WorkError` if it is missing or has changed."""
    from pipelines.stream_clips.inputs import open_timeline  # Both need the `streams` extra.
    from resources.media.previews import RecordingPreview

    version = (stream.request.sound_track, *(_version(s.path) for s in stream.request.sources))
    if preview := _open.get(version):
        return preview
    with _opening:
        if version not in _open:
            _open[version] = RecordingPreview(open_timeline(stream, on_progress))
            for old in list(_open)[:-_KEPT_OPEN]:
                del _open[old]
        return _open[version]


def _version(path: Path) -> tuple[Path, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return path, status.st_size, status.st_mtime_ns


WEB = Web(
    pages={"stream": StreamPage()},
    routes=[
        action("/items/{id}/approve", approve),
        Route("/items/{id}/sound/{number:int}", sound),
        Route("/items/{id}/still/{ms:int}", still),
        Route("/items/{id}/clips/{number:int}", clip),
        webhook("/webhooks/bililiverecorder", recorder_events.from_bililive_recorder),
        webhook("/webhooks/blrec", recorder_events.from_blrec),
    ],
    forms=[
        SubmitForm(
            "/streams",
            "Clip a stream",
            "Clip",
            StreamRequest,
            commands.submit_written,
            "stream_form.html",
        )
    ],
)
