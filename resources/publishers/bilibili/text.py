"""Fit text to the site's length limits, which are counted in UTF-16 units."""

import re
import unicodedata
from collections.abc import Iterable

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_JOINER = "\u200d"
# Skin tones, the letters of a regional flag, spelled-out Hangul, and half-width voicing marks.
_MODIFIER = re.compile(r"[\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f\u1160-\u11ff\uff9e\uff9f]")
_FLAG_LETTERS = re.compile(r"[\U0001f1e6-\U0001f1ff]+")


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def line(text: str, limit: int) -> str:
    return paragraphs(" ".join(_UNPRINTABLE.sub(" ", text).split()), limit)


def paragraphs(text: str, limit: int) -> str:
    """The text, or as many of its whole characters as fit before an ellipsis."""
    text = _UNPRINTABLE.sub("", text).strip()
    if units(text) <= limit:
        return text
    end = len(text.encode("utf-16-le")[: 2 * (limit - 1)].decode("utf-16-le", errors="ignore"))
    while end and _is_inside_a_character(text, end):
        end -= 1
    return text[:end].rstrip() + "…"


def pages(lines: Iterable[str], limit: int) -> list[str]:
    """The lines in as few texts as the limit allows. No line is divided between two."""
    texts: list[str] = []
    for fitted in (line(each, limit) for each in lines):
        if texts and units(joined := f"{texts[-1]}\n{fitted}") <= limit:
            texts[-1] = joined
        else:
            texts.append(fitted)
    return texts


def _is_inside_a_character(text: str, at: int) -> bool:
    return (
        _JOINER in text[at - 1 : at + 1]
        or unicodedata.category(text[at]).startswith("M")
        or bool(_MODIFIER.match(text[at]))
        or any(
            run.start() < at < run.end() and (at - run.start()) % 2
            for run in _FLAG_LETTERS.finditer(text, 0, at + 1)
        )
    )
