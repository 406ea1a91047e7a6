"""The aligner with whisper-tiny, which is quick and enough for these."""

import subprocess

import ctranslate2
import numpy as np
import pytest

from resources.alignment import Line, LyricsNotHeard, align
from resources.alignment.listener import Model
from resources.media.ffmpeg import find_ffmpeg
from resources.settings import load_settings
from resources.speech.models import folder_of
from resources.speech.sources import TINY
from tests.support.shared_data import shared_data


@pytest.fixture
def settings(monkeypatch):
    monkeypatch.setenv("BACKLINE_ALIGN_MODEL", TINY)
    return load_settings()


def test_our_decoder_gives_the_probabilities_that_ctranslate2_does():
    model = Model(TINY, folder_of(TINY))
    frames = model.whisper.encode(np.random.default_rng(0).normal(0, 0.05, 16_000).astype("f"))
    tokens = model.tokens("Thank you very much").ids
    reference = ctranslate2.models.Whisper(str(folder_of(TINY)), compute_type="float32")
    features = ctranslate2.StorageView.from_array(np.ascontiguousarray([frames]))

    (theirs,) = reference.align(features, model.whisper.untimed_prompt("en")[:-1], [tokens], 3000)
    ours = model.attend(frames, "en", tokens).log_probabilities

    # Theirs are among text tokens alone, which matters for the first, where silence is likely.
    assert ours[1:] == pytest.approx(np.log(theirs.text_token_probs[1:]), abs=0.3)


@pytest.mark.parametrize("language", ["ja", "und"])
def test_japanese_in_a_video_is_timed_and_a_line_of_signs_is_not(tmp_path, settings, language):
    video, sung = tmp_path / "clip.mkv", shared_data("data/audio/japanese") / "pjs026_song.flac"
    picture = ["-f", "lavfi", "-i", "color=s=32x32:r=2"]
    subprocess.run(
        [find_ffmpeg(), "-v", "error", *picture, "-i", sung, "-shortest", video], check=True
    )
    lines = [Line(text="♪"), Line(text="現在、ニュージャージー州ムーアズタウンに住んでいる。")]

    signs, line = align(video, lines, language, settings).lines

    assert (signs, line.timing) == (None, "heard")
    assert (line.start_ms, line.end_ms) == pytest.approx((3230, 7010), abs=900)


@pytest.mark.parametrize("source", ["anullsrc", "sine"])
def test_audio_without_a_voice_is_refused(tmp_path, settings, source):
    audio = tmp_path / "sound.wav"
    subprocess.run(
        [find_ffmpeg(), "-v", "error", "-f", "lavfi", "-i", source, "-t", "4", audio], check=True
    )
    with pytest.raises(LyricsNotHeard):
        align(audio, [Line(text="Twinkle, twinkle, little star")], "en", settings)
