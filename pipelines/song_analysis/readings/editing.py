"""Changes a word's reading and merges words, keeping the romanisation consistent."""

from collections.abc import Sequence
from itertools import islice, product

from pipelines.song_analysis.readings import plain
from pipelines.song_analysis.readings.chinese import cantonese, pinyin
from pipelines.song_analysis.readings.japanese import jmdict, kana, romaji
from pipelines.song_analysis.readings.korean import sounds
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana
from pipelines.song_analysis.result import ReadingSource, Word

_MAX_CANDIDATES = 32


def set_reading(word: Word, reading: str, source: ReadingSource) -> Word:
    """Return the word with another reading, and the romanisation of that reading."""
    word = word.model_copy(update={"reading_status": None, "dictionary_reading": None})
    if reading == word.reading:
        return word.model_copy(update={"reading_source": source})
    if has_kana(reading):
        romanization = romaji.of_word(word, reading)
    elif has_hangul(reading):
        romanization = sounds.romanize(reading)
    elif _is_pinyin(word.surface, reading) and not cantonese.syllables(reading):
        romanization = pinyin.as_one_word(reading)
    else:
        romanization = reading
    read = {"reading": reading, "romanization": romanization, "reading_source": source}
    return word.model_copy(update=read)


def _is_pinyin(surface: str, reading: str) -> bool:
    return bool(has_han(surface)) and pinyin.syllables(reading) is not None


def normalize_reading(surface: str, reading: str, language: str) -> str:
    """Return a typed reading as it is, but with spaces in Jyutping, and marks in pinyin."""
    if language not in ("ja", "ko") and has_han(surface):
        syllables = (cantonese if language == "yue" else pinyin).syllables(reading)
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
    is_jyutping = any(has_han(w.surface) and cantonese.syllables(w.reading or "") for w in words)
    is_pinyin = not is_japanese and any(_is_pinyin(w.surface, w.reading or "") for w in words)
    is_chinese = is_jyutping or is_pinyin
    spoken = [part for part in words if part.is_lexical or not is_chinese]
    choices = (dict.fromkeys((part.reading or part.surface, *part.candidates)) for part in spoken)
    separator = " " if is_chinese else ""
    readings = tuple(map(separator.join, islice(product(*choices), _MAX_CANDIDATES)))
    if is_chinese:
        romanization = readings[0] if is_jyutping else pinyin.as_one_word(readings[0])
    elif is_japanese:
        romanization = _romaji(words)
    else:
        romanization = "".join(map(_in_latin, sounds.as_pronounced(words)))
        if has_hangul(surface):
            whole = sounds.word(surface).candidates if source == "dictionary" else ()
            readings = tuple(dict.fromkeys((romanization, *whole)))
    read = {"reading": readings[0], "romanization": romanization, "reading_source": source}
    status = "uncertain" if any(part.reading_status for part in words) else None
    return word.model_copy(update={**read, "candidates": readings, "reading_status": status})


def _in_latin(word: Word) -> str:
    return word.surface if word.romanization is None else word.romanization


def _romaji(words: Sequence[Word]) -> str:
    """Romanise merged words. A は or へ that starts them or lies in one word is no particle."""
    surface = "".join(word.surface for word in words)
    has_particle = any(word.surface in ("は", "へ") for word in words)
    if has_particle and surface[-1] not in "はへ" and _is_one_word(surface):
        whole = Word(surface=surface)
        return romaji.of_word(whole, "".join(word.reading or word.surface for word in words))
    letters = ""
    for previous, word in zip((None, *words), words, strict=False):
        shown = _in_latin(word)
        if previous is None and word.surface in ("は", "へ"):
            shown = romaji.of_kana(word.surface)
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


def _is_one_word(surface: str) -> bool:
    return surface.isprintable() and any(not e.is_phrase for e in jmdict.entries(surface))
