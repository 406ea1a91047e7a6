"""A person's goal, report or note, as it is stored and titled."""

from resources.errors import Refused
from resources.text import storable

_MOST_CHARACTERS = 50_000
_TITLE_CHARACTERS = 100


def clean(typed: str, what: str) -> str:
    """A person's text as it is stored."""
    if not (text := storable(typed).strip()):
        raise Refused(f"The {what} is empty.")
    if len(text) > _MOST_CHARACTERS:
        raise Refused(f"The {what} is over {_MOST_CHARACTERS:,} characters. Shorten it.")
    return text


def title_of(text: str) -> str:
    line = " ".join(text.partition("\n")[0].split())
    return line if len(line) <= _TITLE_CHARACTERS else f"{line[: _TITLE_CHARACTERS - 1]}…"
