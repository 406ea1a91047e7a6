"""The command for recordings, and a recording's terminal view."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.text import Text

from pipelines.core.cli import flags
from pipelines.core.cli.terminal import View, console, table
from pipelines.stream_clips.request import StreamRequest
from resources.clock import clock_time

if TYPE_CHECKING:
    from pipelines.core.kind import Item
    from pipelines.core.views import Status


_COLOURS = {
    "succeeded": "green",
    "running": "cyan",
    "failed_manual": "red",
    "failed_retryable": "yellow",
}


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=flags.PATH)
@flags.options_of(StreamRequest)
@flags.detach
@flags.as_json
def stream(files: Sequence[Path], detach: bool, as_json: bool, **options: Any) -> None:
    """Cut a recording of a singing stream into named songs.

    FILE is FLV, MP4, MKV, TS or sound alone. It is never changed.
    """
    from pipelines.core.cli.running import run_files
    from pipelines.stream_clips import commands
    from resources.home import open_home

    home, request = open_home(), StreamRequest.parse({"path": files, **options})

    def submit(path: Path) -> "Item":
        fragments = request.path if request.join else (path,)
        return commands.submit(home, request.model_copy(update={"path": fragments}))

    def preview(status: "Status") -> dict[str, Any]:
        return {"dry_run": commands.preview(home, status.item.id, request.publish)}

    paths, extra = files[:1] if request.join else files, preview if request.dry_run else None
    run_files(home, paths, submit, detach=detach, as_json=as_json, extra=extra)


def show_stream(title: str, stream: Mapping[str, Any]) -> None:
    out = console()
    length = stream["duration_ms"] and clock_time(stream["duration_ms"])
    about = filter(None, (stream["streamer"], (stream["streamed_at"] or "")[:10], length))
    out.print(Text.assemble((title, "bold"), *(f" · {each}" for each in about), "\n"))
    if stream["songs"]:
        songs = table("#", "Start", "End", "Title", "Named by", "Confidence")
        for number, song in enumerate(stream["songs"], 1):
            times = clock_time(song["start_ms"]), clock_time(song["end_ms"])
            name = Text(song["title"]) if song["title"] else Text("unnamed", "dim")
            songs.add_row(str(number), *times, name, song["named_by"], f"{song['confidence']:.2f}")
        out.print(songs, "")
    steps = table("Step", "State", "Retries", "")
    for step in stream["steps"]:
        state = Text(step["state"], _COLOURS.get(step["state"], "dim"))
        note = step["message"] if step["state"] == "succeeded" else step["reason"]
        steps.add_row(step["name"], state, str(step["retries"] or ""), Text(note or ""))
    out.print(steps, "")


COMMANDS = [stream]
VIEWS = {"stream": View(show_stream)}
