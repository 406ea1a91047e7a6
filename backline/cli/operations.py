"""The commands that operate Backline: its servers, database, budgets, report and doctor."""

import json

import click

from backline import registry
from pipelines.core.cli import flags
from resources.errors import Refused

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.option("--tokens", type=int, metavar="N", help="Limit the tokens, sent and received.")
@click.option("--usd", type=float, metavar="N", help="Limit the money. Needs BACKLINE_PRICES.")
@click.option(
    "--per", type=click.Choice(["item", "day", "month"]), default="day", show_default=True
)
@click.option("--clear", is_flag=True, help="Remove the limits of that period.")
@flags.as_json
def budget(tokens: int | None, usd: float | None, per: str, clear: bool, as_json: bool) -> None:
    """Show the budgets, or set one."""
    from pipelines.core.cli import printing, terminal
    from resources.home import open_home
    from resources.limits import budgets

    home, setting = open_home(), tokens is not None or usd is not None
    if clear and setting:
        raise Refused("Give either --clear or a limit.")
    if clear or setting:
        released = budgets.change(home, budgets.Per(per), tokens=tokens, usd=usd, clear=clear)
        if released:
            note = f"Items no longer paused: {released}. `backline up` or `resume ID` runs them."
            click.echo(note, err=True)
    with home.store.read() as tx:
        current = budgets.current(tx)
    if as_json:
        click.echo("\n".join(each.model_dump_json() for each in current))
        return
    rows = terminal.table("Per", "Tokens", "USD", "Used")
    for each in current:
        rows.add_row(
            each.per,
            "no limit" if each.tokens is None else f"{each.tokens:,}",
            "no limit" if each.usd is None else f"${each.usd:g}",
            printing.spent(each.used) if each.used else "",
        )
    terminal.console().print(rows)


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=3000,
    show_default=True,
    help="The port of Dagster's UI and GraphQL, always on loopback; 0 takes any free one.",
)
@click.option(
    "--console-port",
    type=click.IntRange(0, 65535),
    help="The console's port. By default 3001, or any free one if that is taken.",
)
@click.option(
    "--console-host",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="Where the console listens. Beyond loopback it needs BACKLINE_CONSOLE_TOKEN.",
)
def up(port: int, console_port: int | None, console_host: str) -> None:
    """Run the console, Dagster's UI and the daemon, until Ctrl-C."""
    from backline.server.ports import Ports
    from backline.server.stack import run_stack
    from pipelines.core.foreground import catching_interrupts
    from resources.home import open_home

    with catching_interrupts() as interrupted:
        run_stack(open_home(), Ports(port, console_port, console_host), interrupted, click.echo)


@click.command()
@click.option(
    "--days",
    type=click.IntRange(1, 36_500),
    default=30,
    show_default=True,
    help="How far back steps and costs go.",
)
@flags.as_json
def report(days: int, as_json: bool) -> None:
    """What needs you, items by state, time per step, and tokens and cost."""
    from pipelines.core.cli import printing
    from pipelines.upkeep.report import build_report
    from resources.home import open_home

    tables = build_report(open_home(), registry.kinds(), days).tables()
    if as_json:
        rows = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
        click.echo(json.dumps(rows))
        return
    for name, table in tables.items():
        printing.frame(table, name.replace("_", " ").capitalize())


@click.command()
@flags.as_json
def doctor(as_json: bool) -> None:
    """Check the home, database, disk, model, ffmpeg and sandbox."""
    from pipelines.upkeep.doctor import examine

    failed = False
    for check in examine():
        failed |= check.status == "failed"
        if as_json:
            click.echo(check.model_dump_json())
            continue
        status = click.style(f"{check.status:<8}", _COLOURS[check.status])
        click.echo(f"{status}{check.name:<10}{check.found}")
        if check.fix:
            click.echo(f"{'':<18}{check.fix}")
    raise click.exceptions.Exit(int(failed))


COMMANDS = [up, worker, supervise, budget, report, doctor, backup, restore, move]
