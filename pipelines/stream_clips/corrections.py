"""Learns from a person's corrections to a streamer's earlier streams.

Each stream keeps a fingerprint of all music that was found in it. A correction is the difference
between that and the stream's songs now, so undoing an edit also undoes what was learned from it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Self

import sqlalchemy as sa

from pipelines.stream_clips.detection.matching import Music, harmony_match, same_record
from pipelines.stream_clips.doubts import Doubt, DoubtCode, codes_of
from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry, make_entry, matches
from pipelines.stream_clips.naming.titles import surroundings
from pipelines.stream_clips.recorders import Origin
from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.songs import LeftOut, StreamSong, overlap_ms
from pipelines.stream_clips.tables import music_fingerprints, stream_tasks
from resources.media.pcm import Pcm
from resources.progress import ProgressCallback
from resources.speech.cues import SpeechCue
from resources.store.tables import Row

# Only so many of the latest corrections are compared, which bounds the time.
_MAX_DROPS, _MAX_NAMES = 100, 1000
# The harmony that a name needs: with words that convince, with some, and with too few to tell.
_HARMONY_WITH_WORDS, _HARMONY_WITH_SOME_WORDS, _HARMONY_ALONE = 0.35, 0.5, 0.6
_FEW_LETTERS = 90
_MAX_LENGTH_RATIO = 1.25


@dataclass(frozen=True)
class Heard:
    """A song or other music that was found in a recording, with its fingerprint and words."""

    place: StreamSong | LeftOut
    music: Music
    lines: Sequence[str]

    @classmethod
    def at(cls, place: StreamSong | LeftOut, audio: Pcm, cues: Sequence[SpeechCue]) -> Self:
        times = StreamSong(start_ms=place.start_ms, end_ms=place.end_ms, confidence=0)
        music = Music.of(audio, place.start_ms, place.end_ms)
        return cls(place, music, surroundings(times, cues).during)


@dataclass(frozen=True)
class Drop:
    """Music that a person dropped, or put back after it was left out for that reason."""

    music: Music
    is_put_back: bool


@dataclass(frozen=True)
class Name:
    """A song that a person named. The title is empty if they removed a recognised one."""

    stream_id: str
    entry: SongbookEntry
    music: Music


@dataclass(frozen=True)
class Corrections:
    """What a person has dropped and named in a streamer's streams, the latest first."""

    drops: Sequence[Drop]
    names: Sequence[Name]

    @classmethod
    def before(cls, tx: sa.Connection, stream: Stream) -> Self:
        def music(row: Row) -> Music:
            column = sa.select(music_fingerprints.c.fingerprint)
            return Music.from_bytes(
                tx.scalars(column.filter_by(task_id=row.task_id, number=row.number)).one()
            )

        found = list(_found_before(tx, stream))
        dropped = ((row, song) for row, song in found if _is_reversed(row, song))
        named = ((row, song) for row, song in found if song and _is_renamed(row, song))
        return cls(
            [Drop(music(row), song is not None) for row, song in islice(dropped, _MAX_DROPS)],
            [
                Name(row.task_id, make_entry(song.title or "", song.artist, row.lines), music(row))
                for row, song in islice(named, _MAX_NAMES)
            ],
        )

    def apply(
        self, heard: Heard, audio: Pcm, on_progress: ProgressCallback
    ) -> StreamSong | LeftOut:
        """Return the song left out if it was dropped before, or with the name it was given."""
        if isinstance(song := heard.place, LeftOut):
            return song
        if dropped := self._dropped_part(heard, audio, on_progress):
            # A screen may play more of its record this time.
            is_on_a_screen = codes_of(song.doubts) == [DoubtCode.RECORDING_EDGE]
            if is_on_a_screen or 2 * len(dropped) >= song.end_ms - song.start_ms:
                return LeftOut(start_ms=song.start_ms, end_ms=song.end_ms, reason="dropped_before")
            song = song.with_doubts(Doubt(code=DoubtCode.DROPPED_BEFORE, at_ms=dropped.start))
        name = self.name_of(heard, on_progress)
        if not name or not name.entry.title:
            return song
        names = {"title": name.entry.title, "artist": name.entry.artist}
        return song.model_copy(update={**names, "named_by": "person", "named_in": name.stream_id})

    def _dropped_part(self, heard: Heard, audio: Pcm, on_progress: ProgressCallback) -> range:
        for drop in self.drops:
            on_progress(1)
            if part := same_record(audio, heard.place.start_ms, heard.music, drop.music):
                return range(0) if drop.is_put_back else part
        return range(0)

    def name_of(self, heard: Heard, on_progress: ProgressCallback) -> Name | None:
        """Return the latest name of the same song. Words or harmony alone may mislead.

        Whisper invents the same words over different music, and songs share their chords.
        """
        if not self.names:
            return None
        by_words = {match.entry: match for match in matches(heard.lines, self._songbook)}
        letters = len(make_entry("", None, heard.lines).sound)
        for name in self.names:
            on_progress(1)
            shorter, longer = sorted((len(heard.music.frames), len(name.music.frames)))
            if (match := by_words.get(name.entry)) and match.letters:
                needed = _HARMONY_WITH_WORDS if match.is_convincing else _HARMONY_WITH_SOME_WORDS
            elif (
                min(letters, len(name.entry.sound)) < _FEW_LETTERS
                and longer < _MAX_LENGTH_RATIO * shorter
            ):
                needed = _HARMONY_ALONE
            else:
                continue
            if harmony_match(heard.music, name.music) >= needed:
                return name
        return None

    @cached_property
    def _songbook(self) -> Songbook:
        return Songbook(tuple(name.entry for name in self.names))


def remember(tx: sa.Connection, stream_id: str, heard: Sequence[Heard]) -> None:
    """Store the fingerprints of a stream's songs and of what was left out, as they were found."""
    tx.execute(music_fingerprints.delete().filter_by(task_id=stream_id))
    rows: list[dict[str, Any]] = [
        {
            "task_id": stream_id,
            "number": number,
            "found": each.place.model_dump(mode="json"),
            "lines": list(each.lines),
            "fingerprint": each.music.to_bytes(),
        }
        for number, each in enumerate(heard)
    ]
    if rows:
        tx.execute(music_fingerprints.insert(), rows)


def _found_before(tx: sa.Connection, stream: Stream) -> Iterator[tuple[Row, StreamSong | None]]:
    """Yield the music of the streamer's other streams, each with the song that it is now."""
    streams = stream_tasks.c
    others = sa.select(streams.id, streams.request, streams.songs).where(streams.id != stream.id)
    listed = sa.select(*music_fingerprints.c["task_id", "number", "found", "lines"])
    for other in tx.execute(others.order_by(streams.created_at.desc())).all():
        if other.songs is None or not _is_same_streamer(
            stream.request.origin, Origin.model_validate(other.request["origin"])
        ):
            continue
        songs = [StreamSong.model_validate(song) for song in other.songs]
        for row in tx.execute(listed.filter_by(task_id=other.id)).all():
            place = _place(row)
            overlapping = [song for song in songs if overlap_ms(place, song) > _length(place) / 10]
            yield row, max(overlapping, key=lambda song: overlap_ms(place, song), default=None)


def _is_same_streamer(one: Origin, other: Origin) -> bool:
    """Recordings that name neither a room nor a streamer count as one streamer's."""
    if one.room and other.room:
        return one.room == other.room
    return one.streamer == other.streamer and bool(one.streamer or one.room == other.room)


def _is_reversed(row: Row, song: StreamSong | None) -> bool:
    """Whether a person dropped this song, or put it back after an earlier drop."""
    place = _place(row)
    if isinstance(place, LeftOut):
        return song is not None and place.reason == "dropped_before"
    return song is None


def _is_renamed(row: Row, song: StreamSong) -> bool:
    """Whether a person named this music, or removed the name under which it was recognised."""
    place = _place(row)
    if overlap_ms(place, song) < 0.75 * _length(place):
        return False  # It was split, so the fingerprint holds other music too.
    if song.title:
        return song.named_by == "person" and not song.named_in
    return isinstance(place, StreamSong) and place.named_in is not None


def _place(row: Row) -> StreamSong | LeftOut:
    return (LeftOut if "reason" in row.found else StreamSong).model_validate(row.found)


def _length(place: StreamSong | LeftOut) -> int:
    return place.end_ms - place.start_ms
