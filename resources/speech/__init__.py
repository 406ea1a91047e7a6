"""Speech to text, and the audio features that song detection uses."""

from collections.abc import Iterable
from importlib.util import find_spec

from resources import subtitles
from resources.errors import MissingExtra
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback, ignore_progress, part_of
from resources.settings import Settings
from resources.speech.cues import SpeechCue
from resources.speech.language import whisper_code
from resources.speech.transcriber import Chunk, Transcriber
from resources.speech.windows import Sound, sound_of_all

__all__ = [
    "Chunk",
    "SpeechCue",
    "Transcriber",
    "listen",
    "open_transcriber",
    "require_extra",
    "to_srt",
]

# Without imageio_ffmpeg, which is needed only where PATH has no ffmpeg.
_STREAMS_EXTRA = ("av", "ctranslate2", "faster_whisper", "rapidfuzz", "safetensors")


def open_transcriber(
    settings: Settings, on_progress: ProgressCallback = ignore_progress
) -> Transcriber:
    """The transcriber that the settings ask for. The first use fetches and converts its models."""
    require_extra("Transcribing")
    from resources.speech.endpoint import RemoteWhisper
    from resources.speech.local import LocalWhisper
    from resources.speech.models import TINY, load_model, source_of

    language = whisper_code(settings.whisper_language or "") or None
    if settings.whisper_url:
        endpoint = RemoteWhisper(settings.whisper_url, language, settings)
        return Transcriber(endpoint, load_model(TINY, on_progress))
    source = source_of(settings.whisper_model, settings.start_folder)
    model = load_model(source, part_of(on_progress, 0, 0.5))
    local = LocalWhisper(model, language)
    shares_encoder = source == TINY or model.has_tiny_encoder()
    return Transcriber(
        local, model if shares_encoder else load_model(TINY, part_of(on_progress, 0.5, 1))
    )


def listen(audio: Pcm, on_progress: ProgressCallback = ignore_progress) -> Sound:
    """Return the audio features (`Chunk.sound`) of a whole file, without transcribing it."""
    require_extra("Transcribing")
    from resources.speech.models import TINY, load_model

    return sound_of_all(audio, load_model(TINY, part_of(on_progress, 0, 0)), on_progress)


def to_srt(cues: Iterable[SpeechCue]) -> str:
    return subtitles.to_srt((c.start_ms, c.end_ms, [" ".join(c.text.split())]) for c in cues)


def require_extra(feature: str) -> None:
    if not all(map(find_spec, _STREAMS_EXTRA)):
        raise MissingExtra(feature, "streams")
