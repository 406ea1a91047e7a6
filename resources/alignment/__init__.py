"""Time the lines of lyrics from the audio in which they are sung.

Whisper's transcript shows roughly where each line is. Its decoder is then fed the lyrics
themselves, and its attention gives each word's time. A timed file's own times are fitted to those.
Importing this package needs no extra.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from resources.alignment.lines import (
    MAX_MINUTES,
    Alignment,
    Line,
    LineTime,
    LyricsNotHeard,
    Timing,
    require_one_song,
)
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.settings import Settings

__all__ = [
    "MAX_MINUTES",
    "Alignment",
    "Line",
    "LineTime",
    "LyricsNotHeard",
    "Timing",
    "align",
    "check_media",
]


def check_media(media: Path) -> str:
    """Return the id of a file's content, or raise if `align` could not use it or is missing."""
    from resources.speech import require_extra

    require_extra("Aligning lyrics")
    from resources.media.containers import probe
    from resources.media.identity import content_id

    recording = probe(media)
    require_one_song(recording.duration_ms or 0)
    return content_id(recording.path)


def align(
    media: Path,
    lines: Sequence[Line],
    language: str | None,
    settings: Settings,
    on_progress: ProgressCallback = ignore_progress,
) -> Alignment:
    """Time `lines` on the timeline of an audio or video file that holds one song.

    Raises `LyricsNotHeard` for another song's lyrics, and `WorkError` if the file or the model
    cannot be used. The first use fetches the model. Nothing is paid for, and nothing is written.
    """
    check_media(media)
    from resources.alignment.listener import open_model
    from resources.alignment.search import align_sound
    from resources.media.containers import probe
    from resources.media.sound import extract_sound

    recording = probe(media)
    with tempfile.TemporaryDirectory(prefix="backline-align-") as folder:
        audio = extract_sound(recording, Path(folder, "sound.pcm"), part_of(on_progress, 0, 0.05))
        model = open_model(settings, part_of(on_progress, 0.05, 0.05))
        return align_sound(audio, lines, language, model, part_of(on_progress, 0.05, 1))
