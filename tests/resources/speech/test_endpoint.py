"""Transcribing through an endpoint, and each way in which that fails."""

import numpy as np
import pytest

from resources.errors import WorkError
from resources.settings import load_settings
from resources.speech import listen
from resources.speech.endpoint import RemoteWhisper
from resources.speech.windows import window_at
from tests.support.fakes.whisper_server import KEY, Reply, WhisperServer, refusal, transcript


@pytest.fixture
def server(monkeypatch):
    with WhisperServer() as server:
        monkeypatch.setenv("BACKLINE_WHISPER_URL", server.url)
        monkeypatch.setenv("BACKLINE_WHISPER_KEY", KEY)
        yield server


@pytest.fixture
def call(server, pcm, noise):
    """The endpoint alone, which spares these tests the encoder."""

    def recognise(sound=None, on_progress=lambda _: None):
        audio = pcm(noise(1) if sound is None else sound)
        windows = [window_at(audio, at) for at in range(0, audio.duration_ms, 30_000)]
        return RemoteWhisper(server.url, None, load_settings()).recognise(windows, on_progress)

    return recognise


def failure_of(call):
    with pytest.raises(WorkError) as caught:
        call()
    return caught.value


@pytest.mark.usefixtures("tiny")
def test_the_text_is_the_endpoints_and_the_sound_is_tinys(server, transcriber, pcm, noise):
    server.replies = [transcript((0.5, 9, " こんにちは\x00\ud800"), language="japanese")]
    chunk = transcriber().transcribe(pcm(120, noise(3)), 120_000)

    assert [(c.start_ms, c.end_ms, c.text, c.language) for c in chunk.cues] == [
        (120_500, 123_000, "こんにちは", "ja")
    ]
    assert server.uploads[0].form == {"model": "whisper-1", "response_format": "verbose_json"}
    assert np.array_equal(chunk.sound, listen(pcm(noise(3))))


@pytest.mark.usefixtures("tiny")
def test_a_set_model_and_language_are_sent(server, transcriber, pcm, noise):
    url = f"{server.url}/audio/transcriptions/"
    opened = transcriber(model="openai/whisper-tiny", language="zh-TW", url=url)
    opened.transcribe(pcm(noise(1)), 0)
    assert server.uploads[0].form["model"] == "openai/whisper-tiny"
    assert server.uploads[0].form["language"] == "zh"
    assert opened.name == f"127.0.0.1:{server.server_port}:openai/whisper-tiny"


def test_uploads_are_never_too_large_or_too_short(server, call, noise):
    call(noise(120))
    call(noise(0.02))
    assert server.uploads[0].size < 4_000_000
    assert [upload.seconds for upload in server.uploads] == [120, 1]


def test_silence_is_not_paid_for(server, call):
    assert call(5) == server.uploads == []


@pytest.mark.parametrize(
    ("reply", "reason", "retryable", "wait"),
    [
        (refusal(429, "Slow down", retry_after="7"), "rate_limited", True, 7),
        (Reply("<title>Bad gateway</title>", 502), "provider_error", True, None),
        (refusal(200, "Overloaded"), "provider_error", True, None),
        (refusal(404, "No such model"), "model_not_found", False, None),
        (refusal(402, "Pay first"), "platform_quota_exhausted", False, None),
        (refusal(307, "Moved", location="/v1/audio/transcriptions"), "redirected", False, None),
        (Reply({"text": "No times"}), "no_timestamps", False, None),
        (Reply("<html>Welcome</html>"), "bad_reply", True, None),
        (Reply({}), "bad_reply", True, None),
        (transcript((float("nan"), 1, "When?")), "bad_reply", True, None),
        (Reply(" " * 5_000_000), "bad_reply", True, None),
        (Reply("{", headers={"content-length": "99"}), "connection_failed", True, None),
    ],
)
def test_a_failure_says_whether_to_try_again(server, call, reply, reason, retryable, wait):
    server.replies = [reply]
    error = failure_of(call)
    assert (error.reason, error.retryable, error.wait) == (reason, retryable, wait)
    assert "OPENAI_" not in str(error)
    assert len(server.uploads) == 1


def test_a_refused_key_is_final_and_never_shown(call, monkeypatch):
    monkeypatch.setenv("BACKLINE_WHISPER_KEY", "sk-mistyped")
    error = failure_of(call)
    assert (error.reason, error.retryable) == ("key_refused", False)
    assert "BACKLINE_WHISPER_KEY" in str(error)
    assert "sk-mistyped" not in str(error)


def test_a_reply_that_trickles_for_ever_meets_the_deadline(server, call, monkeypatch):
    monkeypatch.setenv("BACKLINE_CALL_SECONDS", "0.3")
    server.replies = [Reply(endless=True)]
    error = failure_of(call)
    assert (error.reason, error.retryable) == ("timeout", True)


def test_the_progress_callback_can_abort_the_request(server, call):
    def stop_once_sent(_share):
        if server.uploads:
            raise InterruptedError

    server.replies = [Reply(endless=True)]
    with pytest.raises(InterruptedError):
        call(on_progress=stop_once_sent)
    assert server.hung_up_on.wait(30)
