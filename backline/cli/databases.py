"""The commands for the database as a whole: backing up, restoring, and moving to PostgreSQL."""

from pathlib import Path

import click

from backline import registry
from pipelines.core.cli import flags
from resources.errors import Refused
from resources.system.files import absolute


@click.command()
@click.argument("path", type=flags.PATH, required=False)
def backup(path: Path | None) -> None:
    """Copy the database to a new file while work goes on, and print its path.

    PATH is a file or a folder; by default, backups/ in the home.
    """
    from resources.store import backups

    click.echo(backups.back_up(*_location(), path and absolute(path)))


@click.command()
@click.argument("path", type=flags.PATH)
def restore(path: Path) -> None:
    """Put a backup into an empty home, or into the empty database of BACKLINE_DATABASE_URL."""
    from resources.store import backups

    store = backups.restore(*_location(), absolute(path))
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
