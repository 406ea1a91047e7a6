"""The commands that work on any kind of item."""

import json
import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from backline import registry
from pipelines.core.cli import flags
from resources.errors import Refused

if TYPE_CHECKING:
    from pipelines.core.kind import Item
    from pipelines.core.views import Status

_CANCEL_SECONDS = 5
_QUIET_SECONDS = 2
_DELETION_EFFECT = """\
This removes the history, the results and work files in the home, the logs and the Dagster runs.
Your inputs, files in an --out folder, and the record of what was spent and published stay."""


@click.command("list")
@click.option("--state", "states", multiple=True, metavar="STATE", help="Only items in this state.")
@click.option("--search", "words", metavar="WORDS", help="Only items that have all these words.")
@click.option("--limit", type=click.IntRange(1, 10**9), help="Show only this many of the newest.")
@flags.as_json
def list_items(
    states: tuple[str, ...], words: str | None, limit: int | None, as_json: bool
) -> None:
    """List the items, newest first."""
    from pipelines.core import search, views
    from pipelines.core.cli import printing
    from pipelines.core.inbox import refused_files
    from resources.home import open_home

    if unknown := set(states) - set(registry.item_states()):
        known = ", ".join(registry.item_states())
        raise Refused(f"There is no state {min(unknown)!r}. The states: {known}.")
    home, kinds = open_home(), registry.kinds()
    if words and not search.refresh(home, kinds, _QUIET_SECONDS):
        click.echo("Indexing the items for search. This is needed only once.", err=True)
        search.refresh(home, kinds)
    with home.store.read() as tx:
        where = partial(search.may_match, tx, typed=words or "")
        statuses = views.statuses(tx, kinds, states=states or None, limit=limit, where=where)
        matches = search.matching(tx, kinds, [each.item.id for each in statuses], words or "")
        statuses = [each for each in statuses if each.item.id in matches]
        if as_json:
            printing.json_lines(tx, statuses)
        elif not statuses and (words or states):
            click.echo("No items match.")
        else:
            printing.overview(tx, statuses)
        for file in () if words else refused_files(tx):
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


@click.command()
@click.argument("item_id", metavar="[ID]...", nargs=-1)
@click.option("--failed", is_flag=True, help="Retry every item that has failed or is partial.")
@flags.detach
@flags.as_json
def retry(item_id: tuple[str, ...], failed: bool, detach: bool, as_json: bool) -> None:
    """Do what is unfinished: after a failure, a cancel or a dead worker."""
    from pipelines.core import commands, views
    from pipelines.core.cli.running import open_items, run_items
    from pipelines.core.kind import RetryRequest, Source

    if bool(item_id) == failed:
        raise click.UsageError("Give one or more ids, or --failed.")
    home, items = open_items(item_id)
    if failed:
        with home.store.read() as tx:
            items = views.failed_items(tx, registry.kinds())
        if not items:
            click.echo("No item has failed.", err=True)
    # Nobody has read each item's message, so `--failed` answers no question that one asks.
    request = RetryRequest(Source.RESUBMISSION if failed else Source.PERSON)
    queue = partial(commands.retry, home, request=request)
    run_items(home, items, queue, detach=detach, as_json=as_json)


@click.command()
@flags.item_ids
@click.option("--note", metavar="TEXT", help="A note for the work that follows.")
@click.option("--cause", metavar="CAUSE", help="The cause, if the item asks you to name it.")
@click.option("--replan", is_flag=True, help="Ask for a new plan, if the item has one.")
@flags.detach
@flags.as_json
def resume(item_id: tuple[str, ...], detach: bool, as_json: bool, **answers: Any) -> None:
    """Resume items that wait for you, a budget, a quota or credit."""
    from pipelines.core import commands
    from pipelines.core.cli.running import open_items, run_items
    from pipelines.core.kind import RetryRequest

    home, items = open_items(item_id)
    queue = partial(commands.retry, home, request=RetryRequest(**answers))
    run_items(home, items, queue, detach=detach, as_json=as_json)


@click.command()
@flags.item_ids
@flags.as_json
def cancel(item_id: tuple[str, ...], as_json: bool) -> None:
    """Stop items, and keep their finished work."""
    from pipelines.core import commands, views
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import apply_to_each, open_items

    home, items = open_items(item_id)
    canceled = apply_to_each(items, partial(commands.cancel_or_refuse, home))
    deadline = time.monotonic() + _CANCEL_SECONDS
    for item in canceled:
        while True:
            with home.store.read() as tx:
                status = views.status(tx, item)
                if not status.is_active or time.monotonic() > deadline:
                    printing.json_lines(tx, [status]) if as_json else printing.headline(status)
                    break
            time.sleep(0.1)
    if canceled != items:
        raise click.exceptions.Exit(Refused.exit_code)


@click.command()
@flags.item_ids
@flags.as_json
def dismiss(item_id: tuple[str, ...], as_json: bool) -> None:
    """Stop the reminders of items that need you, and keep the items."""
    from pipelines.core import commands, views
    from pipelines.core.cli import printing
    from pipelines.core.cli.running import apply_to_each, open_items

    home, items = open_items(item_id)
    dismissed = apply_to_each(items, partial(commands.dismiss, home))
    with home.store.read() as tx:
        for status in (views.status(tx, item) for item in dismissed):
            if as_json:
                printing.json_lines(tx, [status])
            else:
                click.echo(f"Dismissed {status.title} ({status.item.id}).")
    if dismissed != items:
        raise click.exceptions.Exit(Refused.exit_code)


@click.command()
@flags.item_ids
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@flags.as_json
def delete(item_id: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Delete items and their results. Your own files stay."""
    from pipelines.core import deletion, views
    from pipelines.core.cli.running import apply_to_each, open_items

    home, items = open_items(item_id)
    if not yes:
        with home.store.read() as tx:
            _confirm_deletion([views.status(tx, item) for item in items])
    gone: list[Item] = []
    left: list[deletion.FilesLeft] = []

    def delete_one(item: "Item") -> None:
        try:
            deleted = deletion.delete(home, item) if item not in gone else []
        except deletion.FilesLeft as error:
            left.append(error)
            deleted = [item]
        for each in deleted:
            gone.append(each)
            fields = {"id": each.id, "kind": each.kind.name, "deleted": True}
            click.echo(json.dumps(fields) if as_json else f"Deleted {each.id}.")

    accepted = apply_to_each(items, delete_one)
    if left:
        raise deletion.FilesLeft(" ".join(map(str, left)))
    if accepted != items:
        raise click.exceptions.Exit(Refused.exit_code)


def _confirm_deletion(statuses: Sequence["Status"]) -> None:
    if not sys.stdin.isatty():
        raise Refused("Nothing was deleted: there is no terminal to ask in. Add --yes.")
    notes = dict.fromkeys(status.item.kind.deletion_note for status in statuses)
    lines = [f"  {each.item.id}  {each.title} ({each.state})" for each in statuses]
    click.echo("\n".join(["To delete:", *lines, _DELETION_EFFECT, *filter(None, notes)]), err=True)
    if not click.confirm("This cannot be undone. Delete?", err=True):
        raise Refused("Nothing was deleted.")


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


HEADING = "Any item"
COMMANDS = [list_items, show, retry, resume, cancel, dismiss, delete, states]
