"""`backline song --detach` as a Dagster job."""

import dagster as dg
from pydantic import Field

from pipelines.core.dagster.jobs import checking, command_job, optional_path, typed_path
from pipelines.core.kind import Item
from pipelines.song_analysis import commands
from resources.home import Home
from resources.languages import language_tag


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
    for field, language in (("to", request.to), ("from", request.source_language)):
        if language:
            with checking(field):
                language_tag(language)
    options = commands.Options.of(
        home.settings,
        to=request.to,
        model=request.model,
        source_language=request.source_language,
        encoding=request.encoding,
        glossary=optional_path(home, "glossary", request.glossary),
        out=optional_path(home, "out", request.out, must_exist=False),
        audio=optional_path(home, "audio", request.audio),
    )
    return commands.submit_file(home, typed_path(home, "path", request.path), options)


submit_song = command_job("submit_song", "Queues a lyric file for analysis.", SongRequest, _submit)
