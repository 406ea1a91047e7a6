"""Kana spelling: one form to compare in, and the sound changes inside compounds."""

import re
import unicodedata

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


def hiragana(text: str) -> str:
    """Katakana of either width as hiragana."""
    return unicodedata.normalize("NFKC", text).translate(_HIRAGANA)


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
