"""Which videos a publication has: one for all its songs or one for each, posted or not."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from resources import clock
from resources.publishers.bilibili.archives import address_of
from resources.publishers.bilibili.ledger import JournalData, Published
from resources.publishers.bilibili.metadata import VideoMetadata
from resources.publishers.publisher import Post, Publication, PublishedSong
from resources.translation import _


class Video(NamedTuple):
    """`key` is its place in the journal and `number` its song. The songs-only video has neither."""

    key: str | None = None
    number: int | None = None


def videos_of(release: Publication, entries: JournalData, *, per_song: bool) -> list[Video]:
    """Return the videos. Once one may have been posted, `per_song` no longer decides."""
    sent = [key for key, song in entries.songs.items() if song.may_be_posted]
    if entries.may_be_posted or not (per_song or sent):
        return [Video()]
    # A song whose edges have moved since it was posted is still that video.
    moved = [key for key in sent if key not in map(_key, release.tracks)]
    numbers: dict[str, int] = {}
    for track in release.tracks:
        same = (key for key in moved if _key(track) not in sent and _is_same_song(key, track))
        numbers.setdefault(next(same, _key(track)), track.number)
    return [Video(key, number) for key, number in numbers.items()]


def _key(track: PublishedSong) -> str:
    return f"{track.in_stream_ms}-{track.end_in_stream_ms}"


def _is_same_song(key: str, track: PublishedSong) -> bool:
    """Whether the two share at least half of the shorter one."""
    start, end = map(int, key.split("-"))
    shared = min(end, track.end_in_stream_ms) - max(start, track.in_stream_ms)
    return 2 * shared >= min(end - start, track.end_in_stream_ms - track.in_stream_ms)


def unposted(release: Publication, entries: JournalData, *, per_song: bool) -> list[Video]:
    if entries.published:
        return []
    done = {key for key, song in entries.songs.items() if song.published}
    return [each for each in videos_of(release, entries, per_song=per_song) if each.key not in done]


def posted(entries: JournalData) -> list[Published]:
    """Return every video that is on the site, oldest first."""
    videos = (each.published for each in (entries, *entries.songs.values()) if each.published)
    return sorted(videos, key=lambda video: video.submission.at)


def planned_post(metadata: VideoMetadata) -> Post:
    parts = tuple(part.title for part in metadata.parts)
    return _post(metadata.fields, parts, metadata.comments, None)


def post_of(video: Published) -> Post:
    sent, url = video.submission, address_of(video.bvid)
    if sent.fields is None:
        return Post(title=sent.title, comments=sent.comments, url=url)
    return _post(sent.fields, sent.parts, sent.comments, url)


def _post(
    fields: Mapping[str, Any], parts: tuple[str, ...], comments: tuple[str, ...], url: str | None
) -> Post:
    visible_to = _("only you") if fields["is_only_self"] else _("everyone")
    if (opens := fields.get("dtime")) and not fields["is_only_self"]:
        hours = round((opens - clock.now().timestamp()) / 3600, 1)
        since = clock.local(datetime.fromtimestamp(opens, UTC))
        if url:
            visible_to = _("everyone, from {time}", time=since)
        else:
            visible_to = _("everyone, {n:g} hours after it is posted", n=hours)
    return Post(
        title=fields["title"],
        description=fields["desc"],
        tags=tuple(fields["tag"].split(",")),
        visible_to=visible_to,
        parts=parts if len(parts) > 1 else (),
        comments=comments,
        url=url,
    )
