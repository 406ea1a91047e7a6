"""Reading a recording's JSON, and changing its cuts as a person does."""

from pathlib import Path


def states(stream):
    return {step["name"]: step["state"] for step in stream["steps"]}


def starts(stream, name):
    mine = (move for move in stream["history"] if move["subject"].endswith(f"/{name}"))
    return sum(move["to"] == "running" for move in mine)


def recut(backline, stream, text, *flags):
    Path(stream["files"]["songs_txt"]).write_text(text)
    return backline.json("resume", stream["id"], *flags)
