"""A glossary: terms of the lyrics and the one translation that each must have."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from resources.errors import Refused
from resources.lyric_files import MAX_BYTES, decode
from resources.translation import _

_MAX_LINE_LENGTH = 2000
_ARROW = re.compile(r"\s*(?:=>|->|→|=|＝)\s*")
_COLON = re.compile(r"\s*(?::\s|：)\s*")
# JSON can escape what no text may hold, and what the database cannot store.
_NOT_TEXT = re.compile(r"[\x00\x1b\ud800-\udfff]")
_HEADERS = {"term", "source", "original", "word", "原文", "术语", "術語", "用語", "용어"}
_TRANSLATION_HEADERS = {"translation", "target", "meaning", "译文", "譯文", "翻译", "訳", "번역"}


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
    for number, line in enumerate(text.splitlines(), 1):
        if len(line) > _MAX_LINE_LENGTH and not text.lstrip().startswith("{"):
            raise Refused(
                f"{path}, line {number}: over the limit of {_MAX_LINE_LENGTH:,} characters."
            )
    glossary: dict[str, str] = {}
    for number, term, translation in _entries(unicodedata.normalize("NFC", text), path):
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


def terms_in(text: str, glossary: Mapping[str, str]) -> dict[str, str]:
    """Return the entries whose term is in `text` and is not only part of a longer term."""
    found = {}
    for term in sorted(glossary, key=len, reverse=True):
        if term.casefold() in text.casefold():
            text, count = phrase(term).subn("\n", text)
            if count:
                found[term] = glossary[term]
    return found


def phrase(text: str) -> re.Pattern[str]:
    """Compile a pattern that ignores case, and matches whole words in scripts that use spaces."""
    letter = r"[A-Za-z0-9À-ɏͰ-ԯ]"
    before = f"(?<!{letter})" if re.match(letter, text[0]) else ""
    after = f"(?!{letter})" if re.match(letter, text[-1]) else ""
    return re.compile(before + re.escape(text) + after, re.IGNORECASE)


def _entries(text: str, path: Path) -> Iterator[tuple[int, str, str]]:
    if text.lstrip().startswith("{"):
        try:
            table = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Refused(
                _("{name}: the glossary is not valid JSON: {cause}.", name=path, cause=error)
            ) from None
        for term, translation in table.items():
            if not isinstance(translation, str):
                raise Refused(f"{path}: the translation of {term!r} must be text.")
            if broken := _NOT_TEXT.search(term + translation):
                raise Refused(
                    f"{path}: the entry for {term!r} has {broken[0]!a}, which is a control code or "
                    "half of a character such as an emoji. Remove it, or type it again."
                )
            yield 1, term.strip(), translation.strip()
        return
    rows = [(number, cells) for number, cells in _rows(text) if cells]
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
    lines = ["" if re.match(r"\s*(#|```|sep=.$)", line) else line for line in text.splitlines()]
    separators: list[str | re.Pattern[str]] = ["\t", _ARROW, ";", ",", "|", _COLON, "，"]

    def lines_with(separator: str | re.Pattern[str]) -> int:
        return sum(
            separator in line if isinstance(separator, str) else bool(separator.search(line))
            for line in lines
        )

    separator = max(separators, key=lines_with)
    if isinstance(separator, str):
        file = io.StringIO("\n".join(lines))
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        split = ((reader.line_num, cells) for cells in reader)
    else:
        split = ((n, separator.split(line, maxsplit=1)) for n, line in enumerate(lines, 1))
    for number, cells in split:
        yield number, [" ".join(cell.split()) for cell in cells if cell.strip()]
