"""Kana spelling: one form to compare in, sound changes in compounds, and furigana."""

import re
import unicodedata
from functools import cache

from pipelines.song_analysis.readings.scripts import DIGITS, GLYPH_VARIANTS, HAN, KANA, THOUSANDS

_HIRAGANA: dict[int, int | None] = {
    **{code: code - 0x60 for code in (*range(ord("ァ"), ord("ヶ") + 1), ord("ヽ"), ord("ヾ"))},
    **dict.fromkeys((*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))),  # glyph variants
}
_VOICED = {
    plain: unicodedata.normalize("NFC", plain + "\u3099")
    for plain in "かきくけこさしすせそたちつてとはひふへほ"
}
_PLOSIVE = dict(zip("はひふへほ", "ぱぴぷぺぽ", strict=True))

is_hiragana = re.compile("[ぁ-ゖゝゞー]+").fullmatch
# ヶ looks like kana and is read like a kanji, as in 一ヶ月.
_KANJI = f"[{HAN}{DIGITS}ヶヵ]"
_PART = re.compile(
    f"(?P<kanji>{_KANJI}(?:{_KANJI}|{THOUSANDS}|[{GLYPH_VARIANTS}])*)"
    f"|(?P<kana>[{KANA}\u3099\u309a]+)|[^{HAN}{DIGITS}{KANA}]+"
)
_MAX_PARTS = 64  # beyond any word; it bounds the recursion

Pieces = list[tuple[str, str | None]]


def hiragana(text: str) -> str:
    """Katakana of either width as hiragana."""
    return unicodedata.normalize("NFKC", text).translate(_HIRAGANA)


def katakana(text: str) -> str:
    return re.sub("[ぁ-ゖ]", lambda match: chr(ord(match[0]) + 0x60), text)


def full_width(text: str) -> str:
    """Half-width katakana as ordinary katakana, and everything else as it is."""
    return re.sub("[ｦ-ﾟ]+", lambda match: unicodedata.normalize("NFKC", match[0]), text)


def voiced(reading: str) -> str:
    """Voice the first sound (rendaku): そら as in ほしぞら."""
    return _VOICED.get(reading[:1], reading[:1]) + reading[1:]


def plosive(reading: str) -> str:
    """Turn a first h into p: ほん as in いっぽん."""
    return _PLOSIVE.get(reading[:1], reading[:1]) + reading[1:]


def clipped(reading: str) -> str:
    """Turn the last kana into っ: がく as in がっこう."""
    return reading[:-1] + "っ" if len(reading) > 1 and reading[-1] in "つちくき" else reading


def furigana(surface: str, reading: str) -> Pieces | None:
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
