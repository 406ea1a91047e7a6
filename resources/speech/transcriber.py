"""Transcribe a recording in independent chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.speech.cleaning import clean
from resources.speech.cues import SpeechCue
from resources.speech.windows import WINDOW_MS, Sound, Window, sound_of, window_at

if TYPE_CHECKING:
    from resources.speech.whisper import Whisper

_CHUNK_MS = 4 * WINDOW_MS
_SHARE_OF_SOUND = 0.4


@dataclass(frozen=True)
class Chunk:
    """One transcribed chunk. `cues` are on the recording's timeline; `sound` has a row a second."""

    start_ms: int
    end_ms: int
    cues: tuple[SpeechCue, ...]
    sound: Sound


class Recogniser(Protocol):
    name: str

    def recognise(
        self, windows: Sequence[Window], on_progress: ProgressCallback
    ) -> list[SpeechCue]:
        """Return the raw cues for consecutive windows, including hallucinations."""


class Transcriber:
    """Produces cues and audio features. `name` identifies the text's model and its source."""

    def __init__(self, recogniser: Recogniser, tiny: "Whisper") -> None:
        self.name = recogniser.name
        self._recogniser = recogniser
        self._tiny = tiny

    def transcribe(
        self, audio: Pcm, start_ms: int, on_progress: ProgressCallback = ignore_progress
    ) -> Chunk:
        """Transcribe about two minutes from `start_ms`. Progress is reported for this chunk."""
        if start_ms < 0 or start_ms % 1000:
            raise ValueError(f"A chunk starts on a whole second, not at {start_ms} ms.")
        if start_ms >= audio.duration_ms:
            return Chunk(start_ms, start_ms, (), sound_of([], self._tiny, on_progress))
        grid_ms = start_ms - start_ms % WINDOW_MS
        end_ms = min(grid_ms + _CHUNK_MS, audio.duration_ms)
        windows = [window_at(audio, at) for at in range(grid_ms, end_ms, WINDOW_MS)]
        # The sound comes first: the text may be paid for, so nothing slow should follow it.
        sound = sound_of(windows, self._tiny, part_of(on_progress, 0, _SHARE_OF_SOUND))
        raw_cues = self._recogniser.recognise(windows, part_of(on_progress, _SHARE_OF_SOUND, 1))
        cues = clean(raw_cues, audio, start_ms, end_ms)
        return Chunk(start_ms, end_ms, cues, sound[(start_ms - grid_ms) // 1000 :])
