"""A recording as a person reads it in a terminal."""

from collections.abc import Mapping
from typing import Any

from rich.text import Text

from pipelines.core.cli.terminal import console, table
from resources.clock import clock_time

_COLOURS = {
    "succeeded": "green",
    "running": "cyan",
    "failed_manual": "red",
    "failed_retryable": "yellow",
}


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
