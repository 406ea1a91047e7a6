"""publish, comment, collection_a and collection_b: the four steps that a publisher does."""

from itertools import accumulate
from pathlib import Path

from pipelines.stream_clips.records import Stream
from pipelines.stream_clips.set_list import clock_time
from pipelines.stream_clips.step_runner import Job, Result
from resources import disk
from resources.errors import WorkError
from resources.publishers.library import Library
from resources.publishers.publisher import Collection, Publisher, Receipt, Release, Track


def publish(job: Job) -> Result:
    release, library = _release(job.stream), job.stream.request.library
    files = [release.songs_only, *(track.clip for track in release.tracks)]
    if gone := next((path for path in files if not path.exists()), None):
        raise WorkError("clip_missing", f"{gone} is gone, and is cut again on a retry.")
    library.mkdir(parents=True, exist_ok=True)
    disk.require_room(library, sum(path.stat().st_size for path in files))
    return _keeping(_publisher(job).publish(release, _receipt(job), job.watch))


def comment(job: Job) -> Result:
    return _keeping(_publisher(job).comment(_release(job.stream), _receipt(job)))


def collect(job: Job, collection: Collection) -> Result:
    return _keeping(_publisher(job).collect(collection, _release(job.stream), _receipt(job)))


def _publisher(job: Job) -> Publisher:
    return Library(job.stream.request.library)


def _receipt(job: Job) -> Receipt:
    return job.stream.receipt or Receipt()


def _keeping(receipt: Receipt) -> Result:
    return Result(files=receipt.files, values={"receipt": receipt})


def _release(stream: Stream) -> Release:
    songs, origin = stream.songs or (), stream.request.origin
    starts = accumulate((song.clip_ms or 0 for song in songs), initial=0)
    tracks = [
        Track(
            name=song.clip.stem,
            title=song.title or f"Song {number}",
            artist=song.artist,
            clip=song.clip,
            at_ms=at_ms,
        )
        for number, (song, at_ms) in enumerate(zip(songs, starts, strict=False), 1)
        if song.clip
    ]

    def listed(times: list[int]) -> str:
        return "".join(
            f"{clock_time(ms)} {track.title}{f' / {track.artist}' if track.artist else ''}\n"
            for ms, track in zip(times, tracks, strict=True)
        )

    in_video = listed([track.at_ms for track in tracks])
    in_stream = listed([song.start_ms for song in songs])
    return Release(
        id=stream.id,
        title=stream.title,
        streamer=origin.streamer,
        streamed_at=origin.started_at,
        sources=tuple(source.path for source in stream.request.sources),
        songs_only=Path((stream.files or {})["songs_only"]),
        tracks=tuple(tracks),
        set_list=f"{stream.title}\n\nSongs only\n{in_video}\nFull stream\n{in_stream}",
    )
