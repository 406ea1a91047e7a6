"""The commands that operate Backline: its servers, database, budgets, report and doctor."""

import json
import os
from pathlib import Path

import click

from backline import registry
from pipelines.core.cli import flags
from resources.errors import Refused
from resources.system.files import absolute
from resources.system.platform import refuse_on_windows

_QUEUES = ("media", "model")
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.option(
    "--queue",
    "queues",
    type=click.Choice(_QUEUES),
    multiple=True,
    help="media runs decode audio and video; model runs mostly wait for a model. Default: both.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    metavar="N",
    help="Runs at once. By default 4, or 1 for media alone.",
)
def worker(queues: tuple[str, ...], concurrency: int | None) -> None:
    """Execute the runs that `backline up` sends through Redis, until Ctrl-C."""
    refuse_on_windows("Workers")
    from pipelines.core.recovery import rescue_all
    from resources.home import open_home
    from resources.settings import LAST_GOOD_FILE, LAST_GOOD_VARIABLE, load_settings

    if not load_settings().broker_url:
        raise Refused("A worker needs BACKLINE_BROKER_URL, such as redis://host:6379/0.")
    home, chosen = open_home(), sorted(set(queues or _QUEUES))
    os.environ[LAST_GOOD_VARIABLE] = str(home.path / LAST_GOOD_FILE)  # For a typo made from now on.
    with registry.open_instance(home) as instance:
        from resources.runtime.worker import Worker

        # Only this machine can see a death at once. The sensor would wait for the lease.
        serving = Worker(home, click.echo, lambda: rescue_all(home, instance, registry.kinds()))
        code = serving.serve(chosen, concurrency or (1 if chosen == ["media"] else 4))
    raise click.exceptions.Exit(code)


@click.command()
@click.argument("path", type=flags.PATH, required=False)
def backup(path: Path | None) -> None:
    """Copy the database to a new file while work goes on, verify it, and print its path.

    PATH is a file or a folder; by default, backups/ in the home.
    """
    from resources.store import backups

    click.echo(backups.back_up(*_location(), path and absolute(path)))


@click.command()
@click.argument("path", type=flags.PATH)
def restore(path: Path) -> None:
    """Put a backup into an empty or damaged home, or an empty BACKLINE_DATABASE_URL."""
    from resources.store import backups

    store = backups.restore(*_location(), absolute(path), click.echo)
    click.echo(
        f"Restored into {store.name}.\n"
        "It knows nothing of what was paid for or published after the backup. Before `backline "
        "up`, look through `backline list`, and cancel what has been finished since."
    )


@click.command()
@click.argument("url", required=False)
def move(url: str | None) -> None:
    """Copy the home's SQLite database into an empty PostgreSQL one.

    URL is BACKLINE_DATABASE_URL by default, which keeps a password off the command line.
    """
    from resources.store import backups

    home, configured = _location()
    if not (url := url or configured):
        raise Refused("Set BACKLINE_DATABASE_URL to the new database, or give its URL.")
    store, rows = backups.move(home, url)
    items = sum(rows[kind.table.name] for kind in registry.kinds())
    click.echo(
        f"Copied to {store.name}. Items: {items:,}. Rows in all: {sum(rows.values()):,}.\n"
        "Dagster's run history is not copied, so its UI starts empty. "
        f"Results, logs and work in progress stay in {home}.\n"
        "From now on, set BACKLINE_DATABASE_URL to that database for every command, or put "
        "database_url in backline.toml. Without it Backline uses the old backline.db, which is "
        "unchanged, and would do its unfinished items again."
    )


def _location() -> tuple[Path, str | None]:
    """The home and the database's URL, with neither of them opened."""
    from resources.settings import load_settings

    settings = load_settings()
    url = settings.database_url
    return settings.home, url.get_secret_value() if url else None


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
    from pipelines.core.cli import terminal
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
            str(each.used or ""),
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
    from resources.home import open_home
    from resources.system.interrupts import catching_interrupts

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


HEADING = "Running Backline"
COMMANDS = [up, worker, budget, report, doctor, backup, restore, move]
