"""The songs as a person is shown them, and the checks on the list that they send back."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipelines.stream_clips.lifecycle import SET_LIST, plain, what_is_published
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.set_list import read_set_list
from pipelines.stream_clips.songs import Song
from resources.clock import clock_time
from resources.digest import digest
from resources.errors import Refused
from resources.frozen import Frozen
from resources.lyric_files.characters import one_line, trimmed

SHORTEST_MS = 1000
LONGEST_NAME = 200
_MOST_SONGS = 1000


class Cut(Frozen):
    """What a person decides about a song."""

    start_ms: int
    end_ms: int
    title: str | None = None
    artist: str | None = None


@dataclass(frozen=True)
class Listed:
    """What `resume` would cut now. If `songs.txt` has a `problem`, these are the stored songs."""

    path: Path
    songs: Sequence[Song]
    problem: str | None = None

    @property
    def version(self) -> str:
        return digest([what_is_published(song) for song in self.songs])


def listed(stream: Stream) -> Listed | None:
    """None until the songs are found."""
    if (name := (stream.files or {}).get(SET_LIST)) is None:
        return None
    path, known = Path(name), plain(stream.songs or ())
    if not path.exists():
        return Listed(path, known)
    try:
        return Listed(path, read_set_list(path, stream.duration_ms or 0, known))
    except Refused as problem:
        return Listed(path, known, str(problem))


def is_unapproved(stream: Stream, now: Listed) -> bool:
    """Whether approving the list as it stands would change anything."""
    stored = Listed(now.path, stream.songs or ())
    is_awaited = stream.request.review and not stream.approved
    return is_awaited or now.problem is not None or now.version != stored.version


def corrected(cuts: Sequence[Cut], known: Sequence[Song], duration_ms: int) -> list[Song]:
    """The cuts as songs in order of time, or `Refused`."""
    if len(cuts) > _MOST_SONGS:
        raise Refused(f"A recording can have {_MOST_SONGS:,} songs at most.")
    songs: dict[tuple[int, int], Song] = {}
    for number, cut in enumerate(cuts, 1):
        # As `songs.txt` shows them: it could not tell two such songs apart.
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


def _song(cut: Cut, known: Sequence[Song]) -> Song:
    """Whatever the person left alone keeps its confidence, and who named it."""
    title, artist = (trimmed(one_line(name or "")) or None for name in (cut.title, cut.artist))
    near = [song for song in known if song.start_ms < cut.end_ms and cut.start_ms < song.end_ms]
    same_times = (s for s in near if (s.start_ms, s.end_ms) == (cut.start_ms, cut.end_ms))
    same_names = (s for s in near if (s.title, s.artist) == (title, artist))
    return Song(
        start_ms=cut.start_ms,
        end_ms=cut.end_ms,
        title=title,
        artist=artist,
        confidence=next((song.confidence for song in same_times), 1.0),
        named_by=next((song.named_by for song in same_names), "person" if title else None),
    )
