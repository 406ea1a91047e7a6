"""Validates and titles the text of a goal, report or note."""

from resources.errors import Refused
from resources.text import storable

_MAX_CHARACTERS = 50_000
_TITLE_CHARACTERS = 100


def clean(typed: str, what: str) -> str:
    """Return the text as it is stored, or refuse it if it is empty or too long."""
    if not (text := storable(typed).strip()):
        raise Refused(f"The {what} is empty.")
    if len(text) > _MAX_CHARACTERS:
        raise Refused(f"The {what} is over {_MAX_CHARACTERS:,} characters. Shorten it.")
    return text


def title_of(text: str) -> str:
    line = " ".join(text.partition("\n")[0].split())
    return line if len(line) <= _TITLE_CHARACTERS else f"{line[: _TITLE_CHARACTERS - 1]}…"
