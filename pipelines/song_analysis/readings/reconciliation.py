"""Checks a model's words against the line and the dictionaries, and repairs them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from pipelines.song_analysis.readings import lookup
from pipelines.song_analysis.readings.chinese import cantonese, characters
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.editing import merge_words, set_reading
from pipelines.song_analysis.readings.japanese import candidates, romaji
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.japanese.kana import hiragana
from pipelines.song_analysis.readings.korean import words as korean
from pipelines.song_analysis.readings.lookup import Spans
from pipelines.song_analysis.readings.scripts import clusters, has_han, has_hangul, primary_language
from pipelines.song_analysis.result import Word
from resources.frozen import Frozen
from resources.lyric_files.lyrics import WrittenReading

_APOSTROPHES = tuple("'’‘ʼ`")
_SAME_WORD = str.maketrans("妳祢牠", "你你它")
_MAX_CHAINS = 32
# Latin, Greek, Cyrillic and the other alphabets before Thai put spaces between their words.
_SPACED = re.compile("[0-9a-z\u00c0-\u0dff\u1e00-\u1fff]{2}")


class _ReadingChecks(Protocol):
    """A language's two checks. Each returns the proposed reading in standard form, or None."""

    def allowed(self, word: Word, proposed: str) -> str | None: ...
    def plausible(self, word: Word, proposed: str) -> str | None: ...


_CHECKS: dict[str, _ReadingChecks] = {"ja": japanese, "zh": chinese, "yue": cantonese}


@dataclass(frozen=True, slots=True)
class WordSpan:
    """Proposed word number `index` is `line[start:end]`."""

    index: int
    start: int
    end: int


class ProposedWord(Frozen):
    """A word as a model gives it. Nothing in it is trusted."""

    surface: str
    base: str | None = None
    reading: str | None = None
    pos: str | None = None
    meaning: str | None = None
    base_meaning: str | None = None


class Reconciled(Frozen):
    """A line's final words. `repaired` is true if a word had to be added or dropped."""

    words: tuple[Word, ...]
    repaired: bool


def reconcile(
    text: str, language: str, written: Sequence[WrittenReading], proposed: Sequence[ProposedWord]
) -> Reconciled:
    """Use the model's words where they fit and the dictionary's elsewhere. They join to `text`."""
    language = primary_language(language)
    line = Spans(lookup.split(text, language), language)
    places = locate(text, [proposal.surface for proposal in proposed])
    repaired = len(places) < sum(bool(fold(proposal.surface)) for proposal in proposed)
    repaired |= fold(text) != "".join(fold(text[place.start : place.end]) for place in places)

    words: list[Word] = []
    position = 0
    for start, end, proposal in _proposal_spans(line, places, proposed):
        words += line.between(position, start)
        words.append(_apply_proposal(merge_words(line.between(start, end)), proposal, language))
        position = end
    words += line.between(position, len(text))
    words = lookup.apply_readings(words, language, written, "file")
    return Reconciled(words=lookup.with_meanings(words, language), repaired=repaired)


def _proposal_spans(
    line: Spans, places: Sequence[WordSpan], proposed: Sequence[ProposedWord]
) -> list[tuple[int, int, ProposedWord]]:
    """Pair each proposal with its span, joining the halves of a word that is read as one."""
    spans: list[tuple[int, int, ProposedWord]] = []
    for place in places:
        start, proposal = place.start, proposed[place.index]
        if spans and spans[-1][1] == start and line.is_read_as_one(spans[-1][0], start, place.end):
            start, _, half = spans.pop()
            proposal = ProposedWord(
                surface=half.surface + proposal.surface,
                reading=(half.reading or "") + (proposal.reading or ""),
            )
        spans.append((start, place.end, proposal))
    return spans


def _apply_proposal(word: Word, proposal: ProposedWord, language: str) -> Word:
    given = proposal.model_dump(exclude={"surface", "reading"})
    word = word.model_copy(
        update={field: value.strip() for field, value in given.items() if value and value.strip()}
    )
    if proposal.reading and (checks := _checks_for(word, language)):
        word = _with_proposed_reading(word, proposal.reading, checks)
    if word.pos == "verb" and word.reading and word.reading.endswith("う"):
        # The う of a verb is no long vowel, which only the model's split may have shown.
        return word.model_copy(update={"romanization": romaji.of_word(word, word.reading)})
    return word


def _with_proposed_reading(word: Word, proposed: str, checks: _ReadingChecks) -> Word:
    if reading := checks.allowed(word, proposed):
        known = tuple(dict.fromkeys((*word.candidates, reading)))
        return set_reading(word, reading, "model").model_copy(update={"candidates": known})
    if reading := checks.plausible(word, proposed):
        marked = {"reading_status": "unconfirmed", "dictionary_reading": word.reading}
        return set_reading(word, reading, "model").model_copy(update=marked)
    return word


def _checks_for(word: Word, language: str) -> _ReadingChecks | None:
    if all(map(has_hangul, word.surface)):
        return korean
    if not (candidates.needs_reading(word.surface) and word.surface.isprintable()):
        return None
    return _CHECKS.get(lookup.reading_language(word, language))


@dataclass(frozen=True, slots=True)
class _Chain:
    """Words placed so far, newest first, in offsets of the folded line."""

    covered: int
    last: WordSpan
    earlier: "_Chain | None"


def locate(line: str, surfaces: Sequence[str]) -> list[WordSpan]:
    """Return the spans, in order, of the proposed words that together cover most of the line."""
    starts: dict[int, int] = {}
    ends: dict[int, int] = {}
    letters, offset = "", 0
    for cluster in clusters(line):
        if folded := _folded(cluster):
            starts[len(letters)] = offset
            letters += folded
            ends[len(letters)] = offset + len(cluster)
        offset += len(cluster)
    keys = [fold(surface) for surface in surfaces]
    if "".join(keys) != letters and has_han(letters):
        letters, keys = _to_simplified(letters), [_to_simplified(key) for key in keys]

    inside_a_word = {
        edge
        for edge in range(1, len(letters))
        if starts.get(edge) == ends.get(edge) and _SPACED.match(letters, edge - 1)
    }
    places = _without_fragments(_best_chain(letters, keys, inside_a_word), inside_a_word)
    found = [
        WordSpan(place.index, starts[place.start], ends[place.end])
        for place in places
        if place.start in starts and place.end in ends
    ]
    return _with_apostrophes(found, line, surfaces)


def fold(text: str) -> str:
    """Keep only letters and digits, ignoring case, width and the kind of kana."""
    return "".join(map(_folded, clusters(text)))


@lru_cache(maxsize=8192)
def _folded(cluster: str) -> str:
    if not cluster[0].isalnum() or cluster in _APOSTROPHES:
        return ""
    return "".join(c for c in hiragana(cluster).casefold() if unicodedata.category(c)[0] in "LNM")


def _to_simplified(text: str) -> str:
    simplified = "".join(characters.simplified(c) if has_han(c) else c for c in text)
    return simplified.translate(_SAME_WORD)


def _best_chain(letters: str, keys: Sequence[str], inside_a_word: set[int]) -> list[WordSpan]:
    """Find the matches that cover the most.

    Taking each word's first match would let one stray の skip half of the line.
    """
    chains = [_Chain(0, WordSpan(-1, 0, 0), None)]
    for index, key in enumerate(keys):
        if not key:
            continue
        longer = []
        for chain in chains:
            start = letters.find(key, chain.last.end)
            while start > chain.last.end and start in inside_a_word:
                start = letters.find(key, start + 1)
            if start >= 0:
                place = WordSpan(index, start, start + len(key))
                longer.append(_Chain(chain.covered + len(key), place, chain))
        chains = _prune(chains + longer)
    best = max(chains, key=lambda chain: chain.covered)
    places = []
    while best.earlier:
        places.append(best.last)
        best = best.earlier
    return places[::-1]


def _prune(chains: list[_Chain]) -> list[_Chain]:
    """Drop each chain that has used more of the line than another without covering more."""
    kept: list[_Chain] = []
    for chain in sorted(chains, key=lambda chain: (chain.last.end, -chain.covered)):
        if not kept or chain.covered > kept[-1].covered:
            kept.append(chain)
    return sorted(kept, key=lambda chain: chain.last.end - 2 * chain.covered)[:_MAX_CHAINS]


def _without_fragments(places: Sequence[WordSpan], inside_a_word: set[int]) -> list[WordSpan]:
    """Drop partial words: "do" and "n't" may share a word, but "sing" is not in "singing"."""
    kept: list[WordSpan] = []
    for place in reversed(places):
        if place.end not in inside_a_word or (kept and kept[-1].start == place.end):
            kept.append(place)
    return kept[::-1]


def _with_apostrophes(places: list[WordSpan], line: str, surfaces: Sequence[str]) -> list[WordSpan]:
    """Include the apostrophe of 'cause or l' where both the line and the model have it."""
    widened: list[WordSpan] = []
    for place in places:
        start, end, surface = place.start, place.end, surfaces[place.index]
        taken = widened[-1].end if widened else 0
        if surface.startswith(_APOSTROPHES) and line.endswith(_APOSTROPHES, taken, start):
            start -= 1
        if surface.endswith(_APOSTROPHES) and line.startswith(_APOSTROPHES, end):
            end += 1
        widened.append(WordSpan(place.index, start, end))
    return widened
