"""What a person can ask for when submitting a recording."""

import re
from typing import Annotated

from pipelines.core.request import (
    InputPaths,
    OptionalInputPath,
    OptionalOutputPath,
    Request,
    checked,
    field,
)
from resources.errors import Refused
from resources.publishers.publisher import PublisherName
from resources.system.files import absolute


def _step_name(typed: str) -> str:
    from pipelines.stream_clips.states import StepName  # It loads SQLAlchemy, unlike `--help`.

    if typed not in tuple(StepName):
        raise Refused(f"It must be one of the steps: {', '.join(StepName)}.")
    return typed


def _video_id(typed: str) -> str:
    if not (found := re.search(r"BV[0-9A-Za-z]{10}", typed)):
        raise Refused("The full video must be a BV id, such as BV1xx411c7mD, or its address.")
    return found[0]


class StreamRequest(Request):
    path: InputPaths = field(
        "A recording, or with `join` a list of its fragments. "
        "A relative path starts where `up` was started.",
        label="The recording's path, on the computer that runs Backline",
        placeholder="~/Videos/stream.flv\nTo join fragments, give one on each line.",
        multiline=True,
    )
    songbook: Annotated[OptionalInputPath, checked(absolute)] = field(
        "Lyric files to name songs from.",
        None,
        label="A folder of lyric files to name songs from (optional)",
        common=True,
    )
    publish: PublisherName | None = field(
        "Where the songs go. Default: folder.", None, label="Publish to", common=True
    )
    dry_run: bool = field(
        "Cut the songs and post nothing. The command shows what it would post.", False
    )
    full_video: Annotated[str | None, checked(_video_id)] = field(
        "The full-length stream on Bilibili.", None, metavar="BV"
    )
    out: Annotated[OptionalOutputPath, checked(absolute)] = field(
        "The library's folder.", None, label="Output folder", metavar="DIR"
    )
    until: Annotated[str | None, checked(_step_name)] = field(
        "Stop after this step: ingest, transcribe, song_detect, split, publish or comment.",
        None,
        metavar="STEP",
    )
    review: bool = field("Wait for a review of the songs before cutting them.", False, common=True)
    join: bool = field("The files are the fragments of one stream.", False)
    model: str | None = field("The model that names the remaining songs.", None, metavar="NAME")
