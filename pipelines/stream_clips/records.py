"""What a recording's row holds, as typed values, and where its files are."""

from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from pipelines.stream_clips.doubts import codes_of
from pipelines.stream_clips.recorders import Origin
from pipelines.stream_clips.request import AudioFormat
from pipelines.stream_clips.songs import StreamSong, Stretch
from pipelines.stream_clips.tables import stream_tasks
from resources.errors import WorkError
from resources.frozen import Frozen
from resources.media.identity import content_id
from resources.publishers.publisher import PublisherName


class SourceFile(Frozen):
    path: Path
    content_id: str


class StreamSpec(Frozen):
    """What was asked for. Several sources are the fragments of one stream, in order."""

    sources: tuple[SourceFile, ...]
    origin: Origin
    songbook: Path | None = None
    model: str | None = None
    review: bool = False
    publisher: PublisherName = "folder"
    full_video: str | None = None
    library: Path
    sound_track: int | None = None
    language: str | None = None
    loudness: float | None = None
    fade: float | None = None
    padding: float | None = None
    audio_format: AudioFormat | None = None


class FoundSong(StreamSong):
    """A detected song. `asked` is true once the model has been asked for its name."""

    asked: bool = False
    clip: Path | None = None
    clip_ms: int | None = None
    audio: Path | None = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"asked", "clip_ms"}) | {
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
    approved: bool
    answers: int
    clips: tuple[Path, ...] | None
    aid: int | None
    bvid: str | None

    @classmethod
    def load(cls, tx: sa.Connection, stream_id: str) -> Self:
        row = tx.execute(stream_tasks.select().filter_by(id=stream_id)).one()
        return cls.model_validate(row, from_attributes=True)


def unchanged_sources(stream: Stream) -> list[Path]:
    for source in stream.request.sources:
        if not source.path.is_file():
            action = "If it was moved, run `backline stream` on it again."
            raise WorkError("recording_missing", f"{source.path} is gone.", next_action=action)
        if content_id(source.path) != source.content_id:
            action = "Run `backline stream` on it as a new recording."
            raise WorkError("recording_changed", f"{source.path} has changed.", next_action=action)
    return [source.path for source in stream.request.sources]
