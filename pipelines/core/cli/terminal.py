"""Standard output for people. Users' text is never read as markup."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from resources.text import printable

if TYPE_CHECKING:
    import sqlalchemy as sa

    from pipelines.core.views import Status


def _show_fields(title: str, details: Mapping[str, Any]) -> None:
    console().print(title, style="bold", soft_wrap=True)
    for name, value in details.items():
        if isinstance(value, str | int | float):
            console().print(f"  {name}: {printable(str(value))}", soft_wrap=True)


@dataclass(frozen=True)
class View:
    """How a kind's items look in a terminal."""

    # Prints one item, given its title and its details.
    show: Callable[[str, Mapping[str, Any]], None] = _show_fields
    # A closing line about the printed items, given their ids.
    hint: Callable[["sa.Connection", Sequence[str]], str | None] = lambda tx, ids: None
    # Prints a shorter account when a command has run the item. None means that `show` is used.
    outcome: Callable[["Status", Mapping[str, Any]], None] | None = None


def console() -> Console:
    made = Console(markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 240  # A pipe has no width, and a folded line defeats grep.
    return made


def table(*headers: str) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        made.add_column(header, overflow="fold")
    return made
