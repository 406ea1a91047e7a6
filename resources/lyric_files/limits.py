"""Size limits for lyric files, and the error for a file that cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager

from resources.errors import Refused
from resources.lyric_files.characters import one_line

MAX_BYTES = 5 * 1024 * 1024
MAX_LINES = 10_000
MAX_LINE_LENGTH = 2_000
# Rows of any kind but blank. A trilingual SRT file of MAX_LINES cues has 50,000.
MAX_ROWS = 60_000
# Stamps or events: a line, its romanisation and its translation may yet fold into one.
MAX_CUES = 4 * MAX_LINES
# A row with its markup still in it. Karaoke effects take many characters for each sung one.
MAX_ROW_LENGTH = 100 * MAX_LINE_LENGTH


class Unusable(Exception):
    """Why a file cannot be read, worded to follow its name."""


@contextmanager
def refusing(name: str) -> Iterator[None]:
    """Turn `Unusable` into one line that names the file."""
    try:
        yield
    except Unusable as cause:
        raise Refused(one_line(f"{name}: {cause}")) from None


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Unusable("it is over the limit of 5 MB. Give one song's lyrics at a time.")


def check_line_count(count: int, allowed: int = MAX_LINES) -> None:
    """Refuse too many lines. Early stages allow more, since rows may still be merged."""
    if count > allowed:
        raise Unusable(
            f"it is over the limit of {MAX_LINES:,} lines, counting repeats. "
            "Give one song's lyrics at a time."
        )


def check_line_length(text: str, number: int, allowed: int = MAX_LINE_LENGTH) -> None:
    if len(text) > allowed:
        raise Unusable(
            f"line {number} is over the limit of {MAX_LINE_LENGTH:,} characters. "
            "Put each sung line on a line of its own."
        )
