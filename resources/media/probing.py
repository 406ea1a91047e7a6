"""Read a recording's basic properties from its header."""

from pathlib import Path

import av

from resources.frozen import Frozen
from resources.media.containers import open_container, packets_of, picture_of, sound_of
from resources.media.errors import corrupt, no_sound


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
