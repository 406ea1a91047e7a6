"""`backline song --detach` as a Dagster job."""

import dagster as dg
from pydantic import Field

from pipelines.items.jobs import command_job, typed_path
from pipelines.items.pipeline import Item
from pipelines.song_analysis import commands
from resources.home import Home


class SongRequest(dg.Config):
    path: str = Field(description="A lyric file. A relative path starts where `up` was started.")
    to: str | None = Field(None, description="The language to translate into.")
    model: str | None = Field(None, description="The provider's model, or `local`.")
    source_language: str | None = Field(
        None, alias="from", description="The language that is sung."
    )
    encoding: str | None = Field(None, description="The file's encoding, if the guess is wrong.")
    glossary: str | None = Field(None, description="A file of terms to translate one way.")
    out: str | None = Field(None, description="A folder for the files.")
    audio: str | None = Field(None, description="A recording for the study sheet.")


def _submit(home: Home, request: SongRequest) -> Item:
    options = commands.Options.of(
        home.settings,
        to=request.to,
        model=request.model,
        source_language=request.source_language,
        encoding=request.encoding,
        glossary=typed_path(home, request.glossary) if request.glossary else None,
        out=typed_path(home, request.out) if request.out else None,
        audio=typed_path(home, request.audio) if request.audio else None,
    )
    return commands.submit_file(home, typed_path(home, request.path), options)


submit_song = command_job("submit_song", "Queues a lyric file for analysis.", SongRequest, _submit)
