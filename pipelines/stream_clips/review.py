"""Shows a recording's songs for review, and validates the corrected list."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.stream_clips.lifecycle import SET_LIST, plain, what_is_published
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.set_list import read_set_list
from pipelines.stream_clips.songs import StreamSong
from resources.clock import clock_time
from resources.digest import digest
from resources.errors import Refused
from resources.frozen import Frozen
from resources.lyric_files.characters import one_line, trimmed

SHORTEST_MS = 1000
LONGEST_NAME = 200
_MAX_SONGS = 1000


class Cut(Frozen):
    """A song's times and names, as a person gives them."""

    start_ms: int
    end_ms: int
    title: str | None = None
    artist: str | None = None


@dataclass(frozen=True)
class CurrentSetList:
    """What `resume` would cut now. If `songs.txt` has a `problem`, these are the stored songs."""

    path: Path
    songs: Sequence[StreamSong]
    problem: str | None = None

    @property
    def version(self) -> str:
        return digest([what_is_published(song) for song in self.songs])


def listed(stream: Stream) -> CurrentSetList | None:
    """Return the current set list, or None until the songs are found."""
    if (name := (stream.files or {}).get(SET_LIST)) is None:
        return None
    path, known = Path(name), plain(stream.songs or ())
    if not path.exists():
        return CurrentSetList(path, known)
    try:
        return CurrentSetList(path, read_set_list(path, stream.duration_ms or 0, known))
    except Refused as problem:
        return CurrentSetList(path, known, str(problem))


def is_unapproved(stream: Stream, now: CurrentSetList) -> bool:
    """Whether approving the list as it stands would change anything."""
    stored = CurrentSetList(now.path, stream.songs or ())
    is_awaited = stream.request.review and not stream.approved
    return is_awaited or now.problem is not None or now.version != stored.version


def corrected(
    cuts: Sequence[Cut], known: Sequence[StreamSong], duration_ms: int
) -> list[StreamSong]:
    """Validate the cuts and return them as songs in order of time, or raise `Refused`."""
    if len(cuts) > _MAX_SONGS:
        raise Refused(f"A recording can have {_MAX_SONGS:,} songs at most.")
    songs: dict[tuple[int, int], StreamSong] = {}
    for number, cut in enumerate(cuts, 1):
        # `songs.txt` shows whole seconds, so it could not tell two such songs apart.
        seconds = cut.start_ms // 1000, cut.end_ms // 1000
        if problem := _problem(cut, duration_ms):
            raise Refused(f"Song {number} {problem}")
        if seconds in songs:
            raise Refused(f"Song {number} has the same times as another. Drop one of them.")
        songs[seconds] = _song(cut, known)
    return sorted(songs.values(), key=lambda song: (song.start_ms, song.end_ms))


def _problem(cut: Cut, duration_ms: int) -> str | None:
    if cut.start_ms < 0 or cut.end_ms > duration_ms:
        return f"lies outside the recording, which ends at {clock_time(duration_ms)}. Move it in."
    if cut.end_ms - cut.start_ms < SHORTEST_MS:
        return "must end at least a second after it starts. Move an edge, or drop it."
    if max(len(cut.title or ""), len(cut.artist or "")) > LONGEST_NAME:
        return f"has a title or an artist of over {LONGEST_NAME} characters. Shorten it."
    return None


def _song(cut: Cut, known: Sequence[StreamSong]) -> StreamSong:
    """Build a song from a cut. Unchanged times keep their confidence, and names their source."""
    title, artist = (trimmed(one_line(name or "")) or None for name in (cut.title, cut.artist))
    near = [song for song in known if song.start_ms < cut.end_ms and cut.start_ms < song.end_ms]
    same_times = (s for s in near if (s.start_ms, s.end_ms) == (cut.start_ms, cut.end_ms))
    same_names = (s for s in near if (s.title, s.artist) == (title, artist))
    return StreamSong(
        start_ms=cut.start_ms,
        end_ms=cut.end_ms,
        title=title,
        artist=artist,
        confidence=next((song.confidence for song in same_times), 1.0),
        named_by=next((song.named_by for song in same_names), "person" if title else None),
    )
