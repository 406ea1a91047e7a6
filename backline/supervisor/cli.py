"""The `supervise` command."""

from pathlib import Path

import click

from pipelines.core.cli import flags
from resources.errors import Refused
from resources.system.platform import refuse_on_windows


@click.command()
@click.argument("config", type=flags.PATH, required=False)
@click.option("--stop", is_flag=True, help="Stop the service that a killed supervisor has left.")
def supervise(config: Path | None, stop: bool) -> None:
    """Keep the service that CONFIG describes running, and carry out its deployments.

    Ctrl-C and SIGTERM stop the service too. After a crash or `kill -9` it keeps running.
    """
    refuse_on_windows("Deploys")
    from backline.supervisor import serving
    from pipelines.deploys.config import load_config
    from resources.home import open_home
    from resources.settings import home_path
    from resources.system.interrupts import catching_interrupts

    if stop:
        click.echo(serving.stop_service(home_path()))
        return
    if config is None:
        raise Refused("Name the service's config file, or give --stop.")
    loaded = load_config(config)
    with catching_interrupts() as interrupted:
        serving.supervise(open_home(), config, loaded, interrupted, click.echo)


HEADING = "Deploys"
COMMANDS = [supervise]
