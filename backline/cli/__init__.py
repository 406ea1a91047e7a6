"""The `backline` command. Each command imports what it needs itself, so `--help` is instant."""

import errno
import gc
import io
import sys
from typing import Any

import click

from backline.cli import databases, items, operations, workers
from pipelines.agent_org import cli
from pipelines.deploys import cli
from pipelines.song_analysis import cli
from pipelines.stream_clips import cli
from resources.errors import BacklineError

_ABOUT_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


class _Backline(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BacklineError as error:
            click.echo(f"backline: {error}", err=True)
            ctx.exit(error.exit_code)
        except OSError as error:
            if error.errno not in _ABOUT_THE_DISK:
                raise
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"backline: {place}{error.strerror}. What was saved is safe.", err=True)
            ctx.exit(BacklineError.exit_code)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Backline,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        each
        for part in (cli, cli, cli, cli, items, operations, databases, workers)
        for each in part.COMMANDS
    ],
    epilog="Exit codes: 0 done, 1 failed, 2 refused, 3 partial or waiting, 130 canceled.",
)
@click.version_option(package_name="backline")
def cli() -> None:
    """Long, costly work that is never lost and never paid for twice."""


def main() -> None:
    # Lyrics are in every script, whatever the locale is.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # Imports make a million objects that live for ever. Scanning them is a quarter of a short run.
    gc.set_threshold(100_000, 20, 20)
    try:
        cli(prog_name="backline")
    finally:
        gc.freeze()
