"""Serves a stream's sound, video and clips. An address holds a number, never a path."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import from_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from pipelines.core.web.pages import FILE_HEADERS, home_of, item_of
from pipelines.stream_clips.records import Stream
from resources.errors import WorkError
from resources.progress import ProgressCallback, throttled
from resources.translation import N_, _

if TYPE_CHECKING:
    from resources.media.previews import RecordingPreview

SOUND_MS = 10_000
VIDEO_MS = 5000
# A recording's id comes from its content, so a piece of it never changes.
_CACHED = {**FILE_HEADERS, "Cache-Control": "private, max-age=3600"}
_CLIENT_CLOSED = 499
_KEPT_OPEN = 2
_WHY_NOT_OPENED = {
    "recording_missing": N_("The recording has been moved or deleted."),
    "recording_changed": N_("The recording has changed since it was added."),
}
# Opening reads gigabytes, so requests that arrive together wait for one reading.
_opening = threading.Lock()
_open: dict[tuple[object, ...], "RecordingPreview"] = {}


def sound(request: Request) -> Response:
    start_ms = request.path_params["number"] * SOUND_MS
    return _piece(_preview(request, start_ms).sound(start_ms, start_ms + SOUND_MS), "audio/wav")


def video(request: Request) -> Response:
    start_ms = request.path_params["number"] * VIDEO_MS
    preview, watch = _preview(request, start_ms), _until_disconnected(request)
    return _piece(preview.video(start_ms, start_ms + VIDEO_MS, watch), "video/mp4")


def still(request: Request) -> Response:
    at_ms = request.path_params["ms"]
    return _piece(_preview(request, at_ms).still(at_ms, _until_disconnected(request)), "image/jpeg")


def _piece(data: bytes | None, media_type: str) -> Response:
    return Response(data, 200 if data else 204, _CACHED, media_type)


def clip(request: Request) -> Response:
    stream = stream_of(request)
    path = clips_of(stream).get(request.path_params["number"])
    if path is None or path.is_symlink() or not path.is_file():
        raise HTTPException(404, _("{id} has no such clip, or it has been moved.", id=stream.id))
    headers = {**FILE_HEADERS, "Cache-Control": "no-cache"}
    return FileResponse(path, filename=path.name, headers=headers)


def clips_of(stream: Stream) -> Mapping[int, Path]:
    """Return the clips by number. Until a changed list is cut, they are those of the last cut."""
    paths = [song.clip for song in stream.songs or () if song.clip]
    earlier = (path for path in stream.clips or () if path.parent.name == "clips")
    return dict(enumerate(paths or filter(Path.is_file, earlier), 1))


def stream_of(request: Request) -> Stream:
    item = item_of(request, "stream")
    with home_of(request).store.read() as tx:
        return Stream.load(tx, item.id)


def file_version(path: Path) -> tuple[Path, int, int] | None:
    """Return what changes with the file's content, or None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return path, status.st_size, status.st_mtime_ns


def _preview(request: Request, at_ms: int) -> "RecordingPreview":
    from resources.speech import require_extra

    stream = stream_of(request)
    if stream.duration_ms is None or at_ms > stream.duration_ms:
        raise HTTPException(404, _("{id} has nothing at that time.", id=stream.id))
    require_extra("Playing a recording")
    try:
        return _open_preview(stream, _until_disconnected(request))
    except WorkError as error:
        raise HTTPException(503, _(_WHY_NOT_OPENED.get(error.reason, str(error)))) from None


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

    version = (stream.request.sound_track, *(file_version(s.path) for s in stream.request.sources))
    if preview := _open.get(version):
        return preview
    with _opening:
        if version not in _open:
            _open[version] = RecordingPreview(open_timeline(stream, on_progress))
            for old in list(_open)[:-_KEPT_OPEN]:
                del _open[old]
        return _open[version]


ROUTES = [
    Route("/items/{id}/sound/{number:int}", sound),
    Route("/items/{id}/video/{number:int}", video),
    Route("/items/{id}/still/{ms:int}", still),
    Route("/items/{id}/clips/{number:int}", clip),
]
