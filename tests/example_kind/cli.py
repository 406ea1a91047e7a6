"""`backline haiku`. The command imports its work itself, so that `--help` stays fast."""

import click

from pipelines.core.cli import flags
from tests.example_kind.request import HaikuRequest


@click.command()
@click.argument("topic")
@flags.options_of(HaikuRequest)
@flags.detach
@flags.as_json
def haiku(detach, as_json, **typed):
    """Write a haiku about TOPIC."""
    from pipelines.core.cli.running import run_item
    from resources.home import open_home
    from tests.example_kind.commands import submit

    home, request = open_home(), HaikuRequest.parse(typed)
    run_item(home, lambda: submit(home, request), detach=detach, as_json=as_json)


COMMANDS = [haiku]
