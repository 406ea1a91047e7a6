from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.fakes import whisper_server
from tests.support.fakes.bilibili_server import BilibiliServer
from tests.support.fakes.whisper_server import WhisperServer
from tests.support.recordings import make_recording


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


@pytest.fixture
def site(tmp_path, monkeypatch, later):
    with BilibiliServer() as site:
        site.add_collection("Streams")
        site.add_collection("Songs")
        site.full = site.add_archive("【录播】歌回", datetime(2026, 12, 24, 16, tzinfo=UTC))
        monkeypatch.setenv("BACKLINE_BILIBILI_URL", site.url)
        monkeypatch.setenv(
            "BACKLINE_BILIBILI_COOKIES", str(site.write_cookies(tmp_path / "c.json"))
        )
        monkeypatch.setenv(
            "BACKLINE_BILIBILI", '{"collection_a": "Streams", "collection_b": "Songs"}'
        )
        yield site


@pytest.fixture
def stream(backline, tones):
    """A recording with two songs, not yet cut."""
    stream = backline.json("stream", tones, "--until", "song_detect").item
    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:06 故郷\n0:10 - 0:15 Second\n")
    return stream


@pytest.fixture
def settle(backline, later):
    """Do what the daemon would, over as long as it takes."""

    def settle():
        for _ in range(40):
            # Read first: a wait that ends between the two would look like no wait at all.
            waits = backline.only_item()["available_at"]
            if not backline.run_what_is_due("dispatch") and not waits:
                return backline.only_item()
            later(minutes=11)
        pytest.fail("it waits for ever")

    return settle
