"""Gives the summary's key words the readings that they have in the song."""

import re
from collections import defaultdict
from collections.abc import Sequence

from pipelines.song_analysis.exports.entries import VocabularyEntry, entries
from pipelines.song_analysis.readings import display, lookup
from pipelines.song_analysis.readings.scripts import HAN, primary_language
from pipelines.song_analysis.result import KeyWord, Song

_MEANING_WORDS = re.compile(f"[{HAN}]|[^\\W{HAN}]{{3,}}")


def with_key_word_readings(song: Song) -> Song:
    if song.summary is None:
        return song
    vocabulary = entries(song)
    keys = []
    for key in song.summary.key_words:
        reading = _sung_reading(key, vocabulary) or _reading_in_lines(song, key.word)
        keys.append(key.model_copy(update={"reading": reading if reading != key.word else None}))
    summary = song.summary.model_copy(update={"key_words": tuple(keys)})
    return song.model_copy(update={"summary": summary})


def _sung_reading(key: KeyWord, vocabulary: Sequence[VocabularyEntry]) -> str:
    """Of several readings, as 还 has, return the one whose meaning fits, or else all of them."""
    wanted = set(_MEANING_WORDS.findall(key.meaning.casefold()))
    shared: dict[str, set[str]] = defaultdict(set)
    for entry in vocabulary:
        fitting = wanted.intersection(_MEANING_WORDS.findall(entry.gloss.casefold()))
        readings = [word.reading for _, word in entry.uses if word.surface == key.word]
        if entry.word == key.word:
            readings = [entry.reading]
        elif fitting and key.word in entry.word:  # It may be the part of a compound: 还给.
            readings += [_syllables_of(key.word, entry)]
        for reading in filter(None, readings):
            shared[reading] |= fitting
    most = max(map(len, shared.values()), default=0)
    return " / ".join(reading for reading, words in shared.items() if len(words) == most)


def _syllables_of(part: str, entry: VocabularyEntry) -> str | None:
    """Return the reading of a part of a word that has one syllable for each character."""
    syllables, start = entry.reading.split(), entry.word.index(part)
    is_aligned = len(syllables) == len(entry.word)
    return " ".join(syllables[start : start + len(part)]) if is_aligned else None


def _reading_in_lines(song: Song, text: str) -> str | None:
    """Return the reading of a phrase or a part of a word, or the dictionary's if it is not sung."""
    language = primary_language(song.language)
    for line in song.lines:
        if line.words and (start := line.text.find(text)) >= 0:
            words = lookup.Spans(line.words, language).between(start, start + len(text))
            return display.line_reading(words, language)
    return display.line_reading(lookup.look_up(text, language), language)
