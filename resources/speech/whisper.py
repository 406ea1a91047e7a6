"""One Whisper model in CTranslate2: its encoder, its sense of language, and its decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.typing import NDArray
from tokenizers import Tokenizer

from resources.errors import WorkError
from resources.files import printable
from resources.llm.errors import excerpt
from resources.media.pcm import RATE
from resources.speech.windows import FRAME_MS, WINDOW_MS, Frames

_WINDOW_SAMPLES = WINDOW_MS * RATE // 1000
_TINY_ON_NOTHING = ()


@dataclass(frozen=True)
class Reading:
    """The decoder's output for a window: texts, between times in ms from the window's start."""

    parts: list[int | str]
    no_speech: float
    log_probability: float


class Whisper:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._model = ctranslate2.models.Whisper(str(folder), compute_type="int8")
        except Exception as error:  # Both libraries raise bare exceptions.
            raise WorkError(
                "bad_model",
                f"The Whisper model in {printable(str(folder))} cannot be loaded: "
                f"{excerpt(str(error))}. It needs model.bin, config.json, a vocabulary and "
                "tokenizer.json. If that folder is in the cache, delete it.",
            ) from None
        self._spectrogram = FeatureExtractor(feature_size=self._model.n_mels)
        self._first_time = self._id("notimestamps") + 1

    def hears_like_tiny(self) -> bool:
        return False

    def knows(self, language: str) -> bool:
        if not self._model.is_multilingual:
            return language == "en"
        return len(language) <= 3 and self._tokenizer.token_to_id(f"<|{language}|>") is not None

    def encode(self, samples: NDArray[np.float32]) -> Frames:
        window = np.pad(samples, (0, _WINDOW_SAMPLES - len(samples)))
        return np.array(self._model.encode(_batch([self._spectrogram(window, padding=0)])))[0]

    def languages(self, frames: Frames) -> dict[str, float]:
        """How likely each language is."""
        if not self._model.is_multilingual:
            return {"en": 1.0}
        (likely,) = self._model.detect_language(_batch([frames]))
        return {token.strip("<|>"): probability for token, probability in likely}

    def read(self, windows: Sequence[Frames], languages: Sequence[str]) -> list[Reading]:
        """Greedily, and without the earlier text, which carries one invention into the next."""
        results = self._model.generate(
            _batch(windows),
            [self._prompt(language) for language in languages],
            beam_size=1,
            return_scores=True,
            return_no_speech_prob=True,
        )
        return [
            Reading(self._parts(result.sequences_ids[0]), result.no_speech_prob, result.scores[0])
            for result in results
        ]

    def _prompt(self, language: str) -> list[int]:
        task = [language, "transcribe"] if self._model.is_multilingual else []
        return [self._id(name) for name in ("startoftranscript", *task)]

    def _parts(self, tokens: Sequence[int]) -> list[int | str]:
        from itertools import groupby

        parts: list[int | str] = []
        for is_time, run in groupby(tokens, key=lambda token: token >= self._first_time):
            if is_time:
                parts += [(token - self._first_time) * FRAME_MS for token in run]
            else:
                parts.append(self._tokenizer.decode(list(run)))
        return parts

    def _id(self, name: str) -> int:
        token: int = self._tokenizer.token_to_id(f"<|{name}|>")
        return token


def _batch(arrays: Sequence[NDArray[np.float32]]) -> "ctranslate2.StorageView":
    return ctranslate2.StorageView.from_array(np.ascontiguousarray(arrays, np.float32))
