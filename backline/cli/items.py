"""The commands that work on any kind of item."""

import json
import time
from typing import Any

import click

from backline import registry
from pipelines.core.cli import flags
from resources.errors import Refused

_CANCEL_SECONDS = 5


@click.command("list")
@click.option("--state", "states", multiple=True, metavar="STATE", help="Only items in this state.")
@click.option("--limit", type=click.IntRange(1), help="Show only this many of the newest.")
@flags.as_json
def list_items(states: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    """List the items, newest first."""
    from pipelines.core import views
    from pipelines.core.cli import printing
    from pipelines.core.inbox import refused_files
    from resources.home import open_home

    if unknown := set(states) - set(registry.item_states()):
        known = ", ".join(registry.item_states())
        raise Refused(f"There is no state {min(unknown)!r}. The states: {known}.")
    with open_home().store.read() as tx:
        statuses = views.statuses(tx, registry.kinds(), states=states or None, limit=limit)
        if as_json:
            printing.json_lines(tx, statuses)
        else:
            printing.overview(tx, statuses)
        for file in refused_files(tx):
            click.echo(f"Refused in the inbox: {file.problem}", err=as_json)


@click.command()
@flags.item_id
@flags.opens
@flags.as_json
def show(item_id: str, opens: bool, as_json: bool) -> None:
    """Show an item: its state, its result so far and its files. ID may also be its title."""
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import open_item

    home, item = open_item(item_id, by_title=True)
    (status,) = printing.items(home, [item], as_json=as_json)
    if opens:
        printing.open_page(status.files)


def _retry(item_id: str, detach: bool, as_json: bool, **answers: Any) -> None:
    from pipelines.core import commands
    from pipelines.core.cli.running import open_item, run_item
    from pipelines.core.kind import Item, RetryRequest

    home, item = open_item(item_id)

    def queue() -> Item:
        commands.retry(home, item, RetryRequest(**answers))
        return item

    run_item(home, queue, detach=detach, as_json=as_json)


@click.command()
@flags.item_id
@flags.detach
@flags.as_json
def retry(item_id: str, detach: bool, as_json: bool) -> None:
    """Do what is unfinished: after a failure, a cancel or a dead worker."""
    _retry(item_id, detach, as_json)


@click.command()
@flags.item_id
@click.option("--note", metavar="TEXT", help="A note for the work that follows.")
@click.option("--cause", metavar="CAUSE", help="The cause, if the item asks you to name it.")
@click.option("--replan", is_flag=True, help="Send a coding task back to the Planner.")
@flags.detach
@flags.as_json
def resume(item_id: str, detach: bool, as_json: bool, **answers: Any) -> None:
    """Resume an item that waits for you, a budget, a quota or credit."""
    _retry(item_id, detach, as_json, **answers)


@click.command()
@flags.item_id
@flags.as_json
def cancel(item_id: str, as_json: bool) -> None:
    """Stop an item. Its finished work is kept."""
    from pipelines.core import commands, views
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import open_item

    home, item = open_item(item_id)
    commands.cancel_or_refuse(home, item)
    deadline = time.monotonic() + _CANCEL_SECONDS
    while True:
        with home.store.read() as tx:
            status = views.status(tx, item)
            if not status.is_active or time.monotonic() > deadline:
                return printing.json_lines(tx, [status]) if as_json else printing.headline(status)
        time.sleep(0.1)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each machine's [from, to] pairs.")
@click.option("--mermaid", is_flag=True, help="Print Markdown with a Mermaid diagram for each.")
def states(as_json: bool, mermaid: bool) -> None:
    """Print the state machines: every move that can happen, and its cause."""
    if as_json:
        click.echo(json.dumps({each.name: list(each.edges) for each in registry.machines()}))
        return
    for machine in registry.machines():
        if mermaid:
            click.echo(f"### {machine.name}\n\n```mermaid\n{machine.mermaid()}\n```\n")
        else:
            moves = (f"  {f'{a} → {b}':<46}{cause}" for (a, b), cause in machine.edges.items())
            click.echo("\n".join([machine.name, *moves, ""]))


COMMANDS = [list_items, show, retry, resume, cancel, states]
