"""What a person can ask for when submitting a recording."""

import re
from typing import Annotated, Literal, Self

import pydantic
from pydantic_core import PydanticCustomError

from pipelines.core.request import (
    ONE_OR_MORE,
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
from resources.text import printable

HoldPolicy = Literal["never", "doubtful", "always"]
AudioFormat = Literal["m4a", "mp3", "flac"]
# The options that change what `split` writes, and all that concern the recording's sound.
CLIP_OPTIONS = {"sound_track", "loudness", "fade", "padding", "audio_format"}
SOUND_OPTIONS = {*CLIP_OPTIONS, "language"}


def _track_number(number: int) -> int:
    if number < 1:
        raise Refused("Sound tracks are numbered from 1.")
    return number


def _language(typed: str) -> str:
    from resources.languages import language_tag  # It loads Babel, unlike `--help`.

    return language_tag(typed)


def _lufs(target: float) -> float:
    if target and not -40 <= target <= -5:
        raise Refused("It must be from -40 to -5 LUFS, such as -16, or 0 to leave it unchanged.")
    return target


def _edge_seconds(seconds: float) -> float:
    if not 0 <= seconds <= 30:
        raise Refused("It must be from 0 to 30 seconds.")
    return seconds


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
        "A recording, or a list of several. A relative path starts where `up` was started.",
        label="The recording's path, on the computer that runs Backline",
        placeholder="~/Videos/stream.flv\nTo join fragments, give one on each line.",
        multiline=True,
    )
    songbook: Annotated[OptionalInputPath, checked(absolute)] = field(
        "Lyric files or a list of titles to name songs from.",
        None,
        label="Lyric files or a list of titles to name songs from (optional)",
        common=True,
    )
    publish: Annotated[tuple[PublisherName, ...], ONE_OR_MORE] = field(
        "Where the songs go; repeat it for both. Default: folder.",
        (),
        label="Publish to",
        common=True,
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
        "Stop after this step: ingest, transcribe, song_detect, split, subtitles or publish.",
        None,
        metavar="STEP",
    )
    review: bool = field("Wait for a review of the songs before cutting them.", False, common=True)
    hold: HoldPolicy | None = field(
        "Which songs wait for your approval. `always` is the same as `review`. Default: never.",
        None,
        label="Hold songs for approval",
    )
    streamer: Annotated[str | None, checked(printable)] = field(
        "Whose stream it is. Default: read from the file's name.", None, metavar="NAME"
    )
    join: bool = field("The files are the fragments of one stream.", False)
    model: str | None = field(
        "The model that names the remaining songs, and translates.", None, metavar="NAME"
    )
    sound_track: Annotated[int | None, checked(_track_number)] = field(
        "The sound track to use, from 1. Default: the file's default track.", None, metavar="N"
    )
    language: Annotated[str | None, checked(_language)] = field(
        "The spoken language, such as zh or ja. Default: detected.", None, metavar="CODE"
    )
    loudness: Annotated[float | None, checked(_lufs)] = field(
        "Bring each clip to this loudness (EBU R128), such as -16.", None, metavar="LUFS"
    )
    fade: Annotated[float | None, checked(_edge_seconds)] = field(
        "Fade each clip's sound in and out for this long.", None, metavar="SECONDS"
    )
    padding: Annotated[float | None, checked(_edge_seconds)] = field(
        "Keep this much before and after each song.", None, metavar="SECONDS"
    )
    audio_format: AudioFormat | None = field(
        "Also write each song as a tagged audio file of this format.", None
    )
    subtitles: bool = field(
        "Write ASS, SRT and LRC beside each clip whose lyrics are in the songbook.",
        False,
        common=True,
    )
    to: Annotated[str | None, checked(_language)] = field(
        "Translate the subtitles into this language. Default: your locale's.",
        None,
        label="Translate the subtitles into",
        metavar="LANG",
    )
    burn: bool = field("Also draw the subtitles into the picture.", False, label="Burn them in")
    no_burn: bool = field(
        "Undo an earlier `burn`, or a profile's.", False, label="Do not burn them in"
    )

    @pydantic.model_validator(mode="after")
    def _one_burn(self) -> Self:
        if self.burn and self.no_burn:
            raise PydanticCustomError("refused", "Give `burn` or `no_burn`, not both")
        return self

    @pydantic.model_validator(mode="after")
    def _one_hold(self) -> Self:
        if self.review and self.hold not in (None, "always"):
            raise PydanticCustomError("refused", "`review` holds every song. Give it or `hold`")
        return self

    @property
    def wants_subtitles(self) -> bool:
        return self.subtitles or self.burn or self.to is not None

    @property
    def asked_hold(self) -> HoldPolicy | None:
        return "always" if self.review else self.hold
