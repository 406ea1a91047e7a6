import pytest

from tests.support.recordings import make_recording


@pytest.fixture(scope="session")
def flv(tmp_path_factory):
    """Ten seconds of H.264 with B-frames, and a keyframe every two."""
    return make_recording(tmp_path_factory.mktemp("recordings") / "stream.flv")


@pytest.fixture(params=["installed", "bundled"])
def either_ffmpeg(request, monkeypatch, tmp_path_factory):
    if request.param == "bundled":
        monkeypatch.setenv("PATH", str(tmp_path_factory.mktemp("empty")))
