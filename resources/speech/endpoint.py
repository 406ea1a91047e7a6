"""Transcribe through an OpenAI-compatible `/audio/transcriptions` endpoint."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from urllib.parse import urlsplit

import httpx2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from resources.errors import ErrorKind, Refused, WorkError
from resources.http_client import BoundedClient, DeadlineExceeded, ReplyTooLarge
from resources.languages import language_tag
from resources.limits.audio_meter import AudioMeter, NotBilled
from resources.llm.errors import classify
from resources.media.pcm import RATE, wav
from resources.progress import ProgressCallback
from resources.reply_limits import MAX_FIELD_CHARACTERS, MAX_LIST_ENTRIES
from resources.settings import Settings
from resources.speech import whisper_code
from resources.speech.cues import SpeechCue
from resources.speech.windows import POLL_SECONDS, Window
from resources.text import excerpt, json_or_text, printable

_PATH = "/audio/transcriptions"
_DEFAULT_MODEL = "whisper-1"
# Far more than anyone says in one chunk.
_MAX_TRANSCRIPT_CHARACTERS = 100_000
_RETRYABLE = (ErrorKind.TRANSIENT, ErrorKind.RATE_LIMIT, ErrorKind.USAGE_LIMIT)
_ADVICE = {
    "key_refused": " Check BACKLINE_WHISPER_KEY.",
    "redirected": " Correct BACKLINE_WHISPER_URL.",
    "model_not_found": " Check BACKLINE_WHISPER_MODEL and BACKLINE_WHISPER_URL, "
    "which often ends in /v1.",
}


class _Segment(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    start: float = Field(gt=-1e6, lt=1e6)
    end: float = Field(gt=-1e6, lt=1e6)
    text: str
    no_speech_prob: float | None = None
    avg_logprob: float | None = None


class _Transcript(BaseModel):
    text: str = ""
    language: str | None = None
    segments: list[_Segment] | None = Field(None, max_length=MAX_LIST_ENTRIES)


class RemoteWhisper:
    """A recogniser that uploads each chunk (under 4 MB), which gets one language."""

    def __init__(
        self, url: str, language: str | None, settings: Settings, meter: AudioMeter | None = None
    ) -> None:
        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix(_PATH)
        chosen = "whisper_model" in settings.model_fields_set
        model = printable(settings.whisper_model) if chosen else _DEFAULT_MODEL
        # The name is stored and shown, and the rest of an address may hold a password.
        self._host = printable(parts.netloc.rpartition("@")[2])
        self.name = f"{self._host}:{model}"
        self._url = parts._replace(path=path + _PATH).geturl()
        self._form = {"model": model, "response_format": "verbose_json"}
        if language:
            self._form["language"] = language
        self._key = settings.whisper_key.get_secret_value() if settings.whisper_key else None
        self._seconds = settings.call_seconds
        self._meter = meter

    def recognise(
        self, windows: Sequence[Window], on_progress: ProgressCallback
    ) -> list[SpeechCue]:
        if all(window.is_silent() for window in windows):
            return []
        start_ms = windows[0].start_ms
        samples = windows[0].audio.read(start_ms, windows[-1].end_ms)
        # Endpoints refuse a fraction of a second, which the end of a recording can be.
        samples = np.pad(samples, (0, max(RATE - len(samples), 0)))
        upload = wav((samples * 32768).astype(np.int16).tobytes(), RATE)
        on_progress(0)
        model, seconds = self._form["model"], len(samples) / RATE
        with self._meter.call(model, start_ms, seconds) if self._meter else nullcontext():
            transcript = asyncio.run(self._call_with_progress(upload, on_progress))
        language = self._form.get("language") or _code_of(transcript.language)
        return [
            SpeechCue(
                start_ms=start_ms + round(segment.start * 1000),
                end_ms=start_ms + round(segment.end * 1000),
                text=segment.text[:MAX_FIELD_CHARACTERS],
                language=language,
                no_speech=segment.no_speech_prob,
                log_probability=segment.avg_logprob,
            )
            for segment in transcript.segments or ()
        ]

    async def _call_with_progress(
        self, upload: bytes, on_progress: ProgressCallback
    ) -> _Transcript:
        """Make the call while reporting progress. If the callback raises, the call is cancelled."""
        call = asyncio.create_task(self._call(upload))
        while not (await asyncio.wait([call], timeout=POLL_SECONDS))[0]:
            on_progress(0)
        return call.result()

    async def _call(self, upload: bytes) -> _Transcript:
        try:
            return await self._post(upload)
        except ReplyTooLarge:
            raise _bad_reply("is far too long") from None
        except DeadlineExceeded:
            message = (
                f"{self._host} gave no transcript within {self._seconds:g} s. "
                "If it is only slow, raise BACKLINE_CALL_SECONDS."
            )
            raise WorkError("timeout", message, retryable=True) from None
        except httpx2.InvalidURL:
            raise NotBilled("bad_url", "BACKLINE_WHISPER_URL is not a usable address.") from None
        except httpx2.HTTPError as error:
            cause = excerpt(self._redact(str(error))) or type(error).__name__
            message = f"The connection to {self._host} failed: {cause}"
            failure = NotBilled if isinstance(error, httpx2.ConnectError) else WorkError
            raise failure("connection_failed", message, retryable=True) from None

    async def _post(self, upload: bytes) -> _Transcript:
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        files = {"file": ("audio.wav", upload, "audio/wav")}
        async with BoundedClient(self._seconds, headers=headers) as client:
            response = await client.post(self._url, data=self._form, files=files)
        body = json_or_text(response.text)
        if not response.is_success or (isinstance(body, dict) and body.get("error")):
            body = json_or_text(self._redact(response.text))
            raise _refusal(response.status_code, response.headers, body)
        return _transcript(body)

    def _redact(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _transcript(body: object) -> _Transcript:
    try:
        transcript = _Transcript.model_validate(body)
    except ValidationError:
        raise _bad_reply("is not a transcript") from None
    if not transcript.model_fields_set:
        raise _bad_reply("is empty")
    if sum(len(each.text) for each in transcript.segments or ()) > _MAX_TRANSCRIPT_CHARACTERS:
        raise _bad_reply("is far too long")
    if transcript.text.strip() and transcript.segments is None:
        raise WorkError(
            "no_timestamps",
            "The endpoint gave text without times. "
            "Set BACKLINE_WHISPER_MODEL to a model that supports verbose_json.",
        )
    return transcript


def _code_of(language: str | None) -> str | None:
    """Convert a language name or code to Whisper's code. OpenAI says `english`, others `en`."""
    with suppress(Refused):
        return whisper_code(language_tag(language)) if language else None
    return None


def _bad_reply(fault: str) -> WorkError:
    message = f"The transcription endpoint's reply {fault}. Check BACKLINE_WHISPER_URL."
    return WorkError("bad_reply", message, retryable=True)


def _refusal(status: int, headers: Mapping[str, str], body: object) -> WorkError:
    error = classify(status, headers, body)
    # Its own advice, which follows the provider's words, names the language model's settings.
    what = str(error).rpartition(").")[0]
    message = printable(f"Transcribing failed. {what}).{_ADVICE.get(error.reason, '')}")
    return NotBilled(error.reason, message, retryable=error.kind in _RETRYABLE, wait=error.wait)
