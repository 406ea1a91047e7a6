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
from resources.text import printable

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
    from pipelines.stream_clips import broadcasts, commands
    from resources.home import open_home

    home, request = open_home(), StreamRequest.parse({"path": files, **options})

    def say_why(path: Path) -> None:
        click.echo(printable(f"{path} is still being written. Waiting for its end."), err=True)

    broadcasts.wait_until_written(files, say_why)
    if not request.join and (count := max(map(len, broadcasts.group(home, files)))) > 1:
        hint = f"{count} of these files look like one broadcast. With --join they are one stream."
        click.echo(hint, err=True)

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
        songs = table("#", "Start", "End", "Title", "Named by", "Confidence", "Doubts")
        for number, song in enumerate(stream["songs"], 1):
            times = clock_time(song["start_ms"]), clock_time(song["end_ms"])
            name = Text(song["title"]) if song["title"] else Text("unnamed", "dim")
            doubts = Text("\n".join(map(_doubt, song["doubt_details"])), "yellow")
            confidence = f"{song['confidence']:.2f}"
            songs.add_row(str(number), *times, name, song["named_by"], confidence, doubts)
        out.print(songs, "")
    subtitled = [(n, song) for n, song in enumerate(stream["songs"], 1) if song["subtitles"]]
    if subtitled:
        lyrics = table("#", "Lyrics, for `backline correct`", "Subtitles")
        for number, song in subtitled:
            formats = [*map(str.upper, song["subtitles"]), *["burnt in"] * song["burnt"]]
            lyrics.add_row(str(number), song["song_id"], ", ".join(formats))
        out.print(lyrics, "")
    for music in stream["left_out"]:
        place = f"{clock_time(music['start_ms'])} - {clock_time(music['end_ms'])}"
        out.print(Text(f"{place}  {music['message']}", "dim"))
    if stream["left_out"]:
        out.print("To put one back, remove the # before its times in songs.txt and resume.\n")
    for post in stream["posts"]:
        _show_post(post)
    steps = table("Step", "State", "Retries", "")
    for step in stream["steps"]:
        is_waiting = step["state"] == "pending" and step["reason"]
        state = Text("waiting" if is_waiting else step["state"], _COLOURS.get(step["state"], "dim"))
        note = step["message"] if is_waiting or step["state"] == "succeeded" else step["reason"]
        steps.add_row(step["name"], state, str(step["retries"] or ""), Text(note or ""))
    out.print(steps, "")


def _doubt(doubt: Mapping[str, Any]) -> str:
    place = "" if doubt["at_ms"] is None else f"{clock_time(doubt['at_ms'])} "
    return f"{place}{doubt['message']}"


def _show_post(post: Mapping[str, Any]) -> None:
    rows = table("On Bilibili" if post["url"] else "To be posted", post["title"])
    facts = {
        "Link": post["url"],
        "Visible to": post["visible_to"],
        "Description": post["description"],
        "Tags": ", ".join(post["tags"]),
        "Parts": "\n".join(post["parts"]),
        "Pinned comment": "\n".join(post["comments"]),
    }
    for label, text in facts.items():
        if text:
            rows.add_row(label, Text(text))
    console().print(rows, "")


HEADING = "Streams"
COMMANDS = [stream]
VIEWS = {"stream": View(show_stream)}
