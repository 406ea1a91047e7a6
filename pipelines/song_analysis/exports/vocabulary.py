"""The vocabulary of a song or of a library as a table, and that table as CSV."""

from collections.abc import Iterable, Sequence

import pandas as pd

from pipelines.song_analysis.exports.entries import entries
from pipelines.song_analysis.exports.options import DEFAULTS, ExportOptions
from pipelines.song_analysis.exports.text import one_row, translation
from pipelines.song_analysis.result import Song

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def vocabulary(song: Song, options: ExportOptions = DEFAULTS) -> pd.DataFrame:
    """One row for each distinct word, in the order in which they are first sung."""
    rows = []
    for entry in entries(song):
        if not entry.is_known(options):
            line, sung = entry.example
            about = (entry.word, entry.reading, entry.romanization, entry.pos, entry.gloss)
            use = (len(entry.uses), one_row(line.text), one_row(translation(line)))
            form = (sung.surface if sung.is_inflected else "", sung.sung_form_meaning or "")
            rows.append((*about, *use, *form, entry.is_function_word, sung.reading_status or ""))
    columns = ["word", "reading", "romanization", "pos", "meaning", "count", "line", "translation"]
    return pd.DataFrame(
        rows, columns=[*columns, "sung_form", "sung_meaning", "function_word", "reading_status"]
    )


def across(songs: Iterable[Song], options: ExportOptions = DEFAULTS) -> pd.DataFrame:
    """One row for each distinct word of a library, the most frequent first."""
    word = ["language", "word", "reading"]
    rows: list[tuple[object, ...]] = []
    for song in songs:
        for entry in entries(song):
            if not entry.is_known(options):
                about = (
                    song.language,
                    entry.word,
                    entry.reading,
                    entry.pos,
                    entry.is_function_word,
                )
                rank = (not entry.is_corrected, not entry.meaning, not entry.gloss, len(rows))
                rows.append((*about, (rank, entry.gloss), len(entry.uses), song.id, song.title))
    columns = [*word, "pos", "function_word", "ranked_meaning", "count", "id", "title"]
    table = (
        pd.DataFrame(rows, columns=columns)
        .groupby(word, sort=False, as_index=False)
        .agg(
            pos=("pos", _first),
            meaning=("ranked_meaning", lambda meanings: min(meanings)[1]),
            count=("count", "sum"),
            song_count=("id", "nunique"),
            songs=("title", "; ".join),
            function_word=("function_word", "all"),
        )
    )
    return table.sort_values(["count", "song_count"], ascending=False, ignore_index=True)


def to_csv(frame: pd.DataFrame, *, credits: Sequence[str] = ()) -> bytes:
    """CSV for Excel. It has no comments, so any `credits` go in the first cell of a last column."""
    if credits and not frame.empty:
        frame = frame.assign(credits=[" ".join(credits), *[""] * (len(frame) - 1)])
    # Excel reads UTF-8 only after a byte order mark.
    return frame.map(_escape_formula).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def _first(cells: Iterable[str]) -> str:
    return next(filter(None, cells), "")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
