"""Small real recordings whose every moment says what time it is, and ways to read that back.

The picture shows its frame number as bars. The sound is a tone that steps up each second.
"""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from resources.media.ffmpeg import find_ffmpeg, url

FPS = 25
H264 = ("-c:v", "libx264", "-preset", "veryfast", "-bf", "3", "-g", "50", "-sc_threshold", "0")
HEVC = (
    *("-c:v", "libx265", "-preset", "ultrafast"),
    *("-x265-params", "log-level=error:keyint=50:scenecut=0:pools=none"),
)
_BITS = 12
_LOWEST_HZ, _HZ_PER_SECOND = 300, 100


def ffmpeg(
    *arguments: str | Path, feed: bytes = b"", timeout: float | None = 120
) -> subprocess.CompletedProcess[bytes]:
    words = [url(word) if isinstance(word, Path) else word for word in arguments]
    command = [find_ffmpeg() or "ffmpeg", "-y", "-v", "error", *words]
    done = subprocess.run(command, input=feed, capture_output=True, timeout=timeout)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done


def make_recording(
    path: Path,
    seconds: int = 10,
    *,
    since: int = 0,
    size: str = "192x108",
    video: Sequence[str] | None = H264,
    audio: Sequence[str] | None = ("-c:a", "aac"),
    rate: int = 44_100,
    options: Sequence[str] = (),
) -> Path:
    """A recording in the format of its suffix, whose content runs from second `since` (to 70)."""
    inputs: list[str] = []
    outputs: list[str] = []
    bars = b""
    if video is not None:
        numbers = np.arange(since * FPS, (since + seconds) * FPS)
        bars = ((numbers[:, None] >> np.arange(_BITS) & 1) * 255).astype(np.uint8).tobytes()
        inputs += [
            "-f",
            "rawvideo",
            "-pix_fmt",
            "gray",
            "-s",
            f"{_BITS}x1",
            "-r",
            str(FPS),
            "-i",
            "-",
        ]
        outputs += ["-s", size, "-sws_flags", "neighbor", "-pix_fmt", "yuv420p", *video]
    if audio is not None:
        tone = f"0.5*sin(2*PI*t*({_LOWEST_HZ}+{_HZ_PER_SECOND}*floor(t+{since})))"
        inputs += ["-f", "lavfi", "-i", f"aevalsrc={tone}:s={rate}:d={seconds}"]
        outputs += ["-aac_coder", "fast", *audio] if "aac" in audio else audio
    ffmpeg(*inputs, *outputs, "-threads", "1", *options, path, feed=bars)
    finished_a_minute_ago(path)
    return path


def finished_a_minute_ago(path: Path) -> None:
    """Spare a test the seconds for which the command watches a new file for growth."""
    os.utime(path, (time.time() - 60,) * 2)


def record_sound(path: Path, sound: Path, *, picture: bool = True) -> Path:
    """A recording of the given sound file, with a plain picture."""
    backdrop = ("-f", "lavfi", "-i", "color=teal:s=64x36:r=5", "-shortest", *H264, "-g", "10")
    ffmpeg("-i", sound, *(backdrop if picture else ()), "-c:a", "aac", "-aac_coder", "fast", path)
    return path


def with_gap(start: int, end: int) -> tuple[str, ...]:
    """The `options` that leave out this time, as a dropped connection does."""
    keep = f"'not(gte(t,{start})*lt(t,{end}))'"
    return ("-vf", f"select={keep}", "-af", f"aselect={keep}", "-fps_mode", "passthrough")


def appended(path: Path, *parts: Path) -> Path:
    """The bytes of FLV or TS files in a row, as a recorder that reconnects writes them."""
    header = 13 if path.suffix == ".flv" else 0
    path.write_bytes(parts[0].read_bytes() + b"".join(p.read_bytes()[header:] for p in parts[1:]))
    return path


def seen(path: Path) -> list[tuple[float, float]]:
    """For each frame, when it is shown and the time that its content says."""
    frames = []
    with av.open(url(path)) as container:
        for frame in container.decode(video=0):
            grey = frame.to_ndarray(format="gray")
            bars = grey[frame.height // 2, (np.arange(_BITS) * 2 + 1) * frame.width // (2 * _BITS)]
            frames.append((frame.time, int(((bars > 128) << np.arange(_BITS)).sum()) / FPS))
    return frames


def frames_with_text(path: Path) -> list[float]:
    """The seconds at which a plain, dark picture has something bright in it."""
    with av.open(url(path)) as container:
        frames = container.decode(video=0)
        return [each.time for each in frames if each.to_ndarray(format="gray").max() > 130]


def sound_in(path: Path) -> NDArray[np.float32]:
    """16 kHz samples in a row, with no regard for timestamps."""
    raw = ffmpeg("-i", path, "-vn", "-ac", "1", "-ar", "16000", "-f", "f32le", "-").stdout
    return np.frombuffer(raw, np.float32)


def second_heard(sound: NDArray[np.float32], at: float) -> int | None:
    """Which second's tone sounds for 40 ms from `at`. None for silence."""
    window = sound[round(at * 16_000) :][:640]
    if np.abs(window).max() < 0.02:
        return None
    hertz = np.abs(np.fft.rfft(window, 16_000)).argmax()
    return round((int(hertz) - _LOWEST_HZ) / _HZ_PER_SECOND)


def decoding_errors(path: Path) -> str:
    return ffmpeg("-i", path, "-map", "0:V?", "-map", "0:a", "-f", "null", "-").stderr.decode()


def loudness_of(path: Path) -> tuple[float, float]:
    """The integrated loudness in LUFS and the true peak in dB, as ffmpeg measures them."""
    meter = ("-vn", "-af", "ebur128=peak=true:framelog=verbose", "-f", "null", "-")
    summary = ffmpeg("-v", "info", "-i", path, *meter).stderr.decode().rpartition("Summary")[2]
    loudness, peak = re.findall(r"(?:I|Peak): +(\S+)", summary)
    return float(loudness), float(peak)
