"""Public songs and talk as samples, to build recordings from."""

import subprocess
from functools import cache

import imageio_ffmpeg
import numpy as np

from resources.media.pcm import RATE, Pcm
from tests.support.shared_data import shared_data


def recording(folder, samples):
    samples.clip(-32768, 32767).astype("<i2").tofile(folder / "audio.pcm")
    return Pcm(folder / "audio.pcm")


@cache
def decoded(name, seconds=600, effect="anull"):
    source = ["-v", "error", "-i", shared_data("data/audio") / name, "-t", str(seconds)]
    output = ["-af", effect, "-ar", str(RATE), "-ac", "1", "-f", "s16le", "-"]
    raw = subprocess.check_output([imageio_ffmpeg.get_ffmpeg_exe(), *source, *output])
    return np.frombuffer(raw, "<i2")


def mixed(music, voice):
    """The music with the voice over its opening."""
    return music / 2 + np.pad(voice, (0, len(music)))[: len(music)]
