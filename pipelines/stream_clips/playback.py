"""Opens a recording for playback in the console, and caches the last few."""

import threading
from pathlib import Path

from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.steps.ingest import joined_file, unchanged_sources
from resources.home import Home
from resources.media.previews import RecordingPreview
from resources.progress import ProgressCallback

_KEPT_OPEN = 2
# Opening reads gigabytes, so requests that arrive together wait for one reading.
_opening = threading.Lock()
_open: dict[tuple[tuple[Path, int, int] | None, ...], RecordingPreview] = {}


def reel_of(home: Home, stream: Stream, on_progress: ProgressCallback) -> RecordingPreview:
    """Open a recording. Raise `WorkError` if it is missing or has changed."""
    joined = joined_file(home.work / stream.id)
    paths = [joined] if joined else [source.path for source in stream.request.sources]
    version = tuple(map(_version, paths))
    if reel := _open.get(version):
        return reel
    with _opening:
        if version not in _open:
            _open[version] = RecordingPreview.of(
                paths if joined else unchanged_sources(stream), on_progress
            )
            for old in list(_open)[:-_KEPT_OPEN]:
                del _open[old]
        return _open[version]


def _version(path: Path) -> tuple[Path, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return path, status.st_size, status.st_mtime_ns
