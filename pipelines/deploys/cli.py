"""The commands that are about deployments alone."""

from pathlib import Path

import click

from pipelines.core.cli import flags


@click.command()
@click.argument("config", type=flags.PATH)
def supervise(config: Path) -> None:
    """Keep the service that CONFIG describes running, and carry out its deployments."""
    from backline.supervisor import serving
    from pipelines.core.foreground import catching_interrupts
    from pipelines.deploys.config import load_config
    from resources.home import open_home

    loaded = load_config(config)
    with catching_interrupts() as interrupted:
        serving.supervise(open_home(), config, loaded, interrupted, click.echo)


@click.command()
@click.argument("ref")
@click.option("--detach", is_flag=True, help="Do not follow it to its end.")
@flags.as_json
def deploy(ref: str, detach: bool, as_json: bool) -> None:
    """Have the supervisor deploy a commit, branch or tag, and roll it back if it is bad.

    Exits 0 when it is finalized, 1 when it is rolled back, and 3 when it needs you.
    """
    from pipelines.core.cli.running import work_on
    from pipelines.core.foreground import catching_interrupts
    from pipelines.core.kind import Item
    from pipelines.deploys import commands
    from pipelines.deploys.kind import DEPLOYS
    from resources.home import open_home

    home = open_home()
    with catching_interrupts() as interrupted:
        item = Item(DEPLOYS, commands.stage(home, ref))
        work_on(home, [item], interrupted, detach=detach, as_json=as_json)


COMMANDS = [supervise, deploy]
