"""Items on standard output, for people or as JSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import sqlalchemy as sa
from rich.text import Text

from backline.cli.deploy_view import show_deploy
from backline.cli.song_view import show_song
from backline.cli.stream_view import show_stream
from backline.cli.task_view import show_bug, show_task
from pipelines.core import views
from pipelines.core.cli.terminal import console, table
from pipelines.core.kind import Item
from pipelines.core.views import Status
from pipelines.song_analysis.commands import has_no_model
from resources.home import Home
from resources.limits.ledger import Spend
from resources.llm.providers import HOW_TO_ADD_A_MODEL

if TYPE_CHECKING:
    import pandas as pd

# Fields that one command adds to an item.
More = Callable[[Status], Mapping[str, Any]]

_VIEWS = {
    "song": show_song,
    "stream": show_stream,
    "task": show_task,
    "bug": show_bug,
    "deploy": show_deploy,
}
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
    more: More | None = None,
) -> list[Status]:
    """Print one item in full, or several in brief."""
    with home.store.read() as tx:
        kinds = list({item.kind for item in wanted})
        found = {s.item: s for s in views.statuses(tx, kinds, [item.id for item in wanted])}
        statuses = [found[item] for item in wanted]
        if as_json:
            json_lines(tx, statuses, more)
        elif len(statuses) == 1 and statuses[0].state != "queued":
            item = statuses[0].item
            _VIEWS[item.kind.name](statuses[0].title, item.kind.lifecycle.details(tx, item.id))
            headline(statuses[0], views.spend(tx, item))
            _files(statuses[0], in_full=True)
        else:
            for status in statuses:
                headline(status)
                _files(status, in_full=False)
        if more and not as_json:
            for status in statuses:
                click.echo(json.dumps(more(status), ensure_ascii=False, indent=2))
        if has_no_model(tx, [item.id for item in wanted]):
            hint = f"No model, so no translations. To add one, {HOW_TO_ADD_A_MODEL}."
            click.echo(hint, err=as_json)
    return statuses


def json_lines(tx: sa.Connection, statuses: Sequence[Status], more: More | None = None) -> None:
    for status in statuses:
        line = json.dumps(
            {**views.as_json(tx, status), **(more(status) if more else {})}, ensure_ascii=False
        )
        # Some line readers, Python's among them, also split at these two.
        click.echo(line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029"))


def overview(statuses: Sequence[Status]) -> None:
    if not statuses:
        click.echo("No items. Start with `backline song FILE`.")
        return
    rows = table("ID", "State", "Reason", "Title", "Updated")
    for status in statuses:
        updated = status.updated_at.astimezone().strftime("%Y-%m-%d %H:%M")
        rows.add_row(status.item.id, _state(status), status.reason, Text(status.title), updated)
    console().print(rows)


def headline(status: Status, spend: Spend | None = None) -> None:
    line = Text.assemble(status.item.id, "  ", _state(status), "  ", status.title)
    if spend and spend.calls:
        line.append(f"  ({spent(spend)})", "dim")
    console().print(line, soft_wrap=True)
    if status.message:
        click.echo(
            f"  {status.reason}: {status.message}" if status.reason else f"  {status.message}"
        )
    elif status.is_ready and status.run_id is None:
        click.echo(f"  `backline up` runs it, and so does `backline resume {status.item.id}`.")


def spent(spend: Spend) -> str:
    money = "" if spend.usd is None else f", ${spend.usd:.4f}"
    guessed = ", partly estimated" if spend.estimated else ""
    calls = f"{spend.calls:,} call" + "s" * (spend.calls != 1)
    return f"{calls}, {spend.total_tokens:,} tokens{money}{guessed}"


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
