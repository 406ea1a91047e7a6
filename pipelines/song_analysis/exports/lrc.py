"""Bilingual LRC: each line, then its translation on the same stamp."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from pipelines.song_analysis.exports.options import RowName
from pipelines.song_analysis.exports.text import chosen_rows, one_row
from pipelines.song_analysis.result import Line, Song

# LRC has no escapes, so brackets that a player would act on become their full-width forms.
_STAMP_OR_TAG = re.compile(r"\[[^\[\]:]*:[^\[\]]*\]?|\[\d+,\d+\]|<\d+:[\d:.,]+>")
_FULL_WIDTH = str.maketrans("[]<>", "［］＜＞")


def to_lrc(song: Song, rows: Sequence[RowName]) -> str:
    return "".join(f"{row}\n" for row in (*_tags(song), *_lines(song, rows)))


def _tags(song: Song) -> Iterator[str]:
    for name, value in (("ti", song.title), ("ar", song.artist)):
        if value:
            yield f"[{name}:{one_row(value).translate(_FULL_WIDTH)}]"


def _lines(song: Song, rows: Sequence[RowName]) -> Iterator[str]:
    sung = [line for line in song.lines if line.sung]
    for line, following in zip_longest(sung, sung[1:]):
        stamp = "" if line.start_ms is None else _stamp(line.start_ms)
        for text in chosen_rows(line, rows).values():
            yield stamp + _escape(text)
        if line.end_ms is not None and _is_followed_by_silence(line, following):
            yield _stamp(line.end_ms)


def _is_followed_by_silence(line: Line, following: Line | None) -> bool:
    if line.start_ms is None or line.end_ms is None or line.end_ms <= line.start_ms:
        return False
    return following is None or following.start_ms is None or line.end_ms < following.start_ms


def _stamp(ms: int) -> str:
    """Format a time stamp in hundredths, or in thousandths where rounding would change it."""
    minutes, seconds, fraction = ms // 60_000, ms // 1000 % 60, f"{ms % 1000:03}"
    return f"[{minutes:02}:{seconds:02}.{fraction.removesuffix('0')}]"


def _escape(text: str) -> str:
    return _STAMP_OR_TAG.sub(lambda found: found[0].translate(_FULL_WIDTH), one_row(text))
