"""Unescaped text about a line, shared by all export formats."""

import re

from pipelines.song_analysis.result import Line

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ufeff]")


def rows(text: str) -> list[str]:
    """The rows of a text, without blank ones and without control characters."""
    cleaned = (_CONTROLS.sub(" ", row).strip() for row in text.splitlines())
    return [row for row in cleaned if row]


def one_row(text: str) -> str:
    return " ".join(rows(text))


def translation(line: Line) -> str:
    """The model's or a person's translation, else the file's, else nothing."""
    return (line.translation or "").strip() or (line.file_translation or "").strip()


def romanization(line: Line) -> str:
    return line.romanization or line.file_romanization or ""


def remarks(line: Line) -> list[str]:
    """Return the line's failure, corrections and warnings, as notes for the reader."""
    found = []
    if line.translation is None and (why := line.message or line.reason):
        found.append(f"Not analysed: {why}")
    if line.corrected:
        found.append(f"Corrected: {' and '.join(line.corrected)}")
    return [*found, *line.warnings]
