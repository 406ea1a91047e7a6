"""Text from a Whisper model on this machine."""

from collections.abc import Iterator, Sequence
from functools import partial

from resources.errors import WorkError
from resources.speech.cleaning import is_silent
from resources.speech.cues import Cue
from resources.speech.language import choose_languages
from resources.speech.waiting import watched
from resources.speech.whisper import Reading, Whisper
from resources.speech.windows import Frames, Window, encode_all
from resources.watching import Watch, part_of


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

    def recognise(self, windows: Sequence[Window], watch: Watch) -> list[Cue]:
        windows = [
            each for each in windows if not is_silent(each.audio, each.start_ms, each.end_ms)
        ]
        if not windows:
            return []
        frames = encode_all(windows, self._model, part_of(watch, 0, 0.3))
        languages = watched(partial(self._languages, frames), part_of(watch, 0.3, 0.4))
        readings = watched(partial(self._model.read, frames, languages), part_of(watch, 0.4, 1))
        return [
            cue for each in zip(windows, readings, languages, strict=True) for cue in _cues(*each)
        ]

    def _languages(self, frames: Sequence[Frames]) -> list[str]:
        if self._language:
            return [self._language] * len(frames)
        return choose_languages([self._model.languages(each) for each in frames])


def _cues(window: Window, reading: Reading, language: str) -> Iterator[Cue]:
    parts = [0, *reading.parts, window.duration_ms]
    for start, text, end in zip(parts, parts[1:], parts[2:], strict=False):
        if isinstance(start, int) and isinstance(text, str) and isinstance(end, int):
            yield Cue(
                start_ms=window.start_ms + start,
                end_ms=window.start_ms + end,
                text=text,
                language=language,
                no_speech=reading.no_speech,
                log_probability=reading.log_probability,
            )
