"""The `supervise` command."""

from pathlib import Path

import click

from pipelines.core.cli import flags
from resources.system.platform import refuse_on_windows


@click.command()
@click.argument("config", type=flags.PATH)
def supervise(config: Path) -> None:
    """Keep the service that CONFIG describes running, and carry out its deployments."""
    refuse_on_windows("Deploys")
    from backline.supervisor import serving
    from pipelines.deploys.config import load_config
    from resources.home import open_home
    from resources.system.interrupts import catching_interrupts

    loaded = load_config(config)
    with catching_interrupts() as interrupted:
        serving.supervise(open_home(), config, loaded, interrupted, click.echo)


HEADING = "Deploys"
COMMANDS = [supervise]
