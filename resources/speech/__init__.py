"""Speech to text, and the audio features that song detection uses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from resources import subtitles
from resources.errors import MissingExtra
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.settings import Settings
from resources.speech.cues import SpeechCue, clean
from resources.speech.windows import WINDOW_MS, Sound, Window, sound_of, sound_of_all, window_at

if TYPE_CHECKING:
    from resources.limits.audio_meter import AudioMeter
    from resources.speech.whisper import Whisper

_CHUNK_MS = 4 * WINDOW_MS
_SHARE_OF_SOUND = 0.4
# Without imageio_ffmpeg, which is needed only where PATH has no ffmpeg.
_STREAMS_EXTRA = (
    "av",
    "ctranslate2",
    "faster_whisper",
    "rapidfuzz",
    "safetensors",
    "threadpoolctl",
)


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


def open_transcriber(
    settings: Settings,
    on_progress: ProgressCallback = ignore_progress,
    language: str | None = None,
    meter: "AudioMeter | None" = None,
) -> Transcriber:
    """The transcriber that the settings ask for. The first use fetches and converts its models.

    `language` overrides the setting. `meter` counts an endpoint's calls against the budgets.
    """
    require_extra("Transcribing")
    from resources.speech.endpoint import RemoteWhisper
    from resources.speech.models import load_model
    from resources.speech.sources import TINY, source_of
    from resources.speech.whisper import LocalWhisper

    language = whisper_code(language or settings.whisper_language or "") or None
    if settings.whisper_url:
        endpoint = RemoteWhisper(settings.whisper_url, language, settings, meter)
        return Transcriber(endpoint, load_model(TINY, on_progress))
    source = source_of(settings.whisper_model, settings.start_folder)
    model = load_model(source, part_of(on_progress, 0, 0.5))
    local = LocalWhisper(model, language)
    shares_encoder = source == TINY or model.has_tiny_encoder()
    tiny = model if shares_encoder else load_model(TINY, part_of(on_progress, 0.5, 1))
    return Transcriber(local, tiny)


def listen(audio: Pcm, on_progress: ProgressCallback = ignore_progress) -> Sound:
    """Return the audio features (`Chunk.sound`) of a whole file, without transcribing it."""
    require_extra("Transcribing")
    from resources.speech.models import load_model
    from resources.speech.sources import TINY

    return sound_of_all(audio, load_model(TINY, part_of(on_progress, 0, 0)), on_progress)


def to_srt(cues: Iterable[SpeechCue]) -> str:
    return subtitles.to_srt((c.start_ms, c.end_ms, [" ".join(c.text.split())]) for c in cues)


def whisper_code(language: str) -> str:
    """Reduce a language tag to Whisper's code: `zh` for `zh-TW`."""
    return language.strip().lower().replace("_", "-").partition("-")[0]


def require_extra(feature: str) -> None:
    if not all(map(find_spec, _STREAMS_EXTRA)):
        raise MissingExtra(feature, "streams")
