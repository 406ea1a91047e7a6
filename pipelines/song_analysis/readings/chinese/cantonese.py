"""Cantonese words with their Jyutping, from ToJyutping, and the check of a proposed reading."""

import re
from collections.abc import Sequence
from itertools import islice

from pipelines.song_analysis.readings import dictionaries, plain
from pipelines.song_analysis.readings.chinese import jyutping
from pipelines.song_analysis.readings.chinese import words as mandarin
from pipelines.song_analysis.readings.scripts import HAN, has_han
from pipelines.song_analysis.result import Word

_SYLLABLE = "[a-z]{1,6}[1-6]"


def split(text: str) -> list[Word]:
    words: list[Word] = []
    for run in filter(None, re.split(f"([{HAN}]+)", text)):
        if not has_han(run):
            words += plain.split(run)
            continue
        sounds = iter(jyutping.of_text(run))
        for surface in mandarin.segment(run, also=_own_words()):
            words.append(_word(surface, list(islice(sounds, len(surface)))))
    return words


def syllables(text: str) -> list[str] | None:
    """Split Jyutping: ["ngo5", "dei6"] for "Ngo5dei6". None if it is not Jyutping."""
    letters = "".join(filter(str.isalnum, text.lower()))
    return re.findall(_SYLLABLE, letters) if re.fullmatch(f"(?:{_SYLLABLE})+", letters) else None


def allowed(word: Word, proposed: str) -> str | None:
    """Return the proposed Jyutping, if each syllable is listed for its character."""
    given = syllables(proposed) or []
    if " ".join(given) in word.candidates:
        return " ".join(given)
    listed = _listed(word.surface)
    fits = len(given) == len(listed) and all(map(list.__contains__, listed, given))
    return " ".join(given) if fits else None


def plausible(word: Word, proposed: str) -> str | None:
    """Return the proposed Jyutping, if it has one syllable for each character."""
    given = syllables(proposed) or []
    return " ".join(given) if len(given) == len(word.surface) else None


def meaning(word: Word) -> str | None:
    if word.surface in _own_words():
        return _own_words()[word.surface][1]
    entries = mandarin.find_entries(word.surface)
    local = [gloss for entry in entries for gloss in entry.glosses if "Cantonese" in gloss]
    return dictionaries.short_meaning(local) or mandarin.meaning(mandarin.split(word.surface)[0])


def _word(surface: str, sounds: Sequence[str | None]) -> Word:
    if not all(sounds):
        return plain.word(surface).model_copy(update={"reading_status": "uncertain"})
    reading = " ".join(filter(None, sounds))
    candidates = tuple(dict.fromkeys((reading, *map(" ".join, jyutping.of_word(surface)))))
    is_own = surface in _own_words()
    # A character with two meanings in Mandarin nearly always has two sounds in Cantonese.
    is_uncertain = len(candidates) > 1 and not is_own and mandarin.has_rival_readings(surface)
    return Word(
        surface=surface,
        base=surface,
        reading=reading,
        romanization=reading,
        pos=_own_words()[surface][0] if is_own else mandarin.split(surface)[0].pos,
        reading_source="dictionary",
        candidates=candidates,
        reading_status="uncertain" if is_uncertain else None,
    )


def _listed(surface: str) -> list[list[str]]:
    """Return the sounds that each character has by itself or in this word."""
    return [
        [reading[at] for reading in jyutping.of_word(surface)]
        + [sound for (sound,) in jyutping.of_word(character)]
        for at, character in enumerate(surface)
    ]


def _own_words() -> dict[str, tuple[str, str]]:
    return dictionaries.own_words(__package__, "cantonese.txt")
