"""The command that runs a Celery worker on this machine."""

import click

from backline import registry
from resources.errors import Refused

_QUEUES = ("media", "model")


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
    from pipelines.core.recovery import rescue_all
    from resources.home import open_home
    from resources.settings import load_settings

    if not load_settings().broker_url:
        raise Refused("A worker needs BACKLINE_BROKER_URL, such as redis://host:6379/0.")
    home, chosen = open_home(), sorted(set(queues or _QUEUES))
    with registry.open_instance(home) as instance:
        from resources.runtime.worker import Worker

        # Only this machine can see a death at once. The sensor would wait for the lease.
        serving = Worker(home, click.echo, lambda: rescue_all(home, instance, registry.kinds()))
        code = serving.serve(chosen, concurrency or (1 if chosen == ["media"] else 4))
    raise click.exceptions.Exit(code)
