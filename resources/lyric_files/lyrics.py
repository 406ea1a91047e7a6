"""The contents of a lyric file, independent of its format."""

from typing import Literal

from resources.frozen import Frozen

LyricFormat = Literal["lrc", "srt", "vtt", "ass", "text"]


class WrittenReading(Frozen):
    """A reading that the file gives for `text[start:end]`, as in 本気(マジ)."""

    start: int
    end: int
    reading: str


class LyricLine(Frozen):
    """One sung line. A line that is sung twice appears twice."""

    text: str
    start_ms: int | None = None
    end_ms: int | None = None
    translation: str | None = None
    romanization: str | None = None
    readings: tuple[WrittenReading, ...] = ()


class SetAside(Frozen):
    """A part of the file that is not a sung line, and why."""

    line_number: int
    text: str
    reason: str


class Lyrics(Frozen):
    """A whole file. `language` is an ISO 639 code, or "und" when the text does not tell."""

    format: LyricFormat
    encoding: str
    language: str
    title: str | None = None
    artist: str | None = None
    lines: tuple[LyricLine, ...]
    set_aside: tuple[SetAside, ...] = ()
    warnings: tuple[str, ...] = ()
