"""The command that is about recordings alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from backline.cli import flags

_STEPS = "ingest, transcribe, song_detect, split, publish, comment"


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=flags.PATH)
@click.option("--songbook", type=flags.PATH, metavar="PATH", help="Lyric files to name songs from.")
@click.option(
    "--publish",
    type=click.Choice(["folder"]),
    default="folder",
    expose_value=False,
    help="Where to publish.",
)
@click.option("--out", type=flags.PATH, metavar="DIR", help="The library's folder.")
@click.option("--until", metavar="STEP", help=f"Stop after this step: {_STEPS}.")
@click.option("--review", is_flag=True, help="Wait for you to check songs.txt before cutting.")
@click.option("--join", is_flag=True, help="The files are the fragments of one stream.")
@click.option("--model", metavar="NAME", help="The model that names the songs that are left.")
@flags.detach
@flags.as_json
def stream(files: Sequence[Path], join: bool, detach: bool, as_json: bool, **typed: Any) -> None:
    """Cut a recording of a singing stream into named songs.

    FILE is FLV, MP4, MKV, TS or sound alone. It is never changed.
    """
    from backline.cli.working import submit_and_work
    from pipelines.stream_clips import commands
    from resources.home import open_home

    home = open_home()
    options = commands.Options.of(home.settings, **typed)
    submit_and_work(
        home,
        files[:1] if join else files,
        lambda path: commands.submit(home, files if join else [path], options),
        detach=detach,
        as_json=as_json,
    )


COMMANDS = [stream]
