"""What a person can ask for when submitting a song."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated

from pipelines.core.request import (
    InputPath,
    OptionalInputPath,
    OptionalOutputPath,
    Request,
    checked,
    field,
)
from pipelines.song_analysis.result import Level
from resources.errors import Refused
from resources.system.files import absolute
from resources.text import printable
from resources.translation import _

if TYPE_CHECKING:
    from pipelines.song_analysis.glossary import Glossary

_LONGEST_TITLE, _LONGEST_INSTRUCTIONS = 200, 2000


def _language(typed: str) -> str:
    from resources.languages import language_tag

    return language_tag(typed)


def _one_line(longest: int, typed: str) -> str | None:
    if len(typed) > longest:
        raise Refused(_("It is over the limit of {n:,} characters.", n=longest))
    return printable(" ".join(typed.split())) or None


class SongRequest(Request):
    path: InputPath = field(
        "A lyric file or an audio file. A relative path starts where `up` was started.",
        label="A lyric file's path",
        hint="",
    )
    to: Annotated[str | None, checked(_language)] = field(
        "Translate into this language. Default: your locale's.",
        None,
        label="Translate into",
        hint="",
        metavar="LANG",
        common=True,
    )
    title: Annotated[str | None, checked(partial(_one_line, _LONGEST_TITLE))] = field(
        "The song's title. By default, the file's own, its name or the first line.",
        None,
        metavar="TEXT",
    )
    source_language: Annotated[str | None, checked(lambda tag: _language(tag).split("-")[0])] = (
        field(
            "The language that is sung.",
            None,
            label="Sung in",
            hint="By default it is told from the lyrics.",
            alias="from",
            metavar="LANG",
        )
    )
    model: str | None = field(
        "The provider's model, or `local`.",
        None,
        hint="Another of your provider's models, for this song only.",
        metavar="NAME",
    )
    level: Level | None = field(
        "Your level, which decides what the notes explain.", None, label="Your level"
    )
    instructions: Annotated[str | None, checked(partial(_one_line, _LONGEST_INSTRUCTIONS))] = field(
        "What the model should know or do, for the whole song.", None, metavar="TEXT"
    )
    glossary: OptionalInputPath = field(
        "A file of terms to translate one way.",
        None,
        label="A glossary's path",
        hint="",
        metavar="FILE",
    )
    encoding: str | None = field(
        "The file's encoding, if the guess is wrong.",
        None,
        hint="Only for a lyric file whose text comes out garbled: gbk, big5, shift_jis or another.",
        metavar="NAME",
    )
    out: Annotated[OptionalOutputPath, checked(absolute)] = field(
        "Write the files to this folder.", None, label="Output folder", metavar="DIR"
    )
    audio: Annotated[OptionalInputPath, checked(absolute)] = field(
        "A recording of the song, for the player and the cards.",
        None,
        label="The audio's path",
        hint="",
        metavar="FILE",
    )
    align: bool = field(
        "Time the lines from the audio.",
        False,
        label="Time the lines",
        hint="Finds when each line is sung in the recording, for subtitles and playing along.",
        common=True,
    )

    @cached_property
    def terms(self) -> "Glossary":
        """The glossary's terms, read and indexed once for all the files of a command."""
        from pipelines.song_analysis.glossary import Glossary, read_glossary

        return Glossary(read_glossary(self.glossary) if self.glossary else {})
