"""Builds what a recording publishes, and describes it before and after it is posted."""

from collections.abc import Collection as CollectionOf
from itertools import accumulate
from pathlib import Path

from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.request import CLIP_OPTIONS
from pipelines.stream_clips.states import StepName
from resources.digest import digest
from resources.errors import BacklineError, SetupError, WorkError
from resources.publishers.library import Library
from resources.publishers.publisher import (
    Collection,
    Post,
    Publication,
    PublishedSong,
    Publisher,
    PublisherName,
    untitled_label,
)
from resources.settings import Settings

# Bilibili's modules are imported where they are used, since they load an HTTP client.

COLLECTIONS: dict[StepName, Collection] = {StepName.COLLECTION_A: "a", StepName.COLLECTION_B: "b"}


def publisher_of(stream: Stream, settings: Settings, name: PublisherName) -> Publisher:
    if name == "bilibili":
        from resources.publishers.bilibili.publisher import Bilibili

        return Bilibili(settings)
    return Library(stream.request.library)


def require_bilibili(settings: Settings) -> None:
    """Refuse a missing login or a wrong setting now, not after an hour of transcribing."""
    from resources.publishers.bilibili.api import read_cookies
    from resources.publishers.bilibili.metadata import options_for

    try:
        read_cookies(settings)
        options_for(settings.bilibili)
    except WorkError as error:
        raise SetupError(str(error)) from None


def is_configured(step: StepName, stream: Stream, settings: Settings, name: PublisherName) -> bool:
    """False for a collection that is not set up. Wrong settings are left for the step to report."""
    try:
        return step not in COLLECTIONS or publisher_of(stream, settings, name).has(
            COLLECTIONS[step], release_of(stream)
        )
    except BacklineError:
        return True


def is_all_on_bilibili(stream: Stream) -> bool:
    """Whether no video is left to post."""
    if not (journal := stream.journals.get("bilibili")):
        return False
    from resources.publishers.bilibili.ledger import JournalData
    from resources.publishers.bilibili.videos import unposted

    return not unposted(release_of(stream), JournalData.model_validate(journal), per_song=False)


def posted_videos(stream: Stream) -> list[Post]:
    if not (journal := stream.journals.get("bilibili")):
        return []
    from resources.publishers.bilibili.ledger import JournalData
    from resources.publishers.bilibili.videos import post_of, posted

    return [post_of(video) for video in posted(JournalData.model_validate(journal))]


def planned_videos(stream: Stream, settings: Settings) -> list[Post]:
    """Return the videos that are still to be posted. Raises `WorkError` for a wrong setting."""
    if "bilibili" not in stream.destinations or not stream.songs or is_all_on_bilibili(stream):
        return []
    from resources.publishers.bilibili.ledger import JournalData
    from resources.publishers.bilibili.publisher import Bilibili

    entries = JournalData.model_validate(stream.journals.get("bilibili", {}))
    return Bilibili(settings).planned_posts(release_of(stream), entries)


def release_of(stream: Stream, held: CollectionOf[int] = ()) -> Publication:
    """Build what is published. `held` are songs' numbers. Before the split, it names no files."""
    songs, request = stream.songs or (), stream.request
    lengths = (song.clip_ms or song.end_ms - song.start_ms for song in songs)
    label = untitled_label(stream.title, request.origin.streamer or "")
    tracks = [
        PublishedSong(
            number=number,
            name=song.clip.stem if song.clip else "",
            title=song.title or f"{label} {number}",
            is_named=bool(song.title),
            is_held=number in held,
            artist=song.artist,
            clip=song.clip or Path(),
            audio=song.audio,
            subtitles=tuple(song.subtitles.values()),
            at_ms=at_ms,
            in_stream_ms=song.start_ms,
            end_in_stream_ms=song.end_ms,
        )
        for number, (song, at_ms) in enumerate(
            zip(songs, accumulate(lengths, initial=0), strict=False), 1
        )
    ]
    return Publication(
        id=stream.id,
        title=stream.title,
        streamer=request.origin.streamer,
        room=request.origin.room,
        streamed_at=request.origin.started_at,
        sources=tuple(source.path for source in request.sources),
        songs_only=Path((stream.files or {}).get("songs_only", "")),
        tracks=tuple(tracks),
        full_video=request.full_video,
        answers=stream.answers,
        version=digest(
            stream.list_version,
            request.model_dump(include=CLIP_OPTIONS, exclude_none=True),
            *(song.burnt_file for song in songs if song.burnt_file),
        ),
    )
