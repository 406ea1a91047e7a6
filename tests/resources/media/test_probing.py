import shutil

import pytest

from resources.errors import WorkError
from resources.media.containers import probe
from resources.media.identity import content_id
from tests.support.recordings import ffmpeg, make_recording


def refusal(path):
    with pytest.raises(WorkError) as caught:
        probe(path)
    assert path.name in str(caught.value)
    assert not caught.value.retryable
    return caught.value.reason


@pytest.mark.parametrize("suffix", [".flv", ".mp4", ".mkv", ".ts"])
def test_length_and_picture_are_found(flv, tmp_path, suffix):
    ffmpeg("-i", flv, "-c", "copy", path := tmp_path / f"stream{suffix}")
    recording = probe(path)
    assert recording.has_picture
    assert recording.duration_ms == pytest.approx(10_000, abs=200)


@pytest.mark.parametrize("content", [b"", b"not a recording\n" * 99, b"FLV\1\5\0\0\0\t\0\0\0\0"])
def test_a_file_with_no_media_is_corrupt(tmp_path, content):
    (path := tmp_path / "stream.flv").write_bytes(content)
    assert refusal(path) == "corrupt_recording"


def test_an_mp4_that_was_never_finished_is_corrupt(flv, tmp_path):
    ffmpeg("-i", flv, "-c", "copy", path := tmp_path / "stream.mp4")
    path.write_bytes(path.read_bytes()[:20_000])
    assert refusal(path) == "corrupt_recording"


def test_a_picture_alone_has_no_sound(tmp_path):
    assert refusal(make_recording(tmp_path / "mute.flv", 1, audio=None)) == "no_sound"


def test_a_missing_file_says_so(tmp_path):
    assert refusal(tmp_path / "gone.flv") == "recording_missing"


@pytest.mark.parametrize("name", ["list.flv", "list.m3u8"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_a_playlist_is_not_followed(flv, tmp_path, name, playlist):
    ffmpeg("-i", flv, "-c", "copy", tmp_path / "other.ts")
    (tmp_path / name).write_text(playlist)
    assert refusal(tmp_path / name) == "corrupt_recording"


def test_a_renamed_copy_has_the_same_id_and_a_changed_one_has_not(flv, tmp_path):
    copy = shutil.copy(flv, tmp_path / "renamed.mp4")
    assert content_id(copy) == content_id(flv)
    data = bytearray(flv.read_bytes())
    data[len(data) // 2] ^= 1
    copy.write_bytes(data)
    assert content_id(copy) != content_id(flv)


def test_the_id_of_a_huge_file_covers_its_size_and_its_end(tmp_path):
    ids = set()
    for size, last in [(10**10, b"a"), (10**10, b"b"), (10**10 + 1, b"b")]:
        with (tmp_path / "sparse").open("wb") as file:
            file.seek(size)
            file.write(last)
        ids.add(content_id(tmp_path / "sparse"))
    (tmp_path / "sparse").unlink()
    assert len(ids) == 3
