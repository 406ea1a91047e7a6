"""Place a word's reading over its kanji, leaving the kana that it already shows."""

import re
from functools import cache

from pipelines.song_analysis.readings.japanese.kana import hiragana
from pipelines.song_analysis.readings.scripts import DIGITS, GLYPH_VARIANTS, HAN, KANA, THOUSANDS

# ヶ looks like kana and is read like a kanji, as in 一ヶ月.
_KANJI = f"[{HAN}{DIGITS}ヶヵ]"
_PART = re.compile(
    f"(?P<kanji>{_KANJI}(?:{_KANJI}|{THOUSANDS}|[{GLYPH_VARIANTS}])*)"
    f"|(?P<kana>[{KANA}\u3099\u309a]+)|[^{HAN}{DIGITS}{KANA}]+"
)
_MAX_PARTS = 64  # beyond any word; it bounds the recursion

Pieces = list[tuple[str, str | None]]


def place(surface: str, reading: str) -> Pieces | None:
    """Align a reading with the kanji: 思(おも) い 出(で). Return None if their kana disagree."""
    reading = reading if len(hiragana(reading)) == len(reading) else hiragana(reading)
    sounds = hiragana(reading)
    parts = list(_PART.finditer(surface))
    if len(parts) > _MAX_PARTS:
        return None

    @cache
    def rest(index: int, start: int) -> Pieces | None:
        if index == len(parts):
            return [] if start == len(sounds) else None
        part = parts[index]
        shown = hiragana(part[0])
        if sounds.startswith(shown, start):
            tail = rest(index + 1, start + len(shown))
            if tail is not None:
                return [(part[0], None), *tail]
        if part["kana"]:
            return None
        # A kanji nearly always takes at least one kana, so try the shorter readings last.
        likely = min(start + len(part[0]), len(sounds) + 1)
        for end in (*range(likely, len(sounds) + 1), *range(likely - 1, start, -1)):
            tail = rest(index + 1, end)
            if tail is not None:
                return [(part[0], reading[start:end]), *tail]
        return None

    return rest(0, 0)
