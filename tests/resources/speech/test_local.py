"""The real whisper-tiny, on real speech."""

import numpy as np
import pytest
from faster_whisper import decode_audio

from resources.errors import WorkError
from resources.media.pcm import RATE
from resources.speech import listen
from tests.support.shared_data import shared_data

pytestmark = pytest.mark.usefixtures("tiny")


def speech(name, seconds=30):
    return decode_audio(str(shared_data("data/audio") / "speech" / name))[: seconds * RATE]


def text_of(chunk):
    return " ".join(cue.text for cue in chunk.cues).lower()


# Where Whisper ends its last whole phrase differs with the start, and from one CPU to another.
@pytest.mark.parametrize("skipped_seconds", [0, 1, 2])
def test_words_that_run_up_to_the_edge_of_a_window_are_kept(transcriber, pcm, skipped_seconds):
    samples = speech("ljspeech.flac", 30 + skipped_seconds)[skipped_seconds * RATE :]
    chunk = transcriber().transcribe(pcm(samples), 0)
    assert skipped_seconds or "in the only sense" in text_of(chunk)
    assert "at present concerned" in text_of(chunk)
    assert "metal letters in the middle" in text_of(chunk)


def test_chunks_follow_each_other_on_the_recordings_timeline(transcriber, pcm):
    audio = pcm(120, speech("ljspeech.flac", 6), 0.5)
    shares = []
    first = transcriber().transcribe(audio, 0, shares.append)
    second = transcriber().transcribe(audio, first.end_ms)

    assert (first.end_ms, first.cues, first.sound.shape) == (120_000, (), (120, 768))
    assert (second.end_ms, second.sound.shape) == (126_500, (7, 768))
    assert 120_000 <= second.cues[0].start_ms < second.cues[-1].end_ms <= 126_500
    assert shares == sorted(shares)
    assert transcriber().transcribe(audio, 127_000).sound.shape == (0, 768)


def test_the_sound_is_the_same_however_it_is_reached(transcriber, pcm):
    audio = pcm(speech("ljspeech.flac", 6))
    sound = listen(audio)
    assert sound.dtype == np.float16
    assert (sound[:, 384:] > 0).all()
    assert np.array_equal(transcriber().transcribe(audio, 2000).sound, sound[2:])


def test_each_window_is_read_in_its_own_language(transcriber, pcm):
    audio = pcm(speech("ljspeech.flac", 6), 24, speech("aishell_zh.wav"))
    cues = transcriber().transcribe(audio, 0).cues
    assert (cues[0].language, cues[-1].language) == ("en", "zh")


def test_a_set_language_overrules_detection(transcriber, pcm):
    cues = transcriber(language="en-GB").transcribe(pcm(speech("aishell_zh.wav")), 0).cues
    assert {cue.language for cue in cues} == {"en"}


def test_a_language_that_whisper_lacks_is_refused(transcriber):
    with pytest.raises(WorkError, match="does not know the language") as caught:
        transcriber(language="translate")
    assert (caught.value.reason, caught.value.retryable) == ("unknown_language", False)
    assert "BACKLINE_WHISPER_LANGUAGE" in caught.value.next_action
