"""Chooses a recording's publisher, and builds the release to publish."""

from itertools import accumulate
from pathlib import Path

from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.states import StepName
from resources.errors import BacklineError
from resources.publishers.library import Library
from resources.publishers.publisher import (
    Collection,
    Publication,
    PublishedSong,
    Publisher,
    PublisherName,
)
from resources.settings import Settings

COLLECTIONS: dict[StepName, Collection] = {StepName.COLLECTION_A: "a", StepName.COLLECTION_B: "b"}


def publisher_of(
    stream: Stream, settings: Settings, name: PublisherName | None = None
) -> Publisher:
    if (name or stream.request.publisher) == "bilibili":
        from resources.publishers.bilibili.publisher import Bilibili

        return Bilibili(settings)
    return Library(stream.request.library)


def is_configured(step: StepName, stream: Stream, settings: Settings) -> bool:
    """False for a collection that is not set up. Wrong settings are left for the step to report."""
    try:
        return step not in COLLECTIONS or publisher_of(stream, settings).has(
            COLLECTIONS[step], release_of(stream)
        )
    except BacklineError:
        return True


def release_of(stream: Stream) -> Publication:
    """Build the release of a recording that has been split."""
    songs, request = stream.songs or (), stream.request
    starts = accumulate((song.clip_ms or 0 for song in songs), initial=0)
    tracks = [
        PublishedSong(
            name=song.clip.stem,
            title=song.title or f"Song {number}",
            artist=song.artist,
            clip=song.clip,
            at_ms=at_ms,
            in_stream_ms=song.start_ms,
        )
        for number, (song, at_ms) in enumerate(zip(songs, starts, strict=False), 1)
        if song.clip
    ]
    return Publication(
        id=stream.id,
        title=stream.title,
        streamer=request.origin.streamer,
        room=request.origin.room,
        streamed_at=request.origin.started_at,
        sources=tuple(source.path for source in request.sources),
        songs_only=Path((stream.files or {})["songs_only"]),
        tracks=tuple(tracks),
        full_video=request.full_video,
        answers=stream.answers,
    )
