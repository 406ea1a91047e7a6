"""A glossary: terms of the lyrics and the one translation that each must have."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipelines.song_analysis.term_matching import TermIndex
from resources.csv_rows import UnclosedQuote, numbered_rows
from resources.errors import Refused
from resources.lyric_files import MAX_BYTES, decode
from resources.text import excerpt
from resources.translation import _

_MAX_LINE_LENGTH = 2000
_TOO_LONG = f"over the limit of {_MAX_LINE_LENGTH:,} characters"
_ARROW = re.compile("=>|->|→|=|＝")
_COLON = re.compile(r":\s|：")
_FENCE = re.compile(r"^[ \t]*```.*", re.MULTILINE)
_JSON = re.compile(r'\s*(?:\{|\[\s*[\[{"])')
# JSON can escape what no text may hold, and what the database cannot store.
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_HEADERS = {"term", "source", "original", "word", "原文", "术语", "術語", "用語", "용어"}
_TRANSLATION_HEADERS = {"translation", "target", "meaning", "译文", "譯文", "翻译", "訳", "번역"}


class Glossary:
    """A glossary's entries, indexed once for any number of texts."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._entries = entries
        self._index = TermIndex(entries)

    def entries_in(self, text: str) -> dict[str, str]:
        """Return the entries whose term is in `text` and is not only part of a longer term."""
        return {term: self._entries[term] for term in self._index.matched(text)}


def read_glossary(path: Path) -> dict[str, str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refused(f"{path}: the glossary cannot be read: {error.strerror}.") from None
    return parse_glossary(data, path)


def parse_glossary(data: bytes, path: Path) -> dict[str, str]:
    """Read `term = translation` lines, a two-column table from a spreadsheet, or a JSON object."""
    if len(data) > MAX_BYTES:
        raise Refused(_("{name}: the glossary is over the limit of 5 MB.", name=path))
    text = _FENCE.sub("", decode(data, str(path), strict=True).text)
    read = _json_entries if _JSON.match(text) else _text_entries
    if not (glossary := read(text, path)):
        raise Refused(_("{name}: the glossary has no entries.", name=path))
    return glossary


def _text_entries(text: str, path: Path) -> dict[str, str]:
    glossary: dict[str, str] = {}
    for number, term, translation in _pairs(text, path):
        if not term or not translation:
            raise Refused(
                _("{name}, line {n}: write an entry as `term = translation`.", name=path, n=number)
            )
        if glossary.setdefault(term, translation) != translation:
            raise Refused(
                _(
                    "{name}, line {n}: {term} already has another translation.",
                    name=path,
                    n=number,
                    term=repr(excerpt(term)),
                )
            )
    return glossary


def _pairs(text: str, path: Path) -> Iterator[tuple[int, str, str]]:
    """Yield each entry's line number, term and translation."""
    for number, line in enumerate(text.splitlines(), 1):
        if len(line) > _MAX_LINE_LENGTH:
            raise Refused(f"{path}, line {number}: {_TOO_LONG}.")
    try:
        rows = [(number, cells) for number, cells in _rows(text) if any(cells)]
    except UnclosedQuote as error:
        message = _('{name}, line {n}: a quote (") is not closed.', name=path, n=error.line)
        raise Refused(message) from None
    # Anything above the header is the sheet's title.
    top = next((at for at, row in enumerate(rows[:5]) if sum(map(bool, row[1])) > 1), None)
    names = [] if top is None else [cell.casefold() for cell in rows[top][1]]
    # In a list of two columns, an empty cell only lines up the text. In a wider one it counts.
    if sum(map(bool, names)) < 3 or not (_HEADERS & {*names} and _TRANSLATION_HEADERS & {*names}):
        names = list(filter(None, names))[:2]
        rows = [(number, list(filter(None, cells))) for number, cells in rows]
    columns = _named_columns(names)
    for number, cells in rows[top + 1 :] if columns and top is not None else rows:
        term, translation = (cells[at] if at < len(cells) else "" for at in columns or (0, 1))
        if len(term) + len(translation) > _MAX_LINE_LENGTH:
            raise Refused(f"{path}, line {number}: {_TOO_LONG}.")
        yield number, term, translation


def _named_columns(names: list[str]) -> tuple[int, int] | None:
    """Return the columns of the term and the translation, or None if this is no header."""
    term, translation = (
        next((at for at, name in enumerate(names) if name in known), None)
        for known in (_HEADERS, _TRANSLATION_HEADERS)
    )
    if term is not None and translation is not None:
        return term, translation
    return (0, 1) if term == 0 else None


def _json_entries(text: str, path: Path) -> dict[str, str]:
    try:
        # As pairs, since a dictionary would hide a repeated term.
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise Refused(
            _("{name}: the glossary is not valid JSON: {cause}.", name=path, cause=error)
        ) from None
    if not isinstance(pairs, tuple):
        raise Refused(f'{path}: write a JSON glossary as {{"term": "translation"}}, not as a list.')
    glossary: dict[str, str] = {}
    for term, translation in pairs:
        entry = f"{path}: the entry for {excerpt(term)!r}"
        if not isinstance(translation, str):
            raise Refused(f"{path}: the translation of {excerpt(term)!r} must be text.")
        if max(len(term), len(translation)) > _MAX_LINE_LENGTH:
            raise Refused(f"{entry} is {_TOO_LONG}.")
        if broken := _NOT_TEXT.search(term + translation):
            raise Refused(
                f"{entry} has {broken[0]!a}, which is a control code or half of a character "
                "such as an emoji. Remove it, or type it again."
            )
        # Cleaning them further would change the ids of stored songs, which include the entries.
        term, translation = term.strip(), translation.strip()
        if not term or not translation:
            raise Refused(f"{entry} has no term or no translation.")
        if glossary.setdefault(term, translation) != translation:
            raise Refused(f"{entry} is there twice, with different translations.")
    return glossary


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Split the text into numbered rows, by the separator that most of its lines have."""
    lines = ["" if re.match(r"\s*(#|sep=.$)", line) else line for line in text.splitlines()]
    separators: list[str | re.Pattern[str]] = ["\t", _ARROW, ";", ",", "|", _COLON, "，"]

    def lines_with(separator: str | re.Pattern[str]) -> int:
        return sum(
            separator in line if isinstance(separator, str) else bool(separator.search(line))
            for line in lines
        )

    separator = max(separators, key=lines_with)
    if isinstance(separator, str):
        split = numbered_rows("\n".join(lines), separator)
    else:
        split = ((n, separator.split(line, maxsplit=1)) for n, line in enumerate(lines, 1))
    for number, cells in split:
        yield number, [" ".join(cell.split()) for cell in cells]
