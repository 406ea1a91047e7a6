"""Embed an audio file in the study sheet as a data URL."""

import base64
import re
from pathlib import Path

from resources.errors import Refused

MAX_AUDIO_MB = 60

# The content decides, since a browser does not care what the file was called.
_SIGNATURES = {
    "audio/aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "audio/mpeg": rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/mp4": rb"....ftyp",
    "audio/ogg": rb"OggS",
    "audio/flac": rb"fLaC",
    "audio/wav": rb"RIFF....WAVE",
    "audio/webm": rb"\x1a\x45\xdf\xa3",
}
_CONVERT = "Convert it, for example with: ffmpeg -i FILE song.mp3"


def data_url(path: Path) -> str:
    content = _read(path)
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    raise Refused(
        f"{path} is not audio that a browser plays (MP3, M4A, AAC, Ogg, FLAC, WAV or WebM). "
        f"{_CONVERT}"
    )


def _read(path: Path) -> bytes:
    limit = MAX_AUDIO_MB * 1_000_000
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise Refused(
            f"The audio file {path} cannot be read: {error.strerror}. Check the path of --audio."
        ) from error
    if len(content) > limit:
        raise Refused(f"{path} is over the {MAX_AUDIO_MB} MB that a sheet can hold. {_CONVERT}")
    return content
