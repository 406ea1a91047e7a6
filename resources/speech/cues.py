"""A timed piece of a transcript."""

from resources.frozen import Frozen


class SpeechCue(Frozen):
    """Transcribed text. `no_speech` and `log_probability` are Whisper's scores, if given."""

    start_ms: int
    end_ms: int
    text: str
    language: str | None = None
    no_speech: float | None = None
    log_probability: float | None = None
