"""Split text that needs no reading into words, spaces and punctuation."""

import re

from pipelines.song_analysis.readings.scripts import clusters
from pipelines.song_analysis.result import Word

# Matched against one letter per cluster: w(ord), s(pace), j(oiner), p(unctuation).
_PIECE = re.compile(r"w+(?:jw+)*|s+|[jp]+")


def split(text: str) -> list[Word]:
    """Split text into words. An apostrophe or hyphen between letters stays in its word."""
    letters = list(clusters(text))
    kinds = "".join(map(_kind, letters))
    return [word("".join(letters[slice(*match.span())])) for match in _PIECE.finditer(kinds)]


def word(surface: str) -> Word:
    if surface.isspace():
        return Word(surface=surface, pos="space")
    if not any(map(str.isalnum, surface)):
        return Word(surface=surface, pos="punctuation")
    return Word(surface=surface, base=surface, pos="number" if surface.isdecimal() else None)


def _kind(cluster: str) -> str:
    if cluster[0].isalnum():
        return "w"
    if cluster[0].isspace():
        return "s"
    return "j" if cluster in "'’-‐" else "p"
