"""The `Publisher` interface and its input and result types."""

import re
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

# Kana come first, because Japanese is also written with Chinese characters.
_UNTITLED_BY_SCRIPT = {"ja": "[ぁ-ゖァ-ヺ]", "ko": "[가-힣]", "zh": "[一-鿿]", "en": "[A-Za-z]"}
_UNTITLED = {"ja": "曲名不明", "ko": "제목 미상", "zh": "未知歌曲", "en": "Untitled"}


def untitled_label(*texts: str) -> str:
    """Return the words for a song with no title, in the language of the first text with letters."""
    scripts = _UNTITLED_BY_SCRIPT.items()
    found = (name for text in texts for name, letters in scripts if re.search(letters, text))
    return _UNTITLED[next(found, "en")]


class PublishedSong(Frozen):
    """One song. `name` is a safe file name; `at_ms` is its start in the songs-only video.

    Unless it `is_named`, its title is a label. One that `is_held` waits for a person's approval.
    """

    number: int
    name: str
    title: str
    is_named: bool = True
    is_held: bool = False
    artist: str | None
    clip: Path
    audio: Path | None = None
    subtitles: tuple[Path, ...] = ()
    at_ms: int
    in_stream_ms: int
    end_in_stream_ms: int

    @property
    def credited(self) -> str:
        return " / ".join(filter(None, (self.title, self.artist)))


class Publication(Frozen):
    """A stream's songs, ready to publish.

    `full_video` is the full-length stream's id on the site, if a person has given it. `answers`
    counts a person's retries after a step asked them to act. `version` changes with the clips.
    `others_posted_at` is when another stream last posted a video.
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
    version: str | None = None
    others_posted_at: datetime | None = None

    @property
    def day(self) -> str | None:
        return self.streamed_at.date().isoformat() if self.streamed_at else None


class Receipt(Frozen):
    """A publishing step's result: paths or URLs by name, and a note for the user.

    `copies` maps each file that was just copied with tags to its copy.
    """

    files: dict[str, str] = Field(default_factory=dict)
    copies: dict[Path, Path] = Field(default_factory=dict)
    aid: int | None = None
    bvid: str | None = None
    note: str | None = None


class Post(Frozen):
    """A video on a site, as a person is shown it. It has a `url` once it is posted."""

    title: str
    description: str | None = None
    tags: tuple[str, ...] = ()
    visible_to: str | None = None
    parts: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()
    url: str | None = None


class PublishJournal(Protocol):
    """Durable state of one publisher for one publication, shared by its steps."""

    def read(self) -> dict[str, Any]: ...

    def write(self, entries: Mapping[str, Any]) -> None:
        """Replace the state durably. Raises if this worker has lost its lease."""


class Publisher(Protocol):
    """A publishing target. Every method must be idempotent, as it may rerun after a crash.

    Failures are `WorkError`. Being called again does not mean that a person saw the failure; only a
    higher `Publication.answers` does.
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
