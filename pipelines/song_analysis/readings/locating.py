"""Find a model's words in the line that they were meant to spell."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pipelines.song_analysis.readings.chinese import characters
from pipelines.song_analysis.readings.japanese.kana import hiragana
from pipelines.song_analysis.readings.scripts import clusters, has_han

_APOSTROPHES = tuple("'’‘ʼ`")
_SAME_WORD = str.maketrans("妳祢牠", "你你它")
_MOST_CHAINS = 32
# Latin, Greek, Cyrillic and the other alphabets before Thai put spaces between their words.
_SPACED = re.compile("[0-9a-z\u00c0-\u0dff\u1e00-\u1fff]{2}")


@dataclass(frozen=True, slots=True)
class Place:
    """Proposed word number `index` is `line[start:end]`."""

    index: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class _Chain:
    """Words placed so far, newest first, in offsets of the folded line."""

    covered: int
    last: Place
    earlier: "_Chain | None"


def locate(line: str, surfaces: Sequence[str]) -> list[Place]:
    """The places, in order, of the words that together cover most of the line."""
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
        letters, keys = _in_one_script(letters), [_in_one_script(key) for key in keys]

    inside_a_word = {
        edge
        for edge in range(1, len(letters))
        if starts.get(edge) == ends.get(edge) and _SPACED.match(letters, edge - 1)
    }
    places = _without_fragments(_best_chain(letters, keys, inside_a_word), inside_a_word)
    found = [
        Place(place.index, starts[place.start], ends[place.end])
        for place in places
        if place.start in starts and place.end in ends
    ]
    return _with_apostrophes(found, line, surfaces)


def fold(text: str) -> str:
    """Only the letters and digits, without differences of case, width or kind of kana."""
    return "".join(map(_folded, clusters(text)))


@lru_cache(maxsize=8192)
def _folded(cluster: str) -> str:
    if not cluster[0].isalnum() or cluster in _APOSTROPHES:
        return ""
    return "".join(c for c in hiragana(cluster).casefold() if unicodedata.category(c)[0] in "LNM")


def _in_one_script(text: str) -> str:
    simplified = "".join(characters.simplified(c) if has_han(c) else c for c in text)
    return simplified.translate(_SAME_WORD)


def _best_chain(letters: str, keys: Sequence[str], inside_a_word: set[int]) -> list[Place]:
    """Taking each word's first match would let one stray の swallow half of the line."""
    chains = [_Chain(0, Place(-1, 0, 0), None)]
    for index, key in enumerate(keys):
        if not key:
            continue
        longer = []
        for chain in chains:
            start = letters.find(key, chain.last.end)
            while start > chain.last.end and start in inside_a_word:
                start = letters.find(key, start + 1)
            if start >= 0:
                place = Place(index, start, start + len(key))
                longer.append(_Chain(chain.covered + len(key), place, chain))
        chains = _worth_keeping(chains + longer)
    best = max(chains, key=lambda chain: chain.covered)
    places = []
    while best.earlier:
        places.append(best.last)
        best = best.earlier
    return places[::-1]


def _worth_keeping(chains: list[_Chain]) -> list[_Chain]:
    """A chain that has used more of the line must also have covered more of it."""
    kept: list[_Chain] = []
    for chain in sorted(chains, key=lambda chain: (chain.last.end, -chain.covered)):
        if not kept or chain.covered > kept[-1].covered:
            kept.append(chain)
    return sorted(kept, key=lambda chain: chain.last.end - 2 * chain.covered)[:_MOST_CHAINS]


def _without_fragments(places: Sequence[Place], inside_a_word: set[int]) -> list[Place]:
    """A word may be shared, as by "do" and "n't", but "sing" alone is not in "singing"."""
    kept: list[Place] = []
    for place in reversed(places):
        if place.end not in inside_a_word or (kept and kept[-1].start == place.end):
            kept.append(place)
    return kept[::-1]


def _with_apostrophes(places: list[Place], line: str, surfaces: Sequence[str]) -> list[Place]:
    """The apostrophe of 'cause or l' is part of the word, where both sides have it."""
    widened: list[Place] = []
    for place in places:
        start, end, surface = place.start, place.end, surfaces[place.index]
        taken = widened[-1].end if widened else 0
        if surface.startswith(_APOSTROPHES) and line.endswith(_APOSTROPHES, taken, start):
            start -= 1
        if surface.endswith(_APOSTROPHES) and line.startswith(_APOSTROPHES, end):
            end += 1
        widened.append(Place(place.index, start, end))
    return widened
