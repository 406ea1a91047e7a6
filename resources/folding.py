"""Folding text, so that the ways in which people type the same word compare equal."""

import unicodedata
from functools import cache
from typing import Any

from resources.text import storable

# Latin, Greek and Cyrillic accents, and variation selectors. Other scripts' marks make letters.
_DROPPED = (*range(0x300, 0x370), *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))
_KATAKANA_TO_HIRAGANA = {code: code - 0x60 for code in (*range(0x30A1, 0x30F7), 0x30FD, 0x30FE)}
# Letters whose stroke Unicode does not decompose, and the quotes and dashes that editors put in.
_PLAIN = {
    **dict(zip(map(ord, "øłđħı‘’“”‐–—〜"), "oldhi''\"\"---~", strict=True)),
    ord("æ"): "ae",
    ord("œ"): "oe",
}


class _Table(dict[int, int | str | None]):
    """For `str.translate`. A Chinese character is looked up when it is first met."""

    def __missing__(self, code: int) -> str:
        text = storable(chr(code))
        if unicodedata.name(chr(code), "").startswith("CJK UNIFIED"):
            text = _simplifier().convert(text)
        self[code] = text
        return text


_TABLE = _Table({**dict.fromkeys(_DROPPED), **_KATAKANA_TO_HIRAGANA, **_PLAIN})


def fold(text: str) -> str:
    """Remove case, width and accents, and write katakana as hiragana and Chinese as Simplified.

    Each character is folded by itself, so that a part of a text is still a part of it afterwards.
    """
    parts = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", parts.translate(_TABLE))


@cache
def _simplifier() -> Any:
    import opencc

    return opencc.OpenCC("t2s")
