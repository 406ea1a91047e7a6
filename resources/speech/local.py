"""Transcribe with a Whisper model on this machine."""

from collections.abc import Sequence
from functools import partial

from resources.errors import WorkError
from resources.progress import ProgressCallback, part_of
from resources.speech.cues import SpeechCue
from resources.speech.language import choose_languages
from resources.speech.polling import run_with_progress
from resources.speech.whisper import Phrase, Reading, Whisper
from resources.speech.windows import FRAME_MS, Frames, Window, encode_all

_SHORTEST_REST_MS = 500
# A longer remainder is decoded alone. A shorter one needs the previous phrase as context.
_READABLE_ALONE_MS = 3_000
# The fastest speech, which bounds the cost of a repetition loop.
_MS_PER_TOKEN = 140
_SPARE_TOKENS = 6
_MIN_LOG_PROBABILITY = -1.25


class LocalWhisper:
    def __init__(self, model: Whisper, language: str | None) -> None:
        if language and not model.knows(language):
            raise WorkError(
                "unknown_language",
                f"The Whisper model {model.name} does not know the language {language!r}. "
                "Set BACKLINE_WHISPER_LANGUAGE to a code such as en, ja or zh, or leave it unset.",
            )
        self.name = f"local:{model.name}"
        self._model = model
        self._language = language

    def recognise(
        self, windows: Sequence[Window], on_progress: ProgressCallback
    ) -> list[SpeechCue]:
        audible = [each for each in windows if not each.is_silent()]
        if not audible:
            return []
        frames = encode_all(audible, self._model, part_of(on_progress, 0, 0.3))
        languages = run_with_progress(
            partial(self._languages, frames), part_of(on_progress, 0.3, 0.4)
        )
        readings = run_with_progress(
            partial(self._model.read, frames, languages), part_of(on_progress, 0.4, 0.9)
        )
        return [
            cue
            for each in zip(audible, frames, languages, readings, strict=True)
            for cue in run_with_progress(partial(self._cues, *each), part_of(on_progress, 0.9, 1))
        ]

    def _languages(self, frames: Sequence[Frames]) -> list[str]:
        if self._language:
            return [self._language] * len(frames)
        return choose_languages([self._model.languages(each) for each in frames])

    def _cues(
        self, window: Window, frames: Frames, language: str, reading: Reading
    ) -> list[SpeechCue]:
        last = self._phrase_left_out(frames, language, reading, window.duration_ms)
        return [
            SpeechCue(
                start_ms=window.start_ms + phrase.start_ms,
                end_ms=window.start_ms + phrase.end_ms,
                text=phrase.text,
                language=language,
                no_speech=reading.no_speech,
                log_probability=reading.log_probability,
            )
            for phrase in (*reading.phrases, last)
            if phrase
        ]

    def _phrase_left_out(
        self, frames: Frames, language: str, reading: Reading, end_ms: int
    ) -> Phrase | None:
        """Decode the phrase that Whisper left for the next window, since our windows are fixed."""
        start_ms = reading.left_from_ms
        if start_ms is None or end_ms - start_ms < _SHORTEST_REST_MS:
            return None
        tokens = _SPARE_TOKENS + (end_ms - start_ms) // _MS_PER_TOKEN
        if end_ms - start_ms >= _READABLE_ALONE_MS or not reading.phrases:
            frames, prefix = frames[start_ms // FRAME_MS :], ""
        else:
            prefix = reading.phrases[-1].text
        text, log_probability = self._model.continue_text(frames, language, prefix, tokens)
        if log_probability < _MIN_LOG_PROBABILITY:
            return None
        return Phrase(start_ms, end_ms, text.lstrip(" .,!?。，、！？"))
