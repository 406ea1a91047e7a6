"""Correcting and approving a stream's songs, for the console and jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest
from pipelines.stream_clips import approval, lifecycle, set_list
from pipelines.stream_clips.lifecycle import SET_LIST, plain
from pipelines.stream_clips.records import Stream, what_is_published
from pipelines.stream_clips.set_list import read_set_list
from pipelines.stream_clips.songs import LeftOut, StreamSong, as_given
from resources.clock import clock_time
from resources.digest import digest
from resources.errors import Refused
from resources.frozen import Frozen
from resources.home import Home
from resources.lyric_files.characters import one_line, trimmed
from resources.publishers.publisher import PublisherName
from resources.system.files import write_or_explain
from resources.translation import _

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
    destinations: Sequence[PublisherName]
    problem: str | None = None

    @property
    def version(self) -> str:
        """A digest of all that a person is shown, so that they approve nothing unseen."""
        songs = [(*what_is_published(song), *map(str, song.doubts)) for song in self.songs]
        return digest(songs, self.destinations, self.problem is None)


def approve(home: Home, item: Item, cuts: Sequence[Cut], version: str) -> None:
    """Correct `songs.txt` and resume, in one move. `version` is that of the list they edited."""
    with home.store.write() as tx:
        items.end_dead_lease(tx, item)
        stream_row, stream = items.lock(tx, item), Stream.load(tx, item.id)
        if (listed := current_set_list(stream)) is None:
            raise Refused(_("The songs of {id} have not been found yet.", id=item.id))
        if stream_row.claim_token is not None:
            raise Refused(
                _("{id} is running. Wait for it or cancel it, then approve again.", id=item.id)
            )
        if version != listed.version:
            raise Refused(
                _(
                    "The songs or their destinations were changed elsewhere meanwhile, "
                    "so nothing was approved. Your edits are kept: check the list, "
                    "and approve again."
                )
            )
        songs = corrected(cuts, listed.songs, stream.duration_ms or 0)
        # Stored first, since the file has whole seconds and takes the rest from what is stored.
        lifecycle.take_new_cuts(tx, stream_row, stream, songs)
        _replace_set_list(listed, songs, stream.left_out or ())
        items.retry_in(tx, item, RetryRequest())
        # Approving songs is no answer to what a failed step has asked.
        lifecycle.save(tx, item.id, answers=stream.answers)
        approval.approve(tx, item.id, stream.destinations, stream.songs or ())


def approve_file(home: Home, item: Item, path: Path | None) -> None:
    """Approve the songs of a set list, or else those of the stream's own."""
    with home.store.read() as tx:
        stream = Stream.load(tx, item.id)
    if (listed := current_set_list(stream)) is None:
        raise Refused(_("The songs of {id} have not been found yet.", id=item.id))
    if listed.problem and not path:
        raise Refused(listed.problem)
    songs = read_set_list(path, stream.duration_ms or 0, listed.songs) if path else listed.songs
    cuts = [Cut.model_validate(song, from_attributes=True) for song in songs]
    approve(home, item, cuts, listed.version)


def _replace_set_list(
    listed: CurrentSetList, songs: Sequence[StreamSong], left_out: Sequence[LeftOut]
) -> None:
    """Write `songs.txt`. If a person has edited the old file, keep a copy beside it."""
    path = listed.path
    if songs == listed.songs and not listed.problem:
        return
    unedited = set_list.to_text(listed.songs, left_out).encode()
    if path.is_file() and (old := path.read_bytes()) != unedited:
        write_or_explain(path.with_stem(f"songs-before-{digest(old.hex(), length=6)}"), old)
    write_or_explain(path, set_list.to_text(songs, left_out).encode())


def current_set_list(stream: Stream) -> CurrentSetList | None:
    """Return the current set list, or None until the songs are found."""
    if (name := (stream.files or {}).get(SET_LIST)) is None:
        return None
    path, known = Path(name), plain(stream.songs or ())
    stored = CurrentSetList(path, known, stream.destinations)
    if not path.exists():
        return stored
    try:
        return replace(stored, songs=read_set_list(path, stream.duration_ms or 0, known))
    except Refused as problem:
        return replace(stored, problem=str(problem))


def is_unapproved(stream: Stream, now: CurrentSetList) -> bool:
    """Whether approving the list as it stands would change anything."""
    listed, stored = (
        list(map(what_is_published, each)) for each in (now.songs, stream.songs or ())
    )
    return bool(approval.awaiting(stream)) or now.problem is not None or listed != stored


def corrected(
    cuts: Sequence[Cut], known: Sequence[StreamSong], duration_ms: int
) -> list[StreamSong]:
    """Validate the cuts and return them as songs in order of time, or raise `Refused`."""
    if len(cuts) > _MAX_SONGS:
        raise Refused(_("A recording can have {n:,} songs at most.", n=_MAX_SONGS))
    songs: dict[tuple[int, int], StreamSong] = {}
    for number, cut in enumerate(cuts, 1):
        # `songs.txt` shows whole seconds, so it could not tell two such songs apart.
        seconds = cut.start_ms // 1000, cut.end_ms // 1000
        _check(cut, number, duration_ms)
        if seconds in songs:
            raise Refused(_("Song {n} has the same times as another. Drop one of them.", n=number))
        songs[seconds] = _song(cut, known)
    return sorted(songs.values(), key=lambda song: (song.start_ms, song.end_ms))


def _check(cut: Cut, number: int, duration_ms: int) -> None:
    if cut.start_ms < 0 or cut.end_ms > duration_ms:
        problem = _("Song {n} lies outside the recording, which ends at {end}. Move it in.")
    elif cut.end_ms - cut.start_ms < SHORTEST_MS:
        problem = _(
            "Song {n} must end at least a second after it starts. Move an edge, or drop it."
        )
    elif max(len(cut.title or ""), len(cut.artist or "")) > LONGEST_NAME:
        problem = _("Song {n} has a title or an artist of over {most} characters. Shorten it.")
    else:
        return
    raise Refused(problem.format(n=number, end=clock_time(duration_ms), most=LONGEST_NAME))


def _song(cut: Cut, known: Sequence[StreamSong]) -> StreamSong:
    title, artist = (trimmed(one_line(name or "")) or None for name in (cut.title, cut.artist))
    return as_given(cut.start_ms, cut.end_ms, title, artist, known)
