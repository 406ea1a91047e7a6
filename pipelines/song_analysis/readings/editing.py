"""Changes a word's reading and merges words, keeping the romanisation consistent."""

from collections.abc import Sequence
from itertools import islice, product

from pipelines.song_analysis.readings import korean, plain
from pipelines.song_analysis.readings.chinese import pinyin
from pipelines.song_analysis.readings.japanese import kana, romaji
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana
from pipelines.song_analysis.result import ReadingSource, Word

_MAX_CANDIDATES = 32


def set_reading(word: Word, reading: str, source: ReadingSource) -> Word:
    """Return the word with another reading, and the romanisation of that reading."""
    if reading == word.reading:
        return word.model_copy(update={"reading_source": source})
    if has_kana(reading):
        romanization = romaji.of_word(word, reading)
    elif has_hangul(reading):
        romanization = korean.romanize(reading)
    elif _is_pinyin(word.surface, reading):
        romanization = pinyin.as_one_word(reading)
    else:
        romanization = reading
    read = {"reading": reading, "romanization": romanization, "reading_source": source}
    return word.model_copy(update=read)


def _is_pinyin(surface: str, reading: str) -> bool:
    return bool(has_han(surface)) and pinyin.syllables(reading) is not None


def normalize_reading(surface: str, reading: str, language: str) -> str:
    """Return a typed reading as it is, except that pinyin gets tone marks and spaces."""
    if language not in ("ja", "ko") and has_han(surface):
        syllables = pinyin.syllables(reading)
        if syllables and len(syllables) == len(surface):
            return " ".join(syllables)
    return kana.full_width(reading.strip())


def merge_words(words: Sequence[Word]) -> Word:
    """Merge neighbouring words into one."""
    if len(words) == 1:
        return words[0]
    meaning = "; ".join(filter(None, (part.meaning for part in words))) or None
    surface = "".join(part.surface for part in words)
    word = plain.word(surface).model_copy(update={"meaning": meaning})
    sources = {part.reading_source for part in words if part.reading}
    source = next((s for s in ("person", "file", "model") if s in sources), "dictionary")
    is_incomplete = any(has_han(part.surface) and not part.reading for part in words)
    if not sources or (is_incomplete and source == "dictionary"):
        return word
    is_japanese = any(has_kana(part.reading or "") for part in words)
    is_chinese = not is_japanese and any(_is_pinyin(w.surface, w.reading or "") for w in words)
    spoken = [part for part in words if part.is_lexical or not is_chinese]
    choices = (dict.fromkeys((part.reading or part.surface, *part.candidates)) for part in spoken)
    separator = " " if is_chinese else ""
    readings = tuple(map(separator.join, islice(product(*choices), _MAX_CANDIDATES)))
    if is_chinese:
        romanization = pinyin.as_one_word(readings[0])
    else:
        romanization = _romaji(words) if is_japanese else "".join(map(_in_latin, words))
    read = {"reading": readings[0], "romanization": romanization, "reading_source": source}
    return word.model_copy(update={**read, "candidates": readings})


def _in_latin(word: Word) -> str:
    return word.surface if word.romanization is None else word.romanization


def _romaji(words: Sequence[Word]) -> str:
    letters = ""
    for previous, word in zip((None, *words), words, strict=False):
        shown = _in_latin(word)
        tied = romaji.joined(previous, word) if previous else None
        if tied is not None:
            letters += tied
        elif previous and previous.is_lexical and word.surface in ("は", "へ", "を"):
            letters += " " + shown
        elif letters.endswith("n") and word.reading and shown.startswith(tuple("aiueoāīūēōy")):
            letters += "'" + shown
        else:
            letters += shown
    return letters
