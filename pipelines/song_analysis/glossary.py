"""A glossary: terms of the lyrics and the one translation that each must have."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipelines.song_analysis.term_matching import TermIndex
from resources.csv_rows import UnclosedQuote, numbered_rows
from resources.errors import Refused
from resources.lyric_files import MAX_BYTES, decode
from resources.lyric_files.characters import composed
from resources.text import excerpt
from resources.translation import _

_MAX_LINE_LENGTH = 2000
_TOO_LONG = f"over the limit of {_MAX_LINE_LENGTH:,} characters"
_ARROW = re.compile("=>|->|→|=|＝")
_COLON = re.compile(r":\s|：")
_FENCE = re.compile(r"^[ \t]*```.*", re.MULTILINE)
# JSON can escape what no text may hold, and what the database cannot store.
_NOT_TEXT = re.compile(r"[\x00\x1b\ud800-\udfff]")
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
    text = decode(data, str(path), strict=True).text
    glossary: dict[str, str] = {}
    for number, term, translation in _entries(composed(text), path):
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
                    term=repr(term),
                )
            )
    if not glossary:
        raise Refused(_("{name}: the glossary has no entries.", name=path))
    return glossary


def _entries(text: str, path: Path) -> Iterator[tuple[int, str, str]]:
    text = _FENCE.sub("", text)
    if text.lstrip().startswith("{"):
        try:
            table = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Refused(
                _("{name}: the glossary is not valid JSON: {cause}.", name=path, cause=error)
            ) from None
        for term, translation in table.items():
            if not isinstance(translation, str):
                raise Refused(f"{path}: the translation of {excerpt(term)!r} must be text.")
            if max(len(term), len(translation)) > _MAX_LINE_LENGTH:
                raise Refused(f"{path}: the entry for {excerpt(term)!r} is {_TOO_LONG}.")
            if broken := _NOT_TEXT.search(term + translation):
                raise Refused(
                    f"{path}: the entry for {excerpt(term)!r} has {broken[0]!a}, which is a "
                    "control code or half of a character such as an emoji. "
                    "Remove it, or type it again."
                )
            yield 1, term.strip(), translation.strip()
        return
    for number, line in enumerate(text.splitlines(), 1):
        if len(line) > _MAX_LINE_LENGTH:
            raise Refused(f"{path}, line {number}: {_TOO_LONG}.")
    try:
        rows = [(number, cells) for number, cells in _rows(text) if cells]
    except UnclosedQuote as error:
        message = _('{name}, line {n}: a quote (") is not closed.', name=path, n=error.line)
        raise Refused(message) from None
    header = next((i for i, (_n, cells) in enumerate(rows[:5]) if _is_header(cells)), None)
    if header is not None and all(len(cells) < 2 for _n, cells in rows[:header]):
        names = [name.casefold() for name in rows[header][1]]
        rows = rows[header + 1 :]  # Anything above the header is the sheet's title.
        if names[0] not in _HEADERS:
            rows = [(number, cells[1::-1]) for number, cells in rows]
    for number, cells in rows:
        yield number, cells[0], cells[1] if len(cells) > 1 else ""


def _is_header(cells: list[str]) -> bool:
    if len(cells) < 2:
        return False
    first, second = cells[0].casefold(), cells[1].casefold()
    return first in _HEADERS or (first in _TRANSLATION_HEADERS and second in _HEADERS)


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
        yield number, [" ".join(cell.split()) for cell in cells if cell.strip()]
