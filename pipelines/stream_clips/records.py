"""What a recording's row holds, as typed values, and where its files are."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Self, get_args

import sqlalchemy as sa

from pipelines.stream_clips.doubts import Doubt, codes_of
from pipelines.stream_clips.recorders import Origin
from pipelines.stream_clips.request import CLIP_OPTIONS, AudioFormat, HoldPolicy
from pipelines.stream_clips.songs import LeftOut, StreamSong, Stretch
from pipelines.stream_clips.tables import publications, stream_tasks
from resources.digest import digest
from resources.errors import WorkError
from resources.frozen import Frozen
from resources.media.identity import content_id
from resources.publishers.publisher import PublisherName


class SourceFile(Frozen):
    path: Path
    content_id: str


class StreamSpec(Frozen):
    """What was asked for. Several sources are the fragments of one stream, in order.

    Older releases know `review` and `publisher` in place of `hold` and `destinations`.
    """

    sources: tuple[SourceFile, ...]
    origin: Origin
    songbook: Path | None = None
    model: str | None = None
    review: bool = False
    publisher: PublisherName = "folder"
    hold: HoldPolicy | None = None
    destinations: tuple[PublisherName, ...] = ()
    full_video: str | None = None
    library: Path
    sound_track: int | None = None
    language: str | None = None
    loudness: float | None = None
    fade: float | None = None
    padding: float | None = None
    audio_format: AudioFormat | None = None
    # The language of the subtitles' translation, or None for no subtitles.
    to: str | None = None
    burn: bool = False
    # It changes with the songbook's files, so that a new submission picks up new lyrics.
    songbook_version: str | None = None

    @property
    def hold_policy(self) -> HoldPolicy:
        return self.hold or ("always" if self.review else "never")

    def routed(self, destinations: Collection[PublisherName], hold: HoldPolicy) -> Self:
        """Return it with these. The library comes first, so that it never waits for a site."""
        ordered = tuple(name for name in get_args(PublisherName) if name in destinations)
        older = {"publisher": ordered[-1], "review": hold != "never"}
        return self.model_copy(update={"destinations": ordered, "hold": hold, **older})


class Approval(Frozen):
    """What a person approved for one destination: a list's version, and the doubts they saw."""

    version: str
    doubts: tuple[Doubt, ...] = ()


class FoundSong(StreamSong):
    """A detected song. `asked` is true once the model has been asked for its name."""

    asked: bool = False
    clip: Path | None = None
    clip_ms: int | None = None
    audio: Path | None = None
    song_id: str | None = None
    # By format. `subtitles_note` says why there are none, if they were asked for.
    subtitles: dict[str, Path] = {}  # noqa: RUF012 (pydantic copies it)
    subtitles_note: str | None = None
    # The name under which the clip is kept with its subtitles burnt in.
    burnt_file: str | None = None

    @property
    def has_picture(self) -> bool:
        return self.clip is not None and self.clip.suffix != ".m4a"

    @property
    def is_open_to_naming(self) -> bool:
        """True without a title, or with one that was only heard and that nobody has checked."""
        return not self.title or (self.named_by == "streamer" and not self.asked)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"asked", "clip_ms", "burnt_file"}) | {
            "burnt": self.burnt_file is not None,
            "doubts": codes_of(self.all_doubts),
            "doubt_details": [
                {**doubt.model_dump(mode="json"), "message": doubt.words}
                for doubt in self.all_doubts
            ],
        }


class Stream(Frozen):
    id: str
    title: str
    request: StreamSpec
    files: dict[str, str] | None
    until: str | None
    duration_ms: int | None
    songs: tuple[FoundSong, ...] | None
    timeline: tuple[Stretch, ...] | None
    left_out: tuple[LeftOut, ...] | None
    approved: bool
    approvals: dict[str, Approval] | None
    answers: int
    clips: tuple[Path, ...] | None
    aid: int | None
    bvid: str | None
    # What each publisher has done.
    journals: dict[str, dict[str, Any]]

    @classmethod
    def load(cls, tx: sa.Connection, stream_id: str) -> Self:
        row = tx.execute(stream_tasks.select().filter_by(id=stream_id)).one()
        journals = tx.execute(publications.select().filter_by(task_id=stream_id))
        by_publisher = {each.publisher: each.journal for each in journals}
        return cls.model_validate({**row._asdict(), "journals": by_publisher})

    @property
    def destinations(self) -> tuple[PublisherName, ...]:
        if self.request.destinations:
            return self.request.destinations
        # Older releases stored only the last one.
        was_filed = "folder" in self.journals and self.request.publisher != "folder"
        return ("folder", self.request.publisher) if was_filed else (self.request.publisher,)

    @property
    def list_version(self) -> str:
        return digest([what_is_published(song) for song in self.songs or ()])


def what_is_published(song: StreamSong) -> tuple[object, ...]:
    return song.start_ms, song.end_ms, song.title, song.artist


def existing_cut(song: FoundSong, request: StreamSpec, cuts: Path) -> list[Path]:
    return list(cuts.glob(f"{cut_name(song, request)}.m[p4][4a]"))[:1]


def cut_name(song: FoundSong, request: StreamSpec) -> str:
    """Name a cut by its times, and by those options that are set and change it."""
    options = request.model_dump(include=CLIP_OPTIONS - {"audio_format"})
    given = sorted((name, value) for name, value in options.items() if value)
    return f"{song.start_ms}-{song.end_ms}" + (f"-{digest(given)}" if given else "")


def unchanged_sources(stream: Stream) -> list[Path]:
    for source in stream.request.sources:
        if not source.path.is_file():
            action = "If it was moved, run `backline stream` on it again."
            raise WorkError("recording_missing", f"{source.path} is gone.", next_action=action)
        if content_id(source.path) != source.content_id:
            action = "Run `backline stream` on it as a new recording."
            raise WorkError("recording_changed", f"{source.path} has changed.", next_action=action)
    return [source.path for source in stream.request.sources]
