"""Split a spreadsheet's text into rows, without letting a stray quote swallow the later ones."""

import csv
import io
from collections.abc import Iterator
from functools import partial


class UnclosedQuote(ValueError):
    def __init__(self, line: int) -> None:
        super().__init__(f"line {line} opens a quote that is not closed")
        self.line = line


def numbered_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its first line's number. Only a well-formed row may span lines."""
    lines = io.StringIO(text, newline="").readlines()
    split = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader, start = split(lines), 0
    try:
        for cells in reader:
            if reader.line_num > start + 1:
                next(split(lines[start : reader.line_num], strict=True))
            yield start + 1, cells
            start = reader.line_num
    except csv.Error:
        raise UnclosedQuote(start + 1) from None
