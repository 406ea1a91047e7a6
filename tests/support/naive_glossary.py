"""The plain way to match a glossary, against which the index is tested and timed."""

from collections.abc import Iterable

from pipelines.song_analysis.term_matching import phrase


def naively_matched(text: str, terms: Iterable[str]) -> list[str]:
    """Songs' ids depend on the terms found and on their order, so these must never change."""
    found = []
    for term in sorted(terms, key=len, reverse=True):
        if term.casefold() in text.casefold():
            text, count = phrase(term).subn("\n", text)
            found += [term] * bool(count)
    return found
