"""A song as a person reads it in a terminal."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

from pipelines.core.cli.terminal import console, table
from pipelines.song_analysis.exports.timing import clock
from pipelines.song_analysis.result import Line, Song

_SET_ASIDE_SHOWN = 8


def show_song(title: str, details: Mapping[str, Any]) -> None:
    song, out = Song.model_validate(details), console()
    by = f" · {song.artist}" if song.artist else ""
    out.print(Text.assemble((title, "bold"), f"{by} · {song.language} → {song.to}\n"))
    columns = {
        "#": [Text(str(line.number), "dim") for line in song.lines],
        "Time": [
            Text("" if line.start_ms is None else clock(line.start_ms), "dim")
            for line in song.lines
        ],
        "Line": [_with_readings(line) for line in song.lines],
        "Translation": [_translation(line) for line in song.lines],
        "Words": [Text("" if song.model else _words(line)) for line in song.lines],
    }
    shown = {header: cells for header, cells in columns.items() if any(cells)}
    rows = table(*shown)
    for row in zip(*shown.values(), strict=True):
        rows.add_row(*row)
    out.print(rows, "")
    if summary := song.summary:
        level = f"Difficulty: {summary.difficulty}. {summary.difficulty_reason}"
        out.print(Text(summary.theme, "bold"), Text(f"{summary.story}\n{level}\n"), sep="\n")
    for part in song.set_aside[:_SET_ASIDE_SHOWN]:
        out.print(
            Text(f"Set aside, line {part.line_number} ({part.reason}): {part.text[:80]}", "dim")
        )
    if len(song.set_aside) > _SET_ASIDE_SHOWN:
        out.print(Text(f"…and {len(song.set_aside) - _SET_ASIDE_SHOWN} more; see --json.", "dim"))
    for warning in song.warnings:
        out.print(Text(f"Warning: {warning}", "yellow"), soft_wrap=True)


def _with_readings(line: Line) -> Text:
    below = dict.fromkeys(filter(None, (line.reading, line.romanization)))
    return Text.assemble(line.text, *((f"\n{each}", "dim") for each in below if each != line.text))


def _translation(line: Line) -> Text:
    parts = [Text(line.translation)] if line.translation else []
    if line.corrected:
        parts.append(Text(f"(corrected: {', '.join(line.corrected)})", "green"))
    if line.file_translation:
        parts.append(Text(f"file: {line.file_translation}", "dim"))
    if line.state != "succeeded":
        why = f": {line.reason}" if line.reason else ""
        parts.append(Text(f"({line.state}{why})", "red" if line.state == "failed" else "yellow"))
    return Text("\n").join(parts)


def _words(line: Line) -> str:
    return " · ".join(word.surface for word in line.words if word.is_lexical)
