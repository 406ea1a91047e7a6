import numpy as np
import pytest

from resources.errors import WorkError
from resources.media.pcm import RATE, Pcm
from resources.settings import load_settings
from resources.speech import open_transcriber


@pytest.fixture(scope="session")
def tiny():
    from resources.speech.models import load_model
    from resources.speech.sources import TINY

    try:
        return load_model(TINY, lambda _: None)
    except WorkError as error:
        if error.reason in ("download_failed", "model_not_found"):
            pytest.skip(f"whisper-tiny cannot be fetched: {error}")
        raise


@pytest.fixture
def transcriber(monkeypatch):
    """`transcriber(language="en")` opens one with BACKLINE_WHISPER_LANGUAGE set."""

    def open_with(on_progress=lambda _: None, **settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"BACKLINE_WHISPER_{name.upper()}", str(value))
        return open_transcriber(load_settings(), on_progress)

    return open_with


@pytest.fixture
def pcm(tmp_path):
    """Joins pieces of sound into a file. A number is so many seconds of silence."""

    def join(*pieces):
        samples = [each if np.ndim(each) else np.zeros(round(each * RATE)) for each in pieces]
        (np.concatenate(samples).clip(-1, 1) * 32767).astype("<i2").tofile(tmp_path / "audio.pcm")
        return Pcm(tmp_path / "audio.pcm")

    return join


@pytest.fixture
def noise():
    return lambda seconds: np.random.default_rng(0).normal(0, 0.05, round(seconds * RATE))
