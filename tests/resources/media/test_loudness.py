import numpy as np
import pytest
from tinytag import TinyTag

from resources.media.containers import probe
from resources.media.cutting import cut
from resources.media.loudness import SoundEffects
from resources.media.tagging import export_audio
from tests.resources.media.test_cutting import assert_holds
from tests.support.recordings import ffmpeg, loudness_of, second_heard, sound_in


def with_effects(source, folder, **effects):
    return cut(probe(source), 1300, 9300, folder / "clip", effects=SoundEffects(**effects))


def test_a_clip_gets_its_loudness_and_stays_in_sync(flv, tmp_path):
    clip = with_effects(flv, tmp_path, loudness=-23)
    assert loudness_of(clip)[0] == pytest.approx(-23, abs=0.5)
    assert_holds(clip, 1.3, 9.3)


def test_a_quiet_song_with_loud_peaks_reaches_the_target_without_clipping(tmp_path):
    drums = "aevalsrc='sin(2*PI*440*t)*(0.01+0.2*lt(mod(t,0.5),0.005))':d=10"
    ffmpeg("-f", "lavfi", "-i", drums, source := tmp_path / "quiet.wav")
    loudness, peak = loudness_of(with_effects(source, tmp_path, loudness=-14))
    assert loudness == pytest.approx(-14, abs=0.5)
    assert peak < -1


def test_silence_stays_silent(tmp_path):
    ffmpeg("-f", "lavfi", "-i", "anullsrc=d=10", source := tmp_path / "silent.wav")
    assert np.abs(sound_in(with_effects(source, tmp_path, loudness=-14))).max() == 0


@pytest.mark.parametrize(("fade", "at_one_second"), [(2, 0.5), (30, 0.25)])
def test_a_fade_takes_at_most_half_of_the_clip(flv, tmp_path, fade, at_one_second):
    sound = np.abs(sound_in(with_effects(flv, tmp_path, fade=fade)))
    levels = [sound[at:][:160].max() for at in (160, 16_000, len(sound) // 2, -16_000)]
    expected = [0, at_one_second, 1, at_one_second]
    assert np.divide(levels, levels[2]) == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("suffix", [".m4a", ".mp3", ".flac"])
def test_an_audio_file_has_the_clips_sound_with_tags_and_a_cover(
    flv, tmp_path, suffix, either_ffmpeg
):
    tags = {"title": "晴天; a=b", "artist": "Miku", "track": "2/5"}
    out = export_audio(with_effects(flv, tmp_path), tmp_path / f"song{suffix}", tags)
    read = TinyTag.get(out, image=True)
    assert (read.title, read.artist, read.track) == ("晴天; a=b", "Miku", 2)
    assert read.images.any
    assert (probe(out).has_picture, second_heard(sound_in(out), 3.2)) == (False, 4)
