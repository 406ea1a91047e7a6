"""What was heard, and when."""

from resources.frozen import Frozen


class SpeechCue(Frozen):
    """`no_speech` and `log_probability` are Whisper's own doubts, where it gives them."""

    start_ms: int
    end_ms: int
    text: str
    language: str | None = None
    no_speech: float | None = None
    log_probability: float | None = None
