"""Render ASS subtitles into a clip's picture, with ffmpeg's libass."""

import re
import subprocess
import tempfile
import unicodedata
from pathlib import Path

import pysubs2

from resources.errors import WorkError
from resources.media.containers import atomic_output, open_container, picture_of
from resources.media.cutting import duration_ms
from resources.media.ffmpeg import find_ffmpeg, reading, run_ffmpeg, url
from resources.media.pictures import CRF, PRESET
from resources.progress import ProgressCallback, ignore_progress
from resources.system.managed_process import environment_without_secrets

_NO_GLYPH = re.compile(r"failed to find any fallback with glyph 0x([0-9A-F]+)", re.IGNORECASE)
_NOT_DRAWN = ("Cc", "Cf", "Mn", "Zs")  # Controls, joiners, variation selectors and spaces.
_CHECK_SECONDS = 300  # The first use of a machine's fonts indexes them all.


def picture_size(clip: Path) -> tuple[int, int] | None:
    """Return the width and height at which a clip is shown, or None for sound alone."""
    with open_container(clip) as container:
        if (picture := picture_of(container)) is None:
            return None
        return round(picture.width * (picture.sample_aspect_ratio or 1)), picture.height


def burn(
    clip: Path, script: Path, out: Path, on_progress: ProgressCallback = ignore_progress
) -> Path:
    """Write the clip with the subtitles in its picture. Its sound and its times do not change."""
    subtitles = pysubs2.load(str(script))
    require_fonts("".join(event.plaintext for event in subtitles))
    with atomic_output(out) as draft:
        arguments = [
            *reading(clip, "mov"),
            *("-map", "0:V:0", "-map", "0:a", "-map_metadata", "-1", "-vf", _filter(script)),
            *("-fps_mode", "passthrough", "-enc_time_base:v", "1/90000", "-pix_fmt", "yuv420p"),
            *("-c:v", "libx264", "-preset", PRESET, "-crf", CRF, "-c:a", "copy"),
            *("-f", "mp4", url(draft)),
        ]
        run_ffmpeg(arguments, clip, duration_ms(clip) / 1000, on_progress)
    return out


def require_fonts(text: str) -> None:
    """Raise `WorkError` unless ffmpeg can draw every character, since it would draw boxes."""
    sample = pysubs2.SSAFile()
    drawn = {each for each in text if unicodedata.category(each) not in _NOT_DRAWN}
    characters = sorted(drawn - set("{}\\"))
    sample.append(pysubs2.SSAEvent(0, 1000, " ".join(characters)))
    with tempfile.TemporaryDirectory() as folder:
        sample.save(str(script := Path(folder, "sample.ass")))
        blank = ["-f", "lavfi", "-i", "color=s=64x64:d=0.04", "-vf", _filter(script)]
        done = subprocess.run(
            [find_ffmpeg() or "ffmpeg", "-nostdin", "-v", "warning", *blank, "-f", "null", "-"],
            env=environment_without_secrets(),
            capture_output=True,
            timeout=_CHECK_SECONDS,
        )
    log = done.stderr.decode(errors="replace")
    if "No such filter" in log:
        message = "This ffmpeg cannot draw subtitles. Put one with libass first on the PATH."
        raise WorkError("no_libass", message)
    if codes := _NO_GLYPH.findall(log):
        missing = " ".join(dict.fromkeys(chr(int(code, 16)) for code in codes))[:20]
        raise WorkError(
            "font_missing",
            f"No font on this machine has these characters of the subtitles: {missing}. "
            "Install one, such as Noto Sans CJK (Debian's package is fonts-noto-cjk).",
        )


def _filter(script: Path) -> str:
    """Return the filter that draws a script. Its path is escaped as a value, then for the graph."""
    value = re.sub(r"[\\':\s]", r"\\\g<0>", str(script.absolute()))
    return "ass=filename=" + re.sub(r"[\\'\[\],;\s]", r"\\\g<0>", value)
