"""Find and run ffmpeg."""

import os
import re
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from resources.errors import MissingExtra, WorkError
from resources.media.errors import named
from resources.progress import ProgressCallback, ignore_progress
from resources.system.disk import FULL_ERRNOS
from resources.system.managed_process import ManagedProcess, environment_without_secrets, was_killed
from resources.text import printable

# Only formats that hold their own media. A playlist would name other files, or addresses.
FORMATS = "flv,live_flv,mov,matroska,mpegts,nut,mp3,aac,flac,ogg,wav,w64,aiff,caf,asf,ac3,ape,wv"
_POLL_SECONDS = 0.25
_LOG_LINES = 100
_PROGRESS = re.compile(r"^out_time_us=(\d+)$", re.MULTILINE)
_PROGRESS_LINE = re.compile(r"\w+=")


def find_ffmpeg() -> str | None:
    """Return the ffmpeg on the PATH, or else the one bundled with `imageio-ffmpeg`."""
    if found := shutil.which("ffmpeg"):
        return found
    with suppress(ImportError, RuntimeError):
        import imageio_ffmpeg

        return str(imageio_ffmpeg.get_ffmpeg_exe())
    return None


def url(path: Path) -> str:
    """Return a `file:` URL, which ffmpeg cannot mistake for an option or a protocol."""
    return f"file:{path.absolute()}"


def reading(path: Path, formats: str) -> list[str]:
    """Return the input arguments for `path`, allowing only these formats."""
    return ["-protocol_whitelist", "file", "-format_whitelist", formats, "-i", url(path)]


def run_ffmpeg(
    arguments: Sequence[str],
    about: Path,
    seconds: float = 0,
    on_progress: ProgressCallback = ignore_progress,
) -> None:
    """Run to the end. Errors name `about`, and progress is measured against `seconds`.

    A full disk is an `OSError`, as it is for any other writing.
    """
    program = find_ffmpeg()
    if program is None:
        raise MissingExtra("Cutting recordings", "streams")
    command = [program, "-nostdin", "-y", "-v", "error", "-progress", "pipe:1", *arguments]
    last_lines: deque[bytes] = deque(maxlen=_LOG_LINES)
    with ManagedProcess(
        command, env=environment_without_secrets(), stdout=subprocess.PIPE, grace_seconds=1
    ) as run:
        reader = threading.Thread(target=_read, args=(run.process.stdout, last_lines), daemon=True)
        reader.start()
        while run.process.returncode is None:
            written = _PROGRESS.findall(_text(last_lines))
            on_progress(min(int(written[-1]) / 1e6 / seconds, 1) if written and seconds else 0)
            run.wait(_POLL_SECONDS)
    reader.join()
    _check(run.process.returncode, _text(last_lines), about)


def _read(output: IO[bytes], lines: deque[bytes]) -> None:
    with output:
        for line in output:
            lines.append(line.rstrip())


def _text(lines: deque[bytes]) -> str:
    return b"\n".join(lines.copy()).decode(errors="replace")


def _check(status: int, log: str, about: Path) -> None:
    # Some versions exit with 0 although the end of the file did not fit.
    for number in FULL_ERRNOS:
        if f": {os.strerror(number)}" in log:
            raise OSError(number, os.strerror(number))
    # ffmpeg catches the signals it can, and then exits with 255, or with 123 after several.
    if was_killed(status) or status in (123, 255):
        message = f"ffmpeg was stopped by a signal while it worked on {named(about)}."
        raise WorkError("ffmpeg_killed", message, retryable=True)
    if status:
        messages = [line for line in log.splitlines() if line and not _PROGRESS_LINE.match(line)]
        cause = printable(messages[-1]).rstrip(".") if messages else f"exit status {status}"
        raise WorkError("ffmpeg_failed", f"ffmpeg failed on {named(about)}: {cause}.")
