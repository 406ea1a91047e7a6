"""Which system this is, what it cannot do, and how a command starts on it."""

import glob
import io
import mimetypes
import sys
from collections.abc import Sequence

from resources.errors import Refused
from resources.translation import _

IS_WINDOWS = sys.platform == "win32"


def refuse_on_windows(feature: str) -> None:
    """Raise `Refused` on Windows. `feature` is a plural, such as "Coding tasks"."""
    if IS_WINDOWS:
        message = _("{feature} need Linux. On Windows, install Backline in WSL to use them.")
        raise Refused(message.format(feature=_(feature)))


def use_utf8_output() -> None:
    """Print UTF-8, whatever the locale is, since users' text is in every script."""
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(encoding="utf-8", errors="replace")


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Expand `*` and `?` on Windows, whose shells leave that to the program.

    Click's own expansion would also change `$name`, `%name%` and `[Live]` in titles and paths.
    """
    expanded = []
    for argument in arguments:
        is_pattern = IS_WINDOWS and "." in argument and {"*", "?"} & set(argument)
        matches = glob.glob(argument.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [argument]
    return expanded


def use_standard_media_types() -> None:
    """Give scripts and styles their usual types, without which a browser refuses them.

    On Windows, Python takes the types from the registry, where any program may have changed them.
    """
    if IS_WINDOWS:
        mimetypes.add_type("text/javascript", ".js")
        mimetypes.add_type("text/css", ".css")
