"""The command that is about recordings alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.core.cli import flags

if TYPE_CHECKING:
    from pipelines.core.views import Status

_STEPS = "ingest, transcribe, song_detect, split, publish, comment"


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=flags.PATH)
@click.option("--songbook", type=flags.PATH, metavar="PATH", help="Lyric files to name songs from.")
@click.option("--publish", type=click.Choice(["folder", "bilibili"]), help="Default: folder.")
@click.option("--dry-run", is_flag=True, help="Cut the songs, and only show what would be posted.")
@click.option("--full-video", metavar="BV", help="The full-length stream on Bilibili.")
@click.option("--out", type=flags.PATH, metavar="DIR", help="The library's folder.")
@click.option("--until", metavar="STEP", help=f"Stop after this step: {_STEPS}.")
@click.option("--review", is_flag=True, help="Wait for you to check songs.txt before cutting.")
@click.option("--join", is_flag=True, help="The files are the fragments of one stream.")
@click.option("--model", metavar="NAME", help="The model that names the songs that are left.")
@flags.detach
@flags.as_json
def stream(
    files: Sequence[Path], join: bool, dry_run: bool, detach: bool, as_json: bool, **typed: Any
) -> None:
    """Cut a recording of a singing stream into named songs.

    FILE is FLV, MP4, MKV, TS or sound alone. It is never changed.
    """
    from pipelines.core.cli.running import submit_and_work
    from pipelines.stream_clips import commands
    from pipelines.stream_clips.states import StepName
    from resources.home import open_home

    home = open_home()
    options = commands.Options.of(home.settings, **typed)
    publisher = options.publisher
    if dry_run:  # The publisher is not stored either, or a later `resume` would post.
        options = replace(options, publisher=None, until=StepName.SPLIT)

    def preview(status: "Status") -> dict[str, Any]:
        return {"dry_run": commands.preview(home, status.item.id, publisher)}

    submit_and_work(
        home,
        files[:1] if join else files,
        lambda path: commands.submit(home, files if join else [path], options),
        detach=detach,
        as_json=as_json,
        more=preview if dry_run else None,
    )


COMMANDS = [stream]
