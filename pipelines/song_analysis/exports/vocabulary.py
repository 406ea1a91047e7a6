"""The vocabulary of a song or of a library as a table, and that table as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING

from pipelines.song_analysis.exports.entries import entries
from pipelines.song_analysis.exports.options import DEFAULTS, ExportOptions
from pipelines.song_analysis.exports.text import one_row, translation
from pipelines.song_analysis.result import Song

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "word", "reading", "romanization", "pos", "meaning", "count", "line", "translation",
    "sung_form", "sung_meaning", "function_word", "reading_status",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def vocabulary(song: Song, options: ExportOptions = DEFAULTS) -> Iterator[tuple[object, ...]]:
    """Yield a row of `COLUMNS` for each distinct word, in the order of the song."""
    for entry in entries(song):
        if not entry.is_known(options):
            line, sung = entry.example
            about = (entry.word, entry.reading, entry.romanization, entry.pos, entry.gloss)
            use = (len(entry.uses), one_row(line.text), one_row(translation(line)))
            form = (sung.surface if sung.is_inflected else "", sung.sung_form_meaning or "")
            yield (*about, *use, *form, entry.is_function_word, sung.reading_status or "")


def across(songs: Iterable[Song], options: ExportOptions = DEFAULTS) -> "pd.DataFrame":
    """One row for each distinct word of a library, the most frequent first."""
    import pandas as pd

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


def to_csv(
    columns: Iterable[str], rows: Iterable[Iterable[object]], credits: Sequence[str] = ()
) -> bytes:
    """CSV for Excel. It has no comments, so any `credits` go in the first cell of a last column."""
    table: list[list[object]] = [list(columns), *(list(row) for row in rows)]
    if credits and len(table) > 1:
        cells = chain(("credits", " ".join(credits)), repeat(""))
        table = [[*row, cell] for row, cell in zip(table, cells, strict=False)]
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in table)
    # Excel reads UTF-8 only after a byte order mark.
    return text.getvalue().encode("utf-8-sig")


def _first(cells: Iterable[str]) -> str:
    return next(filter(None, cells), "")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
