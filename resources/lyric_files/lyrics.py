"""The contents of a lyric file: a parser's timed rows, and the finished lyrics."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from resources.frozen import Frozen
from resources.lyric_files.text_files import MAX_LINE_LENGTH
from resources.translation import N_

# Earlier releases accept no other stored value. TTML counts as "vtt", and QRC and KRC as "lrc".
LyricFormat = Literal["lrc", "srt", "vtt", "ass", "text"]
Layer = Literal["original", "translation", "romanization"]
NumberedRows = list[tuple[int, str]]

# Raise this when files that could already be read come out as other lines.
READER_VERSION = 2


class WrittenReading(Frozen):
    """A reading that the file gives for `text[start:end]`, as in 本気(マジ)."""

    start: int
    end: int
    reading: str


class WordTime(Frozen):
    """When the file says that `text[start:end]` is sung."""

    start: int
    end: int
    start_ms: int
    end_ms: int | None = None


class LyricLine(Frozen):
    """One sung line. A line that is sung twice appears twice.

    `stanza` changes where an untimed file has a blank row or a section header.
    """

    text: str
    start_ms: int | None = None
    end_ms: int | None = None
    translation: str | None = None
    romanization: str | None = None
    readings: tuple[WrittenReading, ...] = ()
    word_times: tuple[WordTime, ...] = ()
    stanza: int = 0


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
    reader_version: int = 1


class TimedPiece(NamedTuple):
    """A word or syllable as the file writes it. Its times count from the start of its cue."""

    text: str
    start_ms: int
    end_ms: int | None

    def shifted(self, ms: int) -> "TimedPiece":
        end_ms = None if self.end_ms is None else self.end_ms + ms
        return TimedPiece(self.text, self.start_ms + ms, end_ms)


class LyricRow(NamedTuple):
    """A row of text without its times and markup."""

    number: int
    text: str
    end_ms: int | None = None
    # The separator from the previous row if both are sung, or None for a line of its own.
    joiner: str | None = None
    # Set once it is known, from a style's name or from the song as a whole.
    layer: Layer | None = None
    times_sung: int = 1
    pieces: tuple[TimedPiece, ...] = ()
    # The text as it was parsed, with its tabs and runs of spaces marked. See `columns.with_gaps`.
    gaps: str = ""
    stanza: int = 0


class LyricCue(NamedTuple):
    """Rows that appear together. A timed cue with no rows is a pause."""

    start_ms: int | None
    rows: tuple[LyricRow, ...]


@dataclass
class ParsedFile:
    """The parse result so far. Each stage of the reader adds to it."""

    cues: list[LyricCue] = field(default_factory=list)
    # The sung language, if a person named it.
    language: str | None = None
    title: str | None = None
    artist: str | None = None
    warnings: list[str] = field(default_factory=list)
    # Keys alone, so that a row which is sung several times is listed once.
    _aside: dict[tuple[int, str, str], None] = field(default_factory=dict)

    def set_aside(self, number: int, text: str, reason: str) -> None:
        self._aside[number, text.strip()[:MAX_LINE_LENGTH], reason] = None

    def set_aside_broken(self, number: int, text: str, reason: str) -> None:
        """Set a row aside and warn once, because sung words may be lost."""
        self.set_aside(number, text, reason)
        warning = N_("Some lines have broken times and were set aside. Fix them to include them.")
        if warning not in self.warnings:
            self.warnings.append(warning)

    def all_set_aside(self) -> tuple[SetAside, ...]:
        return tuple(
            SetAside(line_number=number, text=text, reason=reason)
            for number, text, reason in sorted(self._aside, key=lambda entry: entry[0])
        )


def name_rows(rows: Iterable[LyricRow]) -> str:
    numbers = sorted({row.number for row in rows})
    shown = ", ".join(map(str, numbers[:8])) + (", …" if numbers[8:] else "")
    text = N_("lines {numbers} of the file") if numbers[1:] else N_("line {numbers} of the file")
    return text.format(numbers=shown)


def milliseconds(hours: str | None, minutes: str | None, seconds: str, fraction: str | None) -> int:
    whole = (int(hours or 0) * 60 + int(minutes or 0)) * 60 + int(seconds)
    return whole * 1000 + int((fraction or "").ljust(3, "0")[:3])
