"""Make MP3 files of a song, or of parts of it. It needs ffmpeg, and not PyAV."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from resources.media.ffmpeg import FORMATS, reading, run_ffmpeg, url

# One ffmpeg run decodes the song once for this many snippets.
_BATCH = 50
_FADE_SECONDS = 0.05
_MP3 = ["-map", "0:a:0", "-map_metadata", "-1", "-ac", "1", "-ar", "44100", "-b:a", "64k"]


def mp3_snippets(path: Path, spans_ms: Sequence[tuple[int, int]]) -> list[bytes | None]:
    """Return each span as an MP3 file that fades in and out, or None if it is past the end."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.mp3") for number in range(len(spans_ms))]
        outputs = [
            [*_MP3, "-af", _cut(*span), url(f)] for span, f in zip(spans_ms, files, strict=True)
        ]
        for first in range(0, len(outputs), _BATCH):
            batch = [argument for each in outputs[first : first + _BATCH] for argument in each]
            run_ffmpeg([*reading(path, FORMATS), *batch], path)
        # Without sound, a file holds only its header.
        return [file.read_bytes() if file.stat().st_size > 1024 else None for file in files]


def sound_as_mp3(path: Path, most_seconds: int) -> bytes:
    """Return the sound of an audio or video file. Gaps are filled, so that times stay the same."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "whole.mp3")
        sound = ["-map", "0:a:0", "-map_metadata", "-1", "-af", "aresample=async=1:first_pts=0"]
        limit = ["-t", str(most_seconds)]
        mp3 = [*sound, "-ac", "2", "-ar", "44100", "-b:a", "192k", *limit, url(file)]
        # In MPEG-TS, ffmpeg starts its clock with the streams that it reads, so add the picture.
        unused = ["-map", "0:V?", "-map", "0:a:0", "-c", "copy", *limit, "-f", "null", "-"]
        run_ffmpeg([*reading(path, FORMATS), *mp3, *unused], path)
        return file.read_bytes()


def _cut(start_ms: int, end_ms: int) -> str:
    fade_out = max((end_ms - start_ms) / 1000 - _FADE_SECONDS, 0)
    return (
        f"atrim={start_ms / 1000}:{end_ms / 1000},asetpts=PTS-STARTPTS,"
        f"afade=in:d={_FADE_SECONDS},afade=out:st={fade_out}:d={_FADE_SECONDS}"
    )
