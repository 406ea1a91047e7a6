"""What a publisher is given, and what it must be able to do."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import Field

from resources.frozen import Frozen
from resources.progress import ProgressCallback

PublisherName = Literal["folder", "bilibili"]
# Collection A holds full-length streams, and collection B their songs-only videos.
Collection = Literal["a", "b"]


class PublishedSong(Frozen):
    """`name` is safe as a file name. `at_ms` is where it starts in the songs-only video."""

    name: str
    title: str
    artist: str | None
    clip: Path
    at_ms: int
    in_stream_ms: int

    @property
    def credited(self) -> str:
        return " / ".join(filter(None, (self.title, self.artist)))


class Publication(Frozen):
    """`full_video` is the full-length stream's id on the site, when a person has given it.

    `answers` counts the times that a person has said `retry` after being asked to step in.
    """

    id: str
    title: str
    streamer: str | None
    room: str | None = None
    streamed_at: datetime | None
    sources: tuple[Path, ...]
    songs_only: Path
    tracks: tuple[PublishedSong, ...]
    full_video: str | None = None
    answers: int = 0

    @property
    def day(self) -> str | None:
        return self.streamed_at.date().isoformat() if self.streamed_at else None


class Receipt(Frozen):
    """What a step has to show: paths or addresses by name, and a note for the person."""

    files: dict[str, str] = Field(default_factory=dict)
    aid: int | None = None
    bvid: str | None = None
    note: str | None = None


class PublishJournal(Protocol):
    """One publisher's memory of one release, shared by its steps and kept across crashes."""

    def read(self) -> dict[str, Any]: ...

    def write(self, entries: Mapping[str, Any]) -> None:
        """Replace it all. It is on disk on return; a worker that was replaced raises instead."""


class Publisher(Protocol):
    """Every method may be called again after a crash, and must then do nothing twice.

    Failures are `WorkError`. A later call is no proof that a person saw one; `Release.answers` is.
    """

    def preview(self, release: Publication) -> Mapping[str, Any]:
        """Exactly what would be published, as JSON values, without touching anything."""

    def has(self, collection: Collection, release: Publication) -> bool:
        """Whether the collection is configured. It looks at the settings alone."""

    def publish(
        self, release: Publication, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt: ...

    def comment(
        self, release: Publication, journal: PublishJournal, on_progress: ProgressCallback
    ) -> Receipt: ...

    def collect(
        self,
        collection: Collection,
        release: Publication,
        journal: PublishJournal,
        on_progress: ProgressCallback,
    ) -> Receipt: ...
