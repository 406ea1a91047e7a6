"""`backline stream --detach` as a Dagster job."""

import dagster as dg
from pydantic import Field

from pipelines.core.dagster.jobs import command_job, optional_path, typed_path
from pipelines.core.kind import Item
from pipelines.stream_clips import commands
from pipelines.stream_clips.states import StepName
from resources.home import Home


class StreamRequest(dg.Config):
    path: str = Field(description="A recording. A relative path starts where `up` was started.")
    songbook: str | None = Field(None, description="A folder of lyric files to name songs from.")
    publish: str | None = Field(None, description="folder, the default, or bilibili.")
    full_video: str | None = Field(None, description="The BV id of the full-length stream.")
    until: str | None = Field(None, description=f"Stop after one of: {', '.join(StepName)}.")
    review: bool = Field(False, description="Wait for a person to check the songs.")
    model: str | None = Field(None, description="The model that names what is left.")
    out: str | None = Field(None, description="The library's folder.")


def _submit(home: Home, request: StreamRequest) -> Item:
    options = commands.Options.of(
        home.settings,
        songbook=optional_path(home, "songbook", request.songbook),
        model=request.model,
        review=request.review,
        out=optional_path(home, "out", request.out, must_exist=False),
        until=request.until,
        publish=request.publish,
        full_video=request.full_video,
    )
    return commands.submit(home, [typed_path(home, "path", request.path)], options)


submit_stream = command_job("submit_stream", "Queues a recording.", StreamRequest, _submit)
