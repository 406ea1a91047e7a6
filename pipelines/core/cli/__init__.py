"""What the commands of every kind share: flags, printing and running in the foreground.

A kind's `cli` module has `COMMANDS`, and may have `VIEWS`: a `terminal.View` by kind name.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import dagster as dg

    from pipelines.core.kind import Item, Kind
    from resources.home import Home


@dataclass(frozen=True)
class Application:
    """What the root command passes down. Each part loads its libraries only when called."""

    kinds: Callable[[], Sequence["Kind"]]
    modules: Callable[[str], Sequence[ModuleType]]
    definitions: Callable[[], "dg.Definitions"]
    open_instance: Callable[["Home"], "dg.DagsterInstance"]
    # Sends the notifications that are due, for at most so many seconds.
    notify: Callable[["Home", float], object]
    # Returns the unfinished items that the given ones wait for, and those that they have made due.
    linked_items: Callable[["Home", Sequence["Item"]], Sequence["Item"]]


def application() -> Application:
    """The application of the command that is running."""
    found: Application = click.get_current_context().obj
    return found
