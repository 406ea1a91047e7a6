"""Items on standard output, for people or as JSON."""

import json
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import sqlalchemy as sa
from rich.text import Text

from pipelines.core import views
from pipelines.core.cli import application
from pipelines.core.cli.terminal import View, console, table
from pipelines.core.kind import Item, Kind
from pipelines.core.views import Status
from resources.errors import ItemDeleted
from resources.home import Home
from resources.limits.ledger import Spend

if TYPE_CHECKING:
    import pandas as pd

# Fields that one command adds to an item.
ExtraFields = Callable[[Status], Mapping[str, Any]]

_COLOURS = {0: "green", 1: "red", 3: "yellow", 130: "dim"}


def frame(data: "pd.DataFrame", title: str | None = None) -> None:
    rows = table(*(str(name).replace("_", " ").capitalize() for name in data.columns))
    for values in data.astype(object).where(data.notna(), "").itertuples(index=False):
        rows.add_row(*(Text(str(value)) for value in values))
    if title:
        console().print(Text(f"\n{title}", "bold"))
    console().print("Nothing." if data.empty else rows)


def items(
    home: Home,
    wanted: Sequence[Item],
    *,
    as_json: bool,
    extra: ExtraFields | None = None,
    as_outcome: bool = False,
) -> list[Status]:
    """Print one item in full, or several in brief. `as_outcome` is for the end of a command."""
    with home.store.read() as tx:
        kinds = list({item.kind for item in wanted})
        found = {s.item: s for s in views.statuses(tx, kinds, [item.id for item in wanted])}
        statuses = [found[item] for item in wanted if item in found]
        for item in (each for each in wanted if each not in found):
            click.echo(ItemDeleted(item.id), err=True)
        if as_json:
            json_lines(tx, statuses, extra)
        elif len(statuses) == 1 and statuses[0].state != "queued":
            item = statuses[0].item
            view, details = _view_of(item.kind), item.kind.lifecycle.details(tx, item.id)
            if as_outcome and view.outcome:
                headline(statuses[0], views.spend(tx, item))
                view.outcome(statuses[0], details)
            else:
                view.show(statuses[0].title, details)
                headline(statuses[0], views.spend(tx, item))
                _files(statuses[0], in_full=True)
        else:
            for status in statuses:
                headline(status)
                _files(status, in_full=False)
        if extra and not as_json:
            for status in statuses:
                click.echo(json.dumps(extra(status), ensure_ascii=False, indent=2))
        for kind in kinds:
            if hint := _view_of(kind).hint(tx, [item.id for item in wanted]):
                click.echo(hint, err=as_json)
    return statuses


def _view_of(kind: Kind) -> View:
    known = ChainMap(*(getattr(each, "VIEWS", {}) for each in application().modules("cli")))
    view: View = known.get(kind.name, View())
    return view


def json_lines(
    tx: sa.Connection, statuses: Sequence[Status], extra: ExtraFields | None = None
) -> None:
    for status in statuses:
        line = json.dumps(
            {**views.as_json(tx, status), **(extra(status) if extra else {})}, ensure_ascii=False
        )
        # Some line readers, Python's among them, also split at these two.
        click.echo(line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029"))


def open_page(files: Mapping[str, str]) -> None:
    """Open an item's HTML file in the browser, or say why not."""
    import webbrowser

    if "html" not in files:
        click.echo("There is no page to open.", err=True)
    elif not webbrowser.open(Path(files["html"]).absolute().as_uri()):
        click.echo(f"No browser was found. Open {files['html']} yourself.", err=True)


def overview(tx: sa.Connection, statuses: Sequence[Status]) -> None:
    if not statuses:
        click.echo("No items. `backline --help` lists the commands that add one.")
        return
    own = views.list_columns(tx, statuses)
    headers = [*dict.fromkeys(header for cells in own.values() for header in cells)]
    rows = table("ID", "State", "Reason", "Title", *headers, "Updated")
    rows.columns[0].no_wrap = True  # An id must stay whole, to be copied.
    for status in statuses:
        updated = status.updated_at.astimezone().strftime("%Y-%m-%d %H:%M")
        cells = (Text(own.get(status.item.id, {}).get(header) or "") for header in headers)
        title = Text(status.title)
        rows.add_row(status.item.id, _state(status), status.reason, title, *cells, updated)
    console().print(rows)


def headline(status: Status, spend: Spend | None = None) -> None:
    line = Text.assemble(status.item.id, "  ", _state(status), "  ", status.title)
    if spend and spend.calls:
        line.append(f"  ({spend})", "dim")
    console().print(line, soft_wrap=True)
    if status.message:
        click.echo(
            f"  {status.reason}: {status.message}" if status.reason else f"  {status.message}"
        )
    elif status.is_ready and status.run_id is None:
        click.echo(f"  `backline up` runs it, and so does `backline resume {status.item.id}`.")


def _state(status: Status) -> Text:
    colour = "cyan" if status.is_active and not status.hold else _COLOURS[status.exit_code]
    return Text(status.state, colour)


def _files(status: Status, *, in_full: bool) -> None:
    if in_full:
        width = max(map(len, status.files), default=0)
        for name, path in status.files.items():
            click.echo(f"  {name:<{width}} {path}")
    elif status.files:
        click.echo(f"  Files: {Path(next(iter(status.files.values()))).parent}")
