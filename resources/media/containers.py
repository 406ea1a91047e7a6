"""Open and probe recordings with PyAV, skip damaged packets, and write media files atomically."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from resources.digest import digest
from resources.fault_points import Point, around
from resources.frozen import Frozen
from resources.media.errors import corrupt, no_sound, unreadable, unwritable
from resources.media.ffmpeg import FORMATS, url
from resources.media.flv import FlvTail
from resources.system.files import flush_to_disk, replace

_SAFE = {"protocol_whitelist": "file", "format_whitelist": FORMATS}
_THOROUGH = {"probesize": str(200 * 2**20), "analyzeduration": str(120 * 10**6)}
_MAX_CONSECUTIVE_ERRORS = 1000


class Recording(Frozen):
    """A recording. `duration_ms` is from the header; the extracted audio has the true length."""

    path: Path
    duration_ms: int | None
    has_picture: bool
    size_bytes: int


def probe(path: Path) -> Recording:
    with open_container(path) as container:
        if not container.streams or next(packets_of(container, path), None) is None:
            raise corrupt(path, "it ends before its first picture or sound")
        if sound_of(container) is None:
            raise no_sound(path)
        claimed = (container.duration or 0) * 1000 // av.time_base
        return Recording(
            path=path.absolute(),
            duration_ms=claimed if claimed > 0 else None,
            has_picture=picture_of(container) is not None,
            size_bytes=path.stat().st_size,
        )


def open_container(path: Path, first_byte: int = 0) -> InputContainer:
    """Open a recording. An FLV file can be read from the tag at `first_byte`."""
    if first_byte:
        return _open(path, _SAFE, first_byte)
    container = _open(path, _SAFE)
    if sound_of(container) is None:
        # The default probe misses audio that starts well after the video.
        container.close()
        container = _open(path, _SAFE | _THOROUGH)
    return container


def _open(path: Path, options: dict[str, str], first_byte: int = 0) -> InputContainer:
    try:
        if not path.stat().st_size:
            raise corrupt(path, "it is empty")
        source = FlvTail(path, first_byte) if first_byte else url(path)
        return av.open(source, "r", container_options=options, metadata_errors="replace")
    except (FileNotFoundError, NotADirectoryError, PermissionError, IsADirectoryError) as error:
        raise unreadable(path, error) from None
    except av.FFmpegError:
        raise corrupt(path, "it is damaged, or not a video or sound file") from None
    except OSError as error:
        raise unreadable(path, error) from None


def sound_of(container: InputContainer) -> AudioStream | None:
    """Return the track that a player would choose: the default one, or else the first."""
    tracks = sound_tracks(container)
    return max(tracks, key=lambda each: bool(each.disposition & Disposition.default), default=None)


def sound_tracks(container: InputContainer) -> list[AudioStream]:
    return [s for s in container.streams.audio if s.codec_context and s.codec_context.sample_rate]


def picture_of(container: InputContainer) -> VideoStream | None:
    return next((s for s in container.streams.video if s.codec_context and not is_art(s)), None)


def is_art(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def packets_of(
    container: InputContainer, path: Path, *streams: Stream
) -> "Iterator[av.Packet[Any]]":
    """Yield every readable packet from the container's current position."""
    errors = 0
    while errors < _MAX_CONSECUTIVE_ERRORS:
        try:
            for packet in container.demux(*streams):
                if packet.size:
                    errors = 0
                    yield packet
        except IndexError:  # PyAV raises this at the end if damage looked like a new stream.
            return
        except av.FFmpegError as error:
            errors += 1
            if isinstance(error, OSError):
                _require_readable(path)
        else:
            return


def _require_readable(path: Path) -> None:
    """Raise if the file itself cannot be read. Demuxers also report damage as an I/O error."""
    try:
        with path.open("rb") as file:
            file.read(1)
    except OSError as error:
        raise unreadable(path, error) from None


@contextmanager
def atomic_output(out: Path) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `out` on success. Its folder is scratch space."""
    # One folder per attempt, so that a resumed frozen worker cannot commit its successor's file.
    stem = f".{digest(out.name)}."
    folder = out.absolute().with_name(f"{stem}{uuid.uuid4().hex[:8]}.part")
    try:
        for left in folder.parent.glob(f"{stem}*part"):  # Left by `kill -9`.
            shutil.rmtree(left, ignore_errors=True)
        folder.mkdir(parents=True)
        draft = folder / "draft"
        yield draft
        flush_to_disk(draft)
        with around(Point.FILE_WRITE):
            replace(draft, out)
    except (OSError, av.FFmpegError) as error:
        raise unwritable(out, OSError(error.errno, error.strerror or str(error))) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
