"""Reads the words that a learner already knows, from a word list or an Anki text export."""

import csv
import html
import io
import re
from collections.abc import Iterator
from pathlib import Path

from pipelines.song_analysis.exports.text import word_key
from resources.errors import Refused
from resources.lyric_files import decode_file

_ANKI_HEADER = re.compile(r"^#(separator|html|tags|columns|\w+ column):(.*)$", re.MULTILINE)
_ANKI_SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "colon": ":"}
_HIDDEN = re.compile(r"<(rt|rp|style)\b.*?</\1>", re.DOTALL | re.IGNORECASE)
_BLOCK = re.compile(r"</?(?:br|div|p|li|hr)\b[^<>]*>", re.IGNORECASE)
# Tags, furigana as Anki writes it (漢字[かんじ]), [sound:…], and a reading in parentheses.
_MARKUP = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|[(（【][^()（）【】]*[)）】]")
_BULLET = re.compile(r"^\s*(?:[-*•・]|\d+[.)、])\s*")
_BETWEEN_WORDS = re.compile("[,，、;；/／]")
_BEFORE_A_GLOSS = re.compile(r"\s[-–—]\s|[=:：＝]")
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff가-힣]")


def read_known_words(path: Path) -> frozenset[str]:
    try:
        text = decode_file(path, str(path))
    except OSError as error:
        raise Refused(f"{path}: the known words cannot be read: {error.strerror}.") from None
    try:
        words = {
            word_key(word.strip("*` ")) for cell in _cells(text, path) for word in _words(cell)
        }
    except csv.Error as error:
        raise Refused(f"{path}: the known words cannot be read: {error}.") from None
    return frozenset(word for word in words if any(map(str.isalpha, word)))


def _cells(text: str, path: Path) -> Iterator[str]:
    """Yield each row of a list, or each row's word column of a table."""
    headers = dict(_ANKI_HEADER.findall(text))
    text = re.sub(r"(?m)^#.*\n?", "", text)
    separator = _ANKI_SEPARATORS.get(headers.get("separator", "").strip().lower())
    if path.suffix.lower() == ".csv":
        separator = separator or max("\t,;", key=text.count)
    elif "\t" in text:
        separator = separator or "\t"
    if separator is None:
        yield from text.splitlines()
        return
    # Anki names the columns that are not fields, such as `#deck column:3`.
    skipped = {number.strip() for name, number in headers.items() if name.endswith(" column")}
    rows = list(csv.reader(io.StringIO(text), delimiter=separator))
    column = 0
    for index, row in enumerate([] if headers else rows[:5]):
        if "word" in (names := [name.strip().casefold() for name in row]):
            column, rows = names.index("word"), rows[index + 1 :]  # Any rows above are a title.
            break
    for row in rows:
        fields = (cell for n, cell in enumerate(row[column:], 1) if str(n) not in skipped)
        yield next((cell for cell in fields if any(map(str.isalpha, cell))), "")


def _words(cell: str) -> Iterator[str]:
    """Yield the words in a cell's first row, without markup, readings or a gloss."""
    rows = _BLOCK.sub("\n", _HIDDEN.sub("", cell)).splitlines()
    plain = (html.unescape(_MARKUP.sub("", row)).strip() for row in rows)
    first = _BEFORE_A_GLOSS.split(_BULLET.sub("", next(filter(None, plain), "")))[0]
    for part in _BETWEEN_WORDS.split(first):
        # A space parts words in these scripts, unless it only marks where furigana starts.
        is_several = _UNSPACED.search(part) and "[" not in cell
        yield from filter(_UNSPACED.search, part.split()) if is_several else [part]
