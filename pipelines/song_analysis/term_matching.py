"""Find a glossary's terms in a text, in time that grows with their sizes added, not multiplied."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

_LETTER = "[A-Za-z0-9À-ɏͰ-ԯ]"
_is_letter = re.compile(_LETTER).match
_is_letter_in_any_case = re.compile(_LETTER, re.IGNORECASE).match


def phrase(text: str) -> re.Pattern[str]:
    """Compile a pattern that ignores case, and matches whole words in scripts that use spaces."""
    before = f"(?<!{_LETTER})" if _is_letter(text[0]) else ""
    after = f"(?!{_LETTER})" if _is_letter(text[-1]) else ""
    return re.compile(before + re.escape(text) + after, re.IGNORECASE)


class TermIndex:
    """Terms, sorted so that a binary search finds those that start at a place in a text.

    A key is a term without its case. A key's parent is the longest other key that it starts with.
    """

    def __init__(self, terms: Iterable[str]) -> None:
        self._places = {term: n for n, term in enumerate(dict.fromkeys(filter(None, terms)))}
        self._terms: dict[str, list[str]] = defaultdict(list)
        for term in self._places:
            self._terms[_key(term)].append(term)
        self._keys = sorted(self._terms)
        self._longest = max(map(len, self._keys), default=0)
        self._parents: dict[str, str] = {}
        previous = ""
        for key in self._keys:
            self._parents[key], previous = self._longest_prefix(key, previous), key

    def occurring(self, text: str) -> list[str]:
        """Return the terms that are anywhere in `text`, even inside a word, in their own order."""
        keys = self._with_parents(self._starts(text))
        return sorted(
            (term for key in keys for term in self._terms[key]), key=self._places.__getitem__
        )

    def matched(self, text: str) -> list[str]:
        """Return the terms that match as a `phrase` outside every longer match, longest first."""
        starts = self._starts(text)
        terms = [term for key in self._with_parents(starts) for term in self._terms[key]]
        is_taken, folded, matched = bytearray(len(text)), _key(text), []
        searches: dict[str, _Search] = {}
        for term in sorted(terms, key=lambda term: (-len(term), self._places[term])):
            key, size = _key(term), len(term)
            if key not in searches:
                searches[key] = _Search(text, is_taken, size, starts[key])
            if spans := searches[key].take(term):
                matched.append(term)
            for beside in (at + step for at in spans for step in (-size, size) if at + step >= 0):
                if search := searches.get(folded[beside : beside + size]):
                    search.try_again(beside)
            if term == self._terms[key][-1]:
                del searches[key]
                starts[self._parents[key]] += (at for at in starts.pop(key) if not is_taken[at])
        return matched

    def _starts(self, text: str) -> dict[str, list[int]]:
        """Group the text's positions by the longest key that starts there."""
        starts, folded = defaultdict(list), _key(text)
        for at in range(len(text)):
            rest = folded[at : at + self._longest]
            before = bisect_right(self._keys, rest)
            if before and (key := self._longest_prefix(rest, self._keys[before - 1])):
                starts[key].append(at)
        return starts

    def _longest_prefix(self, text: str, key: str) -> str:
        """Return the longest key that starts `text`, or "". `key` is the last to sort before it."""
        while not text.startswith(key):
            key = self._parents[key]
        return key

    def _with_parents(self, keys: Iterable[str]) -> Iterator[str]:
        seen = {""}
        for key in keys:
            while key not in seen:
                yield key
                seen.add(key)
                key = self._parents[key]


class _Search:
    """The places of one key in a text, shared by the terms that differ only in case.

    A place that is inside a word is tried once, and again only if a match takes its neighbour.
    """

    def __init__(self, text: str, is_taken: bytearray, size: int, starts: list[int]) -> None:
        self._text, self._is_taken, self._size, self._starts = text, is_taken, size, starts
        self._spellings: dict[str, list[int]] = defaultdict(list)
        for at in starts:
            self._spellings[text[at : at + size].casefold()].append(at)
        # By whether a term starts and ends with a letter: the Kelvin sign is a K, but no letter.
        self._untried: dict[tuple[bool, bool], list[int]] = {}

    def take(self, term: str) -> list[int]:
        """Mark the term's free whole-word occurrences as taken, and return where they start."""
        if not self._is_spelled_somewhere(term.casefold()):
            return []
        first, last = edges = bool(_is_letter(term[0])), bool(_is_letter(term[-1]))
        untried, self._untried[edges] = self._untried.get(edges, self._starts), []
        size = self._size
        spans: list[int] = []
        for at in filter(self._is_free, sorted(untried)):
            is_inside_word = (first and self._is_word(at - 1)) or (
                last and self._is_word(at + size)
            )
            if not is_inside_word and (not spans or spans[-1] + size <= at):
                spans.append(at)
        for at in spans:
            self._is_taken[at : at + size] = b"\1" * size
        return spans

    def try_again(self, at: int) -> None:
        for untried in self._untried.values():
            untried.append(at)

    def _is_spelled_somewhere(self, folded: str) -> bool:
        """Whether a free place has this spelling. Keys alone would take the Turkish ı for an i."""
        for spelling, places in self._spellings.items():
            while places and not self._is_free(places[-1]):
                places.pop()
            if places and folded in spelling:
                return True
        return False

    def _is_free(self, at: int) -> bool:
        # Earlier matches are at least as long, so one that overlaps this covers an end of it.
        return not (self._is_taken[at] or self._is_taken[at + self._size - 1])

    def _is_word(self, at: int) -> bool:
        is_there = 0 <= at < len(self._text) and not self._is_taken[at]
        return bool(is_there and _is_letter_in_any_case(self._text[at]))


def _key(text: str) -> str:
    return "".join(map(_caseless, text))


@cache
def _caseless(character: str) -> str:
    """Return one character for all that `re.IGNORECASE` takes as the same."""
    lower = character.lower()[0]
    return lower.upper() if len(lower.upper()) == 1 else lower
