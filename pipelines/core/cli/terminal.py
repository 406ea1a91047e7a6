"""Standard output for people. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table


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
