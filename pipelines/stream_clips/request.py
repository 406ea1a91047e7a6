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
from resources.translation import _

HoldPolicy = Literal["never", "doubtful", "always"]
AudioFormat = Literal["m4a", "mp3", "flac"]
# The options that change what `split` writes, and all that concern the recording's sound.
CLIP_OPTIONS = {"sound_track", "loudness", "fade", "padding", "audio_format"}
SOUND_OPTIONS = {*CLIP_OPTIONS, "language"}


def _track_number(number: int) -> int:
    if number < 1:
        raise Refused(_("Sound tracks are numbered from 1."))
    return number


def _language(typed: str) -> str:
    from resources.languages import language_tag  # It loads Babel, unlike `--help`.

    return language_tag(typed)


def _lufs(target: float) -> float:
    if target and not -40 <= target <= -5:
        raise Refused(_("It must be from -40 to -5 LUFS, such as -16, or 0 to leave it unchanged."))
    return target


def _edge_seconds(seconds: float) -> float:
    if not 0 <= seconds <= 30:
        raise Refused(_("It must be from 0 to 30 seconds."))
    return seconds


def _step_name(typed: str) -> str:
    from pipelines.stream_clips.states import StepName  # It loads SQLAlchemy, unlike `--help`.

    if typed not in tuple(StepName):
        raise Refused(_("It must be one of the steps: {steps}.", steps=", ".join(StepName)))
    return typed


def _video_id(typed: str) -> str:
    if not (found := re.search(r"BV[0-9A-Za-z]{10}", typed)):
        raise Refused(_("The full video must be a BV id, such as BV1xx411c7mD, or its address."))
    return found[0]


class StreamRequest(Request):
    path: InputPaths = field(
        "A recording, or a list of several. A relative path starts where `up` was started.",
        label="Recording",
        hint="FLV, MP4, MKV, TS or sound alone, on the computer that runs Backline. "
        "If it is in several files, give one on each line.",
        multiline=True,
    )
    join: bool = field(
        "The files are the fragments of one stream.",
        False,
        label="These files are parts of one stream",
        hint="",
        common=True,
    )
    songbook: Annotated[OptionalInputPath, checked(absolute)] = field(
        "Lyric files or a list of titles to name songs from.",
        None,
        label="Songbook (optional)",
        hint="A folder of lyric files, or a list of titles. The songs are named from it.",
        common=True,
    )
    subtitles: bool = field(
        "Write ASS, SRT and LRC beside each clip whose lyrics are in the songbook.",
        False,
        label="Make subtitles",
        hint="For each song whose lyrics are in the songbook.",
        common=True,
    )
    publish: Annotated[tuple[PublisherName, ...], ONE_OR_MORE] = field(
        "Where the songs go; repeat it for both. Default: folder.",
        (),
        label="Publish to",
        hint="With neither, a new stream's clips are saved on this computer.",
        common=True,
    )
    review: bool = field(
        "Wait for a review of the songs before cutting them.",
        False,
        label="Let me check the songs first",
        hint="Nothing is cut or posted until you approve.",
        common=True,
    )
    hold: HoldPolicy | None = field(
        "Which songs wait for your approval. `always` is the same as `review`. Default: never.",
        None,
        label="Which songs wait for approval",
        hint="A choice here counts instead of “Let me check the songs first”.",
    )
    streamer: Annotated[str | None, checked(printable)] = field(
        "Whose stream it is. Default: read from the file's name.",
        None,
        label="Streamer",
        hint="Only if the file's name does not say.",
        metavar="NAME",
    )
    out: Annotated[OptionalOutputPath, checked(absolute)] = field(
        "The library's folder.",
        None,
        label="Folder for the clips",
        hint="By default, Backline's own library folder.",
        metavar="DIR",
    )
    to: Annotated[str | None, checked(_language)] = field(
        "Translate the subtitles into this language. Default: your locale's.",
        None,
        label="Translate the subtitles into",
        hint="A language, such as zh or en. By default, this computer's.",
        metavar="LANG",
    )
    burn: bool = field(
        "Also draw the subtitles into the picture.",
        False,
        label="Burn the subtitles into the picture",
        hint="",
    )
    no_burn: bool = field(
        "Undo an earlier `burn`, or a profile's.",
        False,
        label="Do not burn the subtitles in",
        hint="Undoes an earlier choice, or that of the streamer's profile.",
    )
    loudness: Annotated[float | None, checked(_lufs)] = field(
        "Bring each clip to this loudness (EBU R128), such as -16.",
        None,
        label="Loudness of each clip",
        hint="In LUFS, such as -16. 0 leaves it as it was recorded.",
        metavar="LUFS",
    )
    fade: Annotated[float | None, checked(_edge_seconds)] = field(
        "Fade each clip's sound in and out for this long.",
        None,
        label="Fade in and out, in seconds",
        hint="",
        metavar="SECONDS",
    )
    padding: Annotated[float | None, checked(_edge_seconds)] = field(
        "Keep this much before and after each song.",
        None,
        label="Seconds to keep before and after each song",
        hint="",
        metavar="SECONDS",
    )
    audio_format: AudioFormat | None = field(
        "Also write each song as a tagged audio file of this format.",
        None,
        label="Also save each song as audio",
        hint="By default, no audio files are made.",
    )
    sound_track: Annotated[int | None, pydantic.Field(le=1000), checked(_track_number)] = field(
        "The sound track to use, from 1. Default: the file's default track.",
        None,
        label="Sound track",
        hint="Its number, from 1, if the recording has several.",
        metavar="N",
    )
    language: Annotated[str | None, checked(_language)] = field(
        "The spoken language, such as zh or ja. Default: detected.",
        None,
        label="Language spoken in the stream",
        hint="Such as zh or ja. By default it is detected.",
        metavar="CODE",
    )
    model: str | None = field(
        "The model that names the remaining songs, and translates.",
        None,
        label="Model",
        hint="It names the songs that are still unnamed, and translates subtitles.",
        metavar="NAME",
    )
    full_video: Annotated[str | None, checked(_video_id)] = field(
        "The full-length stream on Bilibili.",
        None,
        label="The full stream on Bilibili",
        hint="Its address or BV id. It is added to your collection of full streams.",
        metavar="BV",
    )
    until: Annotated[str | None, checked(_step_name)] = field(
        "Stop after this step: ingest, transcribe, song_detect, split, subtitles or publish.",
        None,
        label="Stop after this step",
        hint="By default, every step is done.",
        metavar="STEP",
    )
    dry_run: bool = field(
        "Cut the songs and post nothing. The command shows what it would post.",
        False,
        label="Only cut the songs, and publish nothing",
        hint="",
    )

    @pydantic.model_validator(mode="after")
    def _one_burn(self) -> Self:
        if self.burn and self.no_burn:
            raise PydanticCustomError(
                "refused", _("Burn the subtitles in or do not, but not both.")
            )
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
