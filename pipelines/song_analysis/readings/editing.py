"""Give a word another reading, and merge words, so that the romanisation stays in step."""

from collections.abc import Sequence

from pipelines.song_analysis.readings import korean, plain
from pipelines.song_analysis.readings.chinese import pinyin
from pipelines.song_analysis.readings.japanese import kana, romaji
from pipelines.song_analysis.readings.scripts import has_han, has_hangul, has_kana
from pipelines.song_analysis.result import ReadingSource, Word


def reread(word: Word, reading: str, source: ReadingSource) -> Word:
    if reading == word.reading:
        return word.model_copy(update={"reading_source": source})
    if has_kana(reading):
        romanization = romaji.of_word(word, reading)
    elif has_hangul(reading):
        romanization = korean.romanize(reading)
    elif is_pinyin(word.surface, reading):
        romanization = pinyin.as_one_word(reading)
    else:
        romanization = reading
    return word.model_copy(
        update={"reading": reading, "romanization": romanization, "reading_source": source}
    )


def is_pinyin(surface: str, reading: str) -> bool:
    return bool(has_han(surface)) and pinyin.syllables(reading) is not None


def tidied(surface: str, reading: str, language: str) -> str:
    """A reading as someone typed it, except that pinyin gets tone marks and spaces."""
    if language not in ("ja", "ko") and has_han(surface):
        said = pinyin.syllables(reading)
        if said and len(said) == len(surface):
            return " ".join(said)
    return kana.full_width(reading.strip())


def merged(words: Sequence[Word]) -> Word:
    """Neighbouring words as one."""
    if len(words) == 1:
        return words[0]
    word = plain.word("".join(part.surface for part in words))
    sources = {part.reading_source for part in words if part.reading}
    source = next((s for s in ("person", "file", "model") if s in sources), "dictionary")
    is_incomplete = any(has_han(part.surface) and not part.reading for part in words)
    if not sources or (is_incomplete and source == "dictionary"):
        return word
    said = [part.reading or part.surface for part in words]
    if any(map(has_kana, said)):
        reading, romanization = "".join(said), _romaji(words)
    elif has_han(word.surface):
        reading = " ".join(text for text, part in zip(said, words, strict=True) if part.is_lexical)
        romanization = pinyin.as_one_word(reading)
    else:
        reading = "".join(said)
        romanization = "".join(part.romanization or part.surface for part in words)
    return word.model_copy(
        update={
            "reading": reading,
            "romanization": romanization,
            "reading_source": source,
            "candidates": (reading,) if source == "dictionary" else (),
        }
    )


def _romaji(words: Sequence[Word]) -> str:
    letters = ""
    for previous, word in zip((None, *words), words, strict=False):
        shown = word.surface if word.romanization is None else word.romanization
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
