"""Audio files whose content tells the time."""

import shutil
import subprocess

import pytest


def tone(path, seconds=12):
    """Write a tone whose pitch is 200 Hz, and 100 Hz more for each second that has passed."""
    if not shutil.which("ffmpeg"):
        pytest.skip("there is no 'ffmpeg' on the PATH")
    source = f"aevalsrc=sin(2*PI*t*(200+100*floor(t)))/4:d={seconds}:s=16000"
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, path], check=True)
    return path
