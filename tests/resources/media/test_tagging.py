import shutil
from pathlib import Path

import av
import pytest

from resources.media.containers import probe
from resources.media.cutting import cut, duration_ms, join
from resources.media.sound import extract_sound
from resources.media.tagging import cover, tag
from tests.support.recordings import decoding_errors, ffmpeg, make_recording, seen

TEXT = "夢=1; #2\n[CHAPTER]\n%d \\(^o^)/ 🎤\\"


def test_the_cover_is_the_frame_at_that_time(flv, tmp_path, either_ffmpeg):
    picture = cover(probe(flv), 5000, tmp_path / "cover.jpg")
    assert picture.read_bytes().startswith(b"\xff\xd8")
    assert seen(picture)[0][1] == pytest.approx(5, abs=0.15)
    assert seen(cover(probe(flv), 99_000, picture))[0][1] > 9


def test_sound_alone_gives_its_own_art_or_a_waveform(flv, tmp_path, either_ffmpeg):
    plain = make_recording(tmp_path / "plain.m4a", 2, video=None)
    with av.open(cover(probe(plain), 1000, tmp_path / "wave.jpg")) as waveform:
        assert next(waveform.decode(video=0)).to_ndarray(format="gray").std() > 20
    art = cover(probe(flv), 5000, tmp_path / "art.jpg")
    recording = probe(tag(plain, tmp_path / "with art.m4a", {}, art))
    assert not recording.has_picture
    assert seen(cover(recording, 1000, tmp_path / "own.jpg")) == seen(art)
    assert cut(recording, 0, 1000, tmp_path / "clip").suffix == ".m4a"


def test_tags_and_chapters_keep_their_text(flv, tmp_path, either_ffmpeg):
    clip = cut(probe(flv), 2000, 6000, tmp_path / "clip")
    tags = dict.fromkeys(["title", "artist", "album", "comment"], TEXT)
    tags |= {"date": "2024-05-01", "track": "3/12"}
    art = cover(probe(flv), 0, tmp_path / "cover.jpg")
    out = tag(clip, tmp_path / "tagged.mp4", tags, art, [(0, TEXT), (2500, "Second")])
    with av.open(out) as container:
        assert tags.items() <= container.metadata.items()
        chapters = [
            (chapter["start"] * chapter["time_base"], chapter["metadata"]["title"])
            for chapter in container.chapters()
        ]
        assert chapters == [(0, TEXT), (2.5, "Second")]
        assert [stream.codec_context.name for stream in container.streams.video] == [
            "h264",
            "mjpeg",
        ]
    assert seen(out) == seen(clip)
    assert duration_ms(out) == pytest.approx(duration_ms(clip), abs=30)
    assert decoding_errors(out) == ""


def test_any_file_name_works_and_the_source_is_left_alone(flv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "-a:b 'c' \"d\" %03d \\(^o^) 🎤 \udcff"
    Path(name).mkdir()
    source = Path(shutil.copy(flv, f"{name}.flv"))
    recording = probe(source)
    extract_sound(recording, Path(f"{name}.pcm"))
    clip = cut(recording, 1000, 3000, Path(name, name))
    art = cover(recording, 0, Path(name, f"{name}.jpg"))
    out = tag(join([clip], Path(name + "2")), Path(f"{name}.mp4"), {}, art)
    ffmpeg("-i", out, "-f", "null", "-")
    assert source.read_bytes() == flv.read_bytes()
