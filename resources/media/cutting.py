"""Cut clips from a recording, and join clips or fragments into one video."""

from collections.abc import Sequence
from pathlib import Path

from resources.errors import WorkError
from resources.media.assembling import INDEXING_SHARE, Excerpt, assemble, concatenate
from resources.media.errors import named
from resources.media.index import index_of
from resources.media.pacing import throttled
from resources.media.probing import Recording, probe
from resources.media.soundtrack import BITS_PER_SECOND
from resources.progress import ProgressCallback, ignore_progress, part_of

_SHORTEST_SECONDS = 0.1
# Songs have a higher bit rate than a stream's average, and re-encoding can add to it.
_SIZE_MARGIN = 2
_SPARE_BYTES = 2**20


def cut(
    recording: Recording,
    start_ms: int,
    end_ms: int,
    stem: Path,
    on_progress: ProgressCallback = ignore_progress,
) -> Path:
    """Write `stem` + `.mp4`, or `.m4a` for sound alone. The end may lie past the last frame."""
    on_progress = throttled(on_progress)
    index = index_of(recording.path, part_of(on_progress, 0, INDEXING_SHARE))
    start, end = max(start_ms / 1000, 0), min(end_ms / 1000, index.end)
    if end - start < _SHORTEST_SECONDS:
        raise WorkError(
            "outside_recording",
            f"There is nothing to cut from {start_ms / 1000:.1f} s to {end_ms / 1000:.1f} s "
            f"in {named(recording.path)}, which is {index.end:.1f} s long.",
        )
    writing = part_of(on_progress, INDEXING_SHARE, 1)
    return assemble([Excerpt(index, start, end)], stem, writing, one_shape=True)


def join(
    clips: Sequence[Path], stem: Path, on_progress: ProgressCallback = ignore_progress
) -> Path:
    """Join clips. Each starts at the sum of the `duration_ms` of those before it."""
    return concatenate(clips, stem, on_progress)


def join_fragments(
    recordings: Sequence[Recording], stem: Path, on_progress: ProgressCallback = ignore_progress
) -> Path:
    """One `.mp4`, or `.m4a` for sound alone, with no pause between the fragments."""
    return concatenate([recording.path for recording in recordings], stem, on_progress)


def duration_ms(path: Path) -> int:
    """The length of a file that `cut`, `join` or `tag` wrote."""
    return probe(path).duration_ms or 0


def bytes_needed(
    recording: Recording, total_ms: int, on_progress: ProgressCallback = ignore_progress
) -> int:
    """Return an upper estimate of the disk space for `total_ms` of the recording."""
    # Not the length that the file claims, which a reset clock can make far too long.
    seconds = max(index_of(recording.path, throttled(on_progress)).end, _SHORTEST_SECONDS)
    picture = _SIZE_MARGIN * recording.size_bytes / seconds if recording.has_picture else 0
    sound = _SIZE_MARGIN * BITS_PER_SECOND / 8
    return round((picture + sound) * total_ms / 1000) + _SPARE_BYTES
