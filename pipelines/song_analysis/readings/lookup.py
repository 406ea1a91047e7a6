"""A line's words from the dictionaries alone, with their meanings and the credit for them."""

from collections.abc import Sequence

from pipelines.song_analysis.readings.chinese import cedict
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.japanese import jmdict
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.overlay import lay_over
from pipelines.song_analysis.readings.scripts import has_han, has_kana, primary
from pipelines.song_analysis.readings.spans import split
from pipelines.song_analysis.result import Word
from resources.lyric_files.lyrics import WrittenReading


def look_up(text: str, language: str, written: Sequence[WrittenReading] = ()) -> tuple[Word, ...]:
    """The words of a line. Their surfaces, joined, are exactly `text`."""
    language = primary(language)
    return with_meanings(lay_over(split(text, language), language, written, "file"), language)


def credits(language: str) -> tuple[str, ...]:
    """The credit and licence of each dictionary whose meanings `look_up` gives for a language."""
    if primary(language) == "zh":
        return (cedict.CREDIT,)
    if primary(language) == "ja" and jmdict.is_installed():
        return (jmdict.CREDIT,)
    return ()


def with_meanings(words: Sequence[Word], language: str) -> tuple[Word, ...]:
    """Fill in missing meanings, in the song's own language only, so that `credits` is complete."""
    return tuple(word if word.meaning else _with_meaning(word, language) for word in words)


def _with_meaning(word: Word, language: str) -> Word:
    meaning = None
    if not (word.surface + (word.base or "")).isprintable():
        return word  # JSON can carry half a surrogate pair, which no dictionary can be asked for
    if language == "zh" and has_han(word.surface):
        meaning = chinese.meaning(word)
    elif language == "ja" and (has_han(word.surface) or has_kana(word.surface)):
        meaning = japanese.meaning(word)
    return word.model_copy(update={"meaning": meaning}) if meaning else word
