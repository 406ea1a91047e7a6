"""Listen to a song in overlapping windows: transcribe one, or find a known text in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from resources.alignment.decoder import Attention, Decoder
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback
from resources.settings import Settings
from resources.speech import whisper_code
from resources.speech.models import folder_of
from resources.speech.sources import source_of
from resources.speech.whisper import Whisper
from resources.speech.windows import FRAME_MS, WINDOW_MS, Frames, Window, run_with_progress
from resources.text import printable

Seconds = NDArray[np.float64]

# Windows overlap by half, so that most lines are heard twice, and once away from an edge.
_HOP_MS = WINDOW_MS // 2
_FRAME_S = FRAME_MS / 1000
_MAX_TOKENS = 400
# Whisper has hardly seen these. Each is replaced by one character, which keeps the offsets.
_PLAIN = str.maketrans("’‘`´“”\u3000", "''''\"\" ")
_LAST_LETTER = re.compile(r"\w(?=\W*$)")
_SMOOTHING = np.hanning(9)[1:-1] / np.hanning(9).sum()
# Attention rests on a window's first and last frames when it finds nothing.
_EDGE_FRAMES = 8
_FLOOR = 1e-3
# What a second between two tokens of a line costs, in log attention.
_COST_PER_SECOND = 0.5
_NEAR_FRAMES = 20


@dataclass(frozen=True)
class Tokens:
    """A line as the decoder is fed it. The last token is a comma, which marks the line's end."""

    ids: tuple[int, ...]
    # The characters of the line that each token spells.
    spans: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Trace:
    """For each token: when it is sung, the share of its attention there, its log probability."""

    times: Seconds
    focus: NDArray[np.float32]
    log_probabilities: NDArray[np.float32]

    def __getitem__(self, tokens: slice) -> "Trace":
        return Trace(self.times[tokens], self.focus[tokens], self.log_probabilities[tokens])


class Model:
    """A Whisper model, with a decoder that shows its attention."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.whisper = Whisper(name, folder)
        self._decoder = Decoder(folder)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def tokens(self, text: str) -> Tokens:
        last = _LAST_LETTER.search(text)
        words = text[: last.end() if last else 0].translate(_PLAIN)
        lead = "" if re.match("[\u3040-\u9fff]", words) else " "
        encoded = self._tokenizer.encode(lead + words, add_special_tokens=False)
        spans = [(max(start - len(lead), 0), end - len(lead)) for start, end in encoded.offsets]
        (comma,) = self._tokenizer.encode(",", add_special_tokens=False).ids
        return Tokens((*encoded.ids, comma), (*spans, (len(words), len(text))))

    def attend(self, frames: Frames, language: str, tokens: Sequence[int]) -> Attention:
        prompt = self.whisper.untimed_prompt(language)
        return self._decoder.attend(self._decoder.memory(frames), prompt, tokens)


def open_model(settings: Settings, on_progress: ProgressCallback) -> Model:
    source = source_of(settings.align_model, settings.start_folder, "BACKLINE_ALIGN_MODEL")
    folder = folder_of(source, on_progress)
    return run_with_progress(partial(Model, printable(str(source)), folder), on_progress)


class Listener:
    """One song as one model hears it. Times are seconds from the start of the audio."""

    def __init__(self, audio: Pcm, model: Model, on_progress: ProgressCallback) -> None:
        self.model = model
        self.on_progress = on_progress
        self.language = "en"
        end_ms = audio.duration_ms
        starts = range(0, max(end_ms - _HOP_MS, 1), _HOP_MS)
        windows = (Window(audio, at, min(at + WINDOW_MS, end_ms)) for at in starts)
        self.windows = [window for window in windows if not window.is_silent()]

    def choose_language(self, named: str | None) -> None:
        """Use the language of the lyrics if the model knows it, and otherwise detect one."""
        code = {"yue": "zh"}.get(code := whisper_code(named or ""), code)
        if self.model.whisper.knows(code):
            self.language = code
        elif self.windows:
            heard = [self.model.whisper.languages(self._frames(each)) for each in self.windows[::2]]
            self.language = max(heard[0], key=lambda name: sum(each[name] for each in heard))

    def transcribe(self, window: Window) -> list[str]:
        """Return the phrases that Whisper hears, which over music may be invented."""
        read = partial(self.model.whisper.read, [self._frames(window)], [self.language])
        (reading,) = run_with_progress(read, self.on_progress)
        return [phrase.text.strip() for phrase in reading.phrases if re.search(r"\w", phrase.text)]

    def trace(self, window: Window, lines: Sequence[Sequence[int]]) -> list[Trace]:
        """Feed the lines' tokens in order, and return where each line's are found."""
        ends = np.cumsum([len(line) for line in lines])
        ends = ends[ends <= _MAX_TOKENS]
        if not len(ends):
            return []
        tokens = [token for line in lines[: len(ends)] for token in line]
        attend = partial(self.model.attend, self._frames(window), self.language, tokens)
        attention = run_with_progress(attend, self.on_progress)
        weights = attention.weights[:, : window.duration_ms // FRAME_MS + 1]
        frames = _best_path(weights, commas=set(ends - 1))
        focus = [
            row[max(at - _NEAR_FRAMES, _EDGE_FRAMES) : at + _NEAR_FRAMES].sum()
            for row, at in zip(weights, frames, strict=True)
        ]
        times = window.start_ms / 1000 + frames * _FRAME_S
        whole = Trace(times, np.array(focus), attention.log_probabilities)
        return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _frames(self, window: Window) -> Frames:
        return window.encoded_by(self.model.whisper, self.on_progress)


def _best_path(weights: NDArray[np.float32], commas: set[int]) -> NDArray[np.intp]:
    """Return a frame for each token: in order, where attention is high, with lines held together.

    A comma follows its line after a pause of any length, and so does the next line.
    """
    count = weights.shape[1]
    frames = np.arange(count)
    best, came_from = np.zeros(count), []
    for token, row in enumerate(weights):
        smooth = np.convolve(row, _SMOOTHING)[len(_SMOOTHING) // 2 :][:count]
        for edge in (smooth[:_EDGE_FRAMES], smooth[-_EDGE_FRAMES:]):
            np.minimum(edge, 2 * _FLOOR, out=edge)
        is_free = not token or token in commas or token - 1 in commas
        slope = frames * (0 if is_free else _COST_PER_SECOND * _FRAME_S)
        so_far = np.maximum.accumulate(best + slope)
        came_from.append(np.maximum.accumulate(np.where(best + slope == so_far, frames, 0)))
        best = so_far - slope + np.log(smooth + _FLOOR)
    path = [int(best.argmax())]
    for earlier in reversed(came_from[1:]):
        path.append(earlier[path[-1]])
    return np.array(path[::-1])
