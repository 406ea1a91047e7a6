"""What a publisher is given, and what it must be able to do."""

from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol

from pydantic import Field

from resources.frozen import Frozen
from resources.watching import Watch

# Collection A holds full-length streams, and collection B their songs-only videos.
Collection = Literal["a", "b"]


class Track(Frozen):
    """`name` is safe as a file name. `at_ms` is where it starts in the songs-only video."""

    name: str
    title: str
    artist: str | None
    clip: Path
    at_ms: int


class Release(Frozen):
    id: str
    title: str
    streamer: str | None
    streamed_at: datetime | None
    sources: tuple[Path, ...]
    songs_only: Path
    tracks: tuple[Track, ...]
    set_list: str


class Receipt(Frozen):
    """What has been published. `files` are shown to the user; `owned` are all that were made."""

    files: dict[str, str] = Field(default_factory=dict)
    owned: tuple[str, ...] = ()
    bvid: str | None = None


class Publisher(Protocol):
    """Every method may be called again after a crash, and must then do nothing twice.

    Each returns the receipt with its own part added, or raises `WorkError`.
    """

    def publish(self, release: Release, earlier: Receipt, watch: Watch) -> Receipt: ...

    def comment(self, release: Release, receipt: Receipt) -> Receipt: ...

    def collect(self, collection: Collection, release: Release, receipt: Receipt) -> Receipt: ...
