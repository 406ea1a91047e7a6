"""What the dictionary modules share: loading once, word lists, and shortening glosses."""

import textwrap
import threading
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_MAX_GLOSSES = 3
_MEANING_WIDTH = 60


def once(load: Callable[[], T]) -> Callable[[], T]:
    """Cache a loader under a lock. `functools.cache` alone lets each waiting thread load a copy."""
    lock = threading.Lock()
    cached = cache(load)

    @wraps(load)
    def loaded() -> T:
        with lock:
            return cached()

    return loaded


def package_file(package: str, name: str) -> Path:
    """Return the path of a package's data file, without importing the package."""
    found = find_spec(package)
    if found is None or found.origin is None:
        raise ModuleNotFoundError(f"No module named '{package}'", name=package)
    return Path(found.origin).with_name(name)


@cache
def own_words(package: str, name: str) -> dict[str, tuple[str, str]]:
    """Read one of the package's word lists. Map each word to its part of speech and meaning."""
    rows = (files(package) / name).read_text(encoding="utf-8").splitlines()
    cells = (row.split("\t") for row in rows if not row.startswith("#"))
    return {word: (pos, gloss) for spellings, pos, gloss in cells for word in spellings.split()}


def short_meaning(glosses: Sequence[str]) -> str | None:
    """Shorten a dictionary's list of glosses to a meaning that fits under a word."""
    for count in range(min(len(glosses), _MAX_GLOSSES), 0, -1):
        meaning = "; ".join(glosses[:count])
        if len(meaning) <= _MEANING_WIDTH:
            return meaning
    return textwrap.shorten(glosses[0], _MEANING_WIDTH, placeholder="…") if glosses else None
