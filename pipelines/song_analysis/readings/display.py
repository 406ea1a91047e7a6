"""Show readings: above each word, and as a line of their own. No dictionary is needed."""

import re
from collections.abc import Sequence

from pipelines.song_analysis.readings import scripts
from pipelines.song_analysis.readings.japanese import kana, romaji
from pipelines.song_analysis.readings.korean.sounds import as_pronounced
from pipelines.song_analysis.readings.scripts import HAN, has_han, has_hangul, has_kana
from pipelines.song_analysis.result import Word

_CHINESE_UNIT = re.compile(f"[{HAN}]|[^\\W_{HAN}]+|[\\W_]+")
_MAX_OTHER_READINGS = 2
_LATIN_PUNCTUATION = str.maketrans(
    {"、": ",", "，": ",", "。": ".", "！": "!", "？": "?", "：": ":", "；": ";", "　": " "}
    | {"「": "“", "」": "”", "『": "“", "』": "”", "（": "(", "）": ")", "・": " ", "〜": "~"}
)


def ruby(word: Word) -> list[tuple[str, str | None]]:
    """Split a word's surface into pieces, each with the text to show above it."""
    surface, reading = word.surface, word.reading
    if not reading or kana.hiragana(reading) == kana.hiragana(surface):
        return [(surface, None)]
    pieces = None
    if has_kana(reading):
        pieces = kana.furigana(surface, reading)
    elif has_han(surface):
        pieces = _pinyin_per_character(surface, reading)
    return pieces or [(surface, reading)]


def reading_remark(word: Word) -> str | None:
    """Return a note for the reader if the word's reading may be wrong."""
    if word.reading_status == "unconfirmed":
        listed = word.dictionary_reading or "not"
        return (
            f"Unconfirmed reading: {word.surface} is {word.reading} by the model, "
            f"and {listed} in the dictionary"
        )
    if word.reading_status != "uncertain":
        return None
    if not word.reading:
        return f"Uncertain reading: no dictionary has {word.surface}"
    others = other_readings(word)
    return f"Uncertain reading: {word.surface} {word.reading}" + (
        f", or else {', '.join(others)}" if others else ""
    )


def other_readings(word: Word) -> list[str]:
    return [other for other in word.candidates if other != word.reading][:_MAX_OTHER_READINGS]


def line_reading(words: Sequence[Word], language: str) -> str | None:
    """Return the line in kana, pinyin or Korean romanisation, or None if it needs none."""
    pieces = [piece for word in as_pronounced(words) for piece in ruby(word)]
    if not any(above for _, above in pieces):
        return None
    shown = [above or kana.full_width(text) for text, above in pieces]
    has_pinyin = any(above and has_han(text) and not has_kana(above) for text, above in pieces)
    is_spaced = has_pinyin and scripts.primary_language(language) not in ("ja", "ko")
    return _spaced(shown) if is_spaced else "".join(shown)


def line_romanization(words: Sequence[Word], language: str) -> str | None:
    """Return the line in Latin letters, or None if it already is or has no readings."""
    if not any(word.romanization for word in words):
        return None
    parts: list[str] = []
    previous = None
    for word in as_pronounced(words):
        shown = word.romanization if word.romanization is not None else word.surface
        if previous and (tied := romaji.joined(previous, word)) is not None:
            parts[-1] += tied
        elif previous and _is_one_korean_word(previous, word, scripts.primary_language(language)):
            parts[-1] += shown
        else:
            parts.append(shown)
        previous = word
    return _spaced(parts)


def _is_one_korean_word(left: Word, right: Word, language: str) -> bool:
    in_korean = language == "ko" or has_hangul(left.surface)
    return bool(in_korean and left.is_lexical and has_hangul(right.surface))


def _pinyin_per_character(surface: str, reading: str) -> list[tuple[str, str | None]] | None:
    units = _CHINESE_UNIT.findall(surface)
    syllables = reading.split()
    if len(syllables) != sum(unit.isalnum() for unit in units):
        return None
    remaining = iter(syllables)
    above = [next(remaining) if unit.isalnum() else unit for unit in units]
    return [(unit, None if text == unit else text) for unit, text in zip(units, above, strict=True)]


def _spaced(parts: Sequence[str]) -> str:
    """Join with a space wherever Latin writing would have one."""
    line = ""
    for part in filter(None, parts):
        part = part.translate(_LATIN_PUNCTUATION)
        ends_word = line[-1:].isalnum() or line.endswith(tuple(",.!?:;”)…"))
        starts_word = part[0].isalnum() or part[0] in "“("
        line += " " + part if ends_word and starts_word else part
    return line
