"""Transcribe on this machine, with a Whisper model in CTranslate2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import ceil
from pathlib import Path

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.typing import NDArray
from tokenizers import Tokenizer

from resources.errors import WorkError
from resources.media.pcm import RATE
from resources.progress import ProgressCallback, part_of
from resources.speech.cues import SpeechCue
from resources.speech.windows import (
    FRAME_MS,
    WINDOW_MS,
    WORKERS,
    Frames,
    Window,
    encode_all,
    run_in_parallel,
)
from resources.text import excerpt, printable

_WINDOW_SAMPLES = WINDOW_MS * RATE // 1000
# The first means of whisper-tiny's encoder output for one second of a flat spectrogram.
_TINY_FINGERPRINT = (-0.859, -0.061, 0.727, 0.350, 0.630, 0.997, 0.134, 1.267)
# Whisper's own limit. CTranslate2 writes at most half of the length that it is given.
_MOST_TOKENS = 224
_CONFIDENT = 0.7
# The weight of a language that no other window detects, so that one song can still use it.
_BASE_WEIGHT = 0.05
_SHORTEST_REST_MS = 500
# A longer remainder is decoded alone. A shorter one needs the previous phrase as context.
_READABLE_ALONE_MS = 3_000
# The fastest speech, which bounds the cost of a repetition loop.
_MS_PER_TOKEN = 140
_SPARE_TOKENS = 6
_MIN_LOG_PROBABILITY = -1.25


@dataclass(frozen=True)
class Phrase:
    """A decoded phrase. Times are relative to the window's start."""

    start_ms: int
    end_ms: int
    text: str


@dataclass(frozen=True)
class Reading:
    """One decoded window. `left_from_ms` starts a phrase that was cut off by the window's end."""

    phrases: list[Phrase]
    left_from_ms: int | None
    no_speech: float
    log_probability: float


class Whisper:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._model = ctranslate2.models.Whisper(
                str(folder), compute_type="int8", intra_threads=1, inter_threads=WORKERS
            )
        except Exception as error:  # Both libraries raise bare exceptions.
            raise WorkError(
                "bad_model",
                f"The Whisper model in {printable(str(folder))} cannot be loaded: "
                f"{excerpt(str(error))}. It needs model.bin, config.json, a vocabulary and "
                "tokenizer.json. If that folder is in the cache, delete it.",
            ) from None
        self._spectrogram = FeatureExtractor(feature_size=self._model.n_mels)
        self._first_time = self._id("notimestamps") + 1

    def has_tiny_encoder(self) -> bool:
        """Whether this is whisper-tiny's encoder, whatever its name or its folder."""
        frames = np.array(self._model.encode(_batch([np.zeros((self._model.n_mels, 100), "f")])))
        means = frames[0, :, : len(_TINY_FINGERPRINT)].mean(axis=0)
        # In int8, the values differ by up to 0.13 from one kind of CPU to another.
        return np.allclose(means, _TINY_FINGERPRINT, atol=0.25)

    def knows(self, language: str) -> bool:
        if not self._model.is_multilingual:
            return language == "en"
        return len(language) <= 3 and self._tokenizer.token_to_id(f"<|{language}|>") is not None

    def encode(self, samples: NDArray[np.float32]) -> Frames:
        window = np.pad(samples, (0, _WINDOW_SAMPLES - len(samples)))
        encoded = self._model.encode(_batch([self._spectrogram(window, padding=0)]))
        frames: Frames = np.array(encoded)[0]
        return frames

    def languages(self, frames: Frames) -> dict[str, float]:
        """How likely each language is."""
        if not self._model.is_multilingual:
            return {"en": 1.0}
        (likely,) = self._model.detect_language(_batch([frames]))
        return {token.strip("<|>"): probability for token, probability in likely}

    def read(self, windows: Sequence[Frames], languages: Sequence[str]) -> list[Reading]:
        """Decode greedily, and without the earlier text, which would propagate hallucinations."""
        results = self._model.generate(
            _batch(windows),
            [self._prompt(language) for language in languages],
            beam_size=1,
            return_scores=True,
            return_no_speech_prob=True,
        )
        return [self._reading(result) for result in results]

    def continue_text(
        self, frames: Frames, language: str, prefix: str, tokens: int
    ) -> tuple[str, float]:
        """Decode up to `tokens` untimed tokens after `prefix`, as text and log probability."""
        known = self._tokenizer.encode(prefix, add_special_tokens=False).ids
        (result,) = self._model.generate(
            _batch([frames]),
            [[*self.untimed_prompt(language), *known]],
            beam_size=1,
            max_length=2 * min(len(known) + tokens, _MOST_TOKENS),
            suppress_blank=not known,
            return_scores=True,
        )
        return self._tokenizer.decode(result.sequences_ids[0][len(known) :]), result.scores[0]

    def untimed_prompt(self, language: str) -> list[int]:
        """The tokens after which the decoder writes text without timestamps."""
        return [*self._prompt(language), self._id("notimestamps")]

    def _prompt(self, language: str) -> list[int]:
        task = [language, "transcribe"] if self._model.is_multilingual else []
        return [self._id(name) for name in ("startoftranscript", *task)]

    def _reading(self, result: "ctranslate2.models.WhisperGenerationResult") -> Reading:
        """Split the tokens into phrases. Each phrase lies between two timestamp tokens."""
        phrases: list[Phrase] = []
        words: list[int] = []
        opened_ms: int | None = None
        for token in result.sequences_ids[0]:
            time_ms = (token - self._first_time) * FRAME_MS
            if time_ms < 0:
                words.append(token)
            elif words:
                phrases.append(Phrase(opened_ms or 0, time_ms, self._tokenizer.decode(words)))
                words, opened_ms = [], None
            else:
                opened_ms = time_ms
        if words:
            phrases.append(Phrase(opened_ms or 0, WINDOW_MS, self._tokenizer.decode(words)))
            opened_ms = None
        return Reading(phrases, opened_ms, result.no_speech_prob, result.scores[0])

    def _id(self, name: str) -> int:
        token = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise WorkError("bad_model", f"The tokenizer of {self.name} is not Whisper's.")
        return token


def _batch(arrays: Sequence[NDArray[np.float32]]) -> "ctranslate2.StorageView":
    return ctranslate2.StorageView.from_array(np.ascontiguousarray(arrays, np.float32))


def choose_languages(probabilities: Sequence[Mapping[str, float]]) -> list[str]:
    """Return each window's language. An uncertain window is weighted by the other windows."""
    return [
        _choice(own, [*probabilities[:index], *probabilities[index + 1 :]])
        for index, own in enumerate(probabilities)
    ]


def _choice(own: Mapping[str, float], others: Sequence[Mapping[str, float]]) -> str:
    def weight(language: str) -> float:
        support = sum(other.get(language, 0) for other in others) / max(len(others), 1)
        return own[language] * (_BASE_WEIGHT + support)

    likeliest = max(own, key=own.__getitem__)
    return likeliest if own[likeliest] >= _CONFIDENT else max(own, key=weight)


class LocalWhisper:
    def __init__(self, model: Whisper, language: str | None) -> None:
        if language and not model.knows(language):
            raise WorkError(
                "unknown_language",
                f"The Whisper model {model.name} does not know the language {language!r}.",
                next_action="Set --language or BACKLINE_WHISPER_LANGUAGE to a code such as zh.",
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
        languages = self._languages(frames, part_of(on_progress, 0.3, 0.4))
        size = ceil(len(frames) / WORKERS)
        batches = [
            partial(self._model.read, frames[at : at + size], languages[at : at + size])
            for at in range(0, len(frames), size)
        ]
        readings = chain(*run_in_parallel(batches, part_of(on_progress, 0.4, 0.9)))
        windows_read = zip(audible, frames, languages, readings, strict=True)
        calls = [partial(self._cues, *each) for each in windows_read]
        return list(chain(*run_in_parallel(calls, part_of(on_progress, 0.9, 1))))

    def _languages(self, frames: Sequence[Frames], on_progress: ProgressCallback) -> list[str]:
        if self._language:
            return [self._language] * len(frames)
        calls = [partial(self._model.languages, each) for each in frames]
        return choose_languages(run_in_parallel(calls, on_progress))

    def _cues(
        self, window: Window, frames: Frames, language: str, reading: Reading
    ) -> list[SpeechCue]:
        last = self._phrase_left_out(window, frames, language, reading)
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
        self, window: Window, frames: Frames, language: str, reading: Reading
    ) -> Phrase | None:
        """Decode the phrase that Whisper left for the next window, since our windows are fixed."""
        start_ms, end_ms = reading.left_from_ms, window.duration_ms
        if start_ms is None or end_ms - start_ms < _SHORTEST_REST_MS:
            return None
        tokens = _SPARE_TOKENS + (end_ms - start_ms) // _MS_PER_TOKEN
        if end_ms - start_ms >= _READABLE_ALONE_MS or not reading.phrases:
            # Encoded again, since the decoder cannot read frames that start in mid-window.
            rest = window.audio.read(window.start_ms + start_ms, window.end_ms)
            frames, prefix = self._model.encode(rest), ""
        else:
            prefix = reading.phrases[-1].text
        text, log_probability = self._model.continue_text(frames, language, prefix, tokens)
        if log_probability < _MIN_LOG_PROBABILITY:
            return None
        return Phrase(start_ms, end_ms, text.lstrip(" .,!?。，、！？"))
