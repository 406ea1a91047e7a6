import numpy as np
import pytest

from resources.media.containers import probe
from resources.media.cutting import cut
from resources.media.sound import extract_sound
from tests.support.recordings import (
    appended,
    ffmpeg,
    make_recording,
    second_heard,
    seen,
    sound_in,
    with_gap,
)


def extracted(path):
    pcm = extract_sound(probe(path), path.with_name("sound.pcm"))
    return pcm.read(0, pcm.duration_ms)


def seconds_in(sound):
    return [second_heard(sound, n + 0.5) for n in range(round(len(sound) / 16_000))]


def test_unbroken_sound_has_no_clicks_from_rounded_timestamps(flv, tmp_path):
    pcm = extract_sound(probe(flv), tmp_path / "sound.pcm")
    sound = pcm.read(0, pcm.duration_ms)
    assert seconds_in(sound) == list(range(10))
    assert np.abs(np.diff(sound[8000:152_000])).max() < 0.3


@pytest.mark.parametrize("suffix", [".flv", ".ts", ".mkv"])
def test_a_gap_is_kept_as_silence(tmp_path, suffix):
    source = make_recording(tmp_path / f"gap{suffix}", 17, rate=16_000, options=with_gap(2, 15))
    assert seconds_in(extracted(source)) == [0, 1, *[None] * 13, 15, 16]


@pytest.mark.parametrize("suffix", [".flv", ".ts"])
def test_a_new_clock_and_sample_rate_follow_straight_on(tmp_path, suffix):
    first = make_recording(tmp_path / f"a{suffix}", 3, options=("-output_ts_offset", "700"))
    second = make_recording(tmp_path / f"b{suffix}", 3, since=3, rate=22_050, options=("-ac", "2"))
    assert seconds_in(extracted(appended(tmp_path / f"c{suffix}", first, second))) == [*range(6)]


@pytest.mark.parametrize("suffix", [".flv", ".ts", ".mp4"])
def test_sound_that_begins_late_keeps_its_place_in_clips_too(flv, tmp_path, suffix):
    source = tmp_path / f"late{suffix}"
    late = ("-af", "aselect='gte(t,7)'", "-aac_coder", "fast", "-c:a", "aac")
    ffmpeg("-i", flv, "-c:v", "copy", *late, source)
    assert seconds_in(extracted(source)) == [*[None] * 7, 7, 8, 9]
    clip = cut(probe(source), 6000, 9000, tmp_path / "clip")
    assert seen(clip)[0][1] == pytest.approx(6, abs=0.1)
    assert seconds_in(sound_in(clip)) == [None, 7, 8]


@pytest.mark.parametrize("suffix", [".flv", ".ts", ".mkv"])
def test_damage_is_passed_and_a_crash_is_the_end(flv, tmp_path, suffix):
    ffmpeg("-i", flv, "-c", "copy", source := tmp_path / f"stream{suffix}")
    data = bytearray(source.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 5000] = np.random.default_rng(1).bytes(5000)
    source.write_bytes(data[: len(data) * 9 // 10])
    seconds = seconds_in(extracted(source))
    assert (seconds[:2], seconds[6:8]) == ([0, 1], [6, 7])
    assert len(seconds) < 10
