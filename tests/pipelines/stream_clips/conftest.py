import pytest

from resources.errors import WorkError
from resources.settings import load_settings
from resources.speech import open_transcriber
from tests.support.fakes import whisper_server
from tests.support.fakes.whisper_server import WhisperServer
from tests.support.recordings import make_recording


@pytest.fixture
def whisper():
    try:
        open_transcriber(load_settings())
    except WorkError as problem:
        pytest.skip(f"whisper-tiny cannot be fetched: {problem}")


@pytest.fixture
def endpoint(whisper, monkeypatch):
    with WhisperServer() as server:
        monkeypatch.setenv("BACKLINE_WHISPER_URL", server.url)
        monkeypatch.setenv("BACKLINE_WHISPER_KEY", whisper_server.KEY)
        yield server


@pytest.fixture
def tones(tmp_path, endpoint):
    """A recording without a song, whose every frame says what time it is."""
    (tmp_path / "123-Miku").mkdir()
    return make_recording(tmp_path / "123-Miku" / "录制-123-20261224-210000-001-歌回.flv", 20)
