from itertools import pairwise
from math import ceil

import numpy as np
import pytest

from pipelines.stream_clips.detection import detect, drop_hallucinations
from resources.errors import WorkError
from resources.media.pcm import RATE
from resources.speech import listen
from resources.speech.cues import SpeechCue
from tests.pipelines.stream_clips.sounds import decoded, mixed, recording


def blank_sound(audio):
    return np.zeros((ceil(audio.duration_ms / 1000), 768), np.float16)


def listened(audio):
    try:
        return listen(audio)
    except WorkError as error:
        if error.reason in ("download_failed", "model_not_found"):
            pytest.skip(f"whisper-tiny cannot be fetched: {error}")
        raise


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    """Talk, then music from 15 s, a song from 42 s, and talk. None of it was fitted on."""
    song = decoded("song/mr_fancy_pants.mp3", 90)
    pieces = [
        decoded("speech/ljspeech.flac", 15),
        decoded("instrumental/vibe_ace.ogg", 25) // 2,
        np.zeros(2 * RATE),
        song,
        decoded("speech/libri_198-209-0000.ogg", 12),
    ]
    audio = recording(tmp_path_factory.mktemp("stream"), np.concatenate(pieces))
    sound = listened(audio)
    sound.flags.writeable = False
    return audio, sound, 42_000 + len(song) * 1000 // RATE


def test_a_real_song_is_cut_from_talk_and_background_music(stream):
    audio, sound, end_ms = stream
    detection = detect(audio, sound, [])
    [song] = detection.songs
    assert (song.start_ms, song.end_ms) == pytest.approx((42_000, end_ms), abs=5000)
    sounds = [
        next(each.sound for each in detection.timeline if each.end_ms > at)
        for at in (8000, 28_000, 60_000)
    ]
    assert sounds == ["talk", "music", "singing"]


def test_a_streams_mishaps_are_cut_around_or_doubted(tmp_path):
    talk = decoded("speech/libri_198-209-0000.ogg")
    restarted, holed = decoded("song/lets_go_fishin.ogg"), decoded("song/fantasma.mp3").copy()
    holed[70 * RATE : 83 * RATE] = 0
    scenes = {
        "record": decoded("song/te_amo.mp3", 60) // 5,
        "hello": talk,
        "false start": restarted[: 25 * RATE],
        "sorry": talk[: 6 * RATE],
        "restarted": restarted,
        "thanks": talk,
        "holed": mixed(holed, talk[: 8 * RATE]) * 1.5,
        "bye": talk,
    }
    ends = np.cumsum([len(samples) for samples in scenes.values()]) * 1000 // RATE
    times = dict(zip(scenes, pairwise([0, *ends]), strict=True))
    audio = recording(tmp_path, np.concatenate(list(scenes.values())))

    found = detect(audio, listened(audio), [])

    def places(spans):
        return [pytest.approx((each.start_ms, each.end_ms), abs=5000) for each in spans]

    assert places(found.songs) == [times["restarted"], times["holed"]]
    assert places(found.left_out) == [times["record"], times["false start"]]
    assert [each.reason for each in found.left_out] == ["record", "false_start"]
    sure, doubted = found.songs
    [hole] = doubted.doubts
    assert (hole.code, hole.at_ms) == ("hole", pytest.approx(times["holed"][0] + 70_000, abs=200))
    assert not sure.doubts
    assert doubted.confidence < 0.5 < sure.confidence


def test_text_invented_over_real_music_is_dropped(stream):
    _, sound, _ = stream
    said, invented, sung = (
        SpeechCue(start_ms=at, end_ms=at + 8000, text="some words") for at in (2000, 24_000, 56_000)
    )
    assert drop_hallucinations([said, invented, sung], sound) == [said, sung]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("samples", [0, 5, 16, RATE, 3 * RATE + 100, 61 * RATE])
def test_the_timeline_covers_a_silent_recording_of_any_length(tmp_path, samples):
    audio = recording(tmp_path, np.zeros(samples))
    timeline = detect(audio, blank_sound(audio), []).timeline
    edges = [0, *(each.end_ms for each in timeline)]
    assert [(each.start_ms, each.end_ms) for each in timeline] == list(pairwise(edges))
    assert edges[-1] == audio.duration_ms


def test_progress_rises_to_the_end(tmp_path):
    audio, shares = recording(tmp_path, np.zeros(130 * RATE)), []
    detect(audio, blank_sound(audio), [], shares.append)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)


def test_the_sound_of_another_recording_is_refused(tmp_path):
    audio = recording(tmp_path, np.zeros(5 * RATE))
    with pytest.raises(ValueError, match="3 s of sound features do not fit 5000 ms"):
        detect(audio, blank_sound(audio)[:3], [])
