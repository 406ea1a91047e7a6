"""Keep the times of single words, from a parser's row to the finished line."""

import re
from collections.abc import Callable, Iterable

from resources.lyric_files.lyrics import TimedPiece, WordTime
from resources.lyric_files.readings import without_ruby


def pieces_between(
    stamp: re.Pattern[str], text: str, time_of: Callable[[re.Match[str]], int]
) -> tuple[TimedPiece, ...]:
    """Cut `text` at its stamps. Each stamp ends one piece and starts the next."""
    pieces = []
    position = start = 0
    for found in stamp.finditer(text):
        time = time_of(found)
        pieces.append(TimedPiece(text[position : found.start()], start, time))
        position, start = found.end(), time
    return (*pieces, TimedPiece(text[position:], start, None)) if pieces else ()


def word_times(text: str, pieces: Iterable[TimedPiece], start_ms: int) -> tuple[WordTime, ...]:
    """Find the pieces in a finished line, which may have lost marks, readings or a translation."""
    timed = [(c, piece) for piece in pieces for c in without_ruby(piece.text) if not c.isspace()]
    if not timed:
        return ()
    places = [index for index, character in enumerate(text) if not character.isspace()]
    written = "".join(character for character, _ in timed)
    position = max(0, written.find("".join(text.split())))
    spans: list[tuple[int, int, TimedPiece]] = []
    for index in places:
        if (found := written.find(text[index], position)) < 0:
            continue
        position, piece = found + 1, timed[found][1]
        first = spans.pop()[0] if spans and spans[-1][2] is piece else index
        spans.append((first, index + 1, piece))
    return tuple(
        WordTime(
            start=first,
            end=last,
            start_ms=max(0, start_ms + start),
            end_ms=None if end is None or end < start else max(0, start_ms + end),
        )
        for first, last, (_, start, end) in spans
    )
