"""Which destinations wait for a person. An approval is for one list of songs and one of them."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from pipelines.stream_clips.doubts import ABOUT_SUBTITLES
from pipelines.stream_clips.publishing import is_all_on_bilibili
from pipelines.stream_clips.records import Approval, Stream
from pipelines.stream_clips.songs import StreamSong
from pipelines.stream_clips.tables import stream_tasks
from resources.digest import digest
from resources.publishers.publisher import PublisherName


def awaiting(stream: Stream) -> list[PublisherName]:
    """Return the destinations that may not get all the songs until a person approves."""
    return [name for name in stream.destinations if _awaits(stream, name)]


def _awaits(stream: Stream, destination: PublisherName) -> bool:
    hold = stream.request.hold_policy
    if doubtful_subtitles(stream):
        return True
    if hold == "never":
        return False
    if destination == "bilibili" and is_all_on_bilibili(stream):
        # New cuts are not sent. Only the set list and collections of the old ones may be left.
        return hold == "always" and destination not in approvals_of(stream)
    # Once a person has had a say in a post, it is not sent with another list, even a sure one.
    is_asked = hold == "always" or (
        destination == "bilibili" and destination in approvals_of(stream)
    )
    is_unseen = is_asked and _valid_approval(stream, destination) is None
    return is_unseen or bool(doubtful_songs(stream, destination))


def doubtful_songs(stream: Stream, destination: PublisherName) -> list[int]:
    """Return the numbers of the songs with a doubt that no person has accepted there."""
    approval = _valid_approval(stream, destination)
    accepted = set(approval.doubts if approval else ())
    songs = enumerate(stream.songs or (), 1)
    return [number for number, song in songs if not accepted.issuperset(song.all_doubts)]


def doubtful_subtitles(stream: Stream) -> list[int]:
    """Return the numbers of the songs whose subtitles may not be burnt in until approved."""
    accepted = {doubt for each in approvals_of(stream).values() for doubt in each.doubts}
    return [
        number
        for number, song in enumerate(stream.songs or (), 1)
        if stream.request.burn and song.has_picture
        if any(doubt.code in ABOUT_SUBTITLES and doubt not in accepted for doubt in song.doubts)
    ]


def approve(
    tx: sa.Connection,
    stream_id: str,
    destinations: Collection[PublisherName],
    shown: Sequence[StreamSong],
) -> None:
    """Approve the stored songs. `shown` are those that the person saw, before any edit."""
    stream = Stream.load(tx, stream_id)
    approvals = approvals_of(stream)
    doubts = [doubt for song in (*shown, *(stream.songs or ())) for doubt in song.all_doubts]
    for name in destinations:
        earlier = approvals[name].doubts if name in approvals else ()
        accepted = tuple(dict.fromkeys((*earlier, *doubts)))
        approvals[name] = Approval(version=_version(stream, name), doubts=accepted)
    values = {"approvals": to_jsonable_python(approvals), "approved": True}
    tx.execute(stream_tasks.update().filter_by(id=stream_id), values)


def keep_waiting(tx: sa.Connection, before: Stream) -> None:
    """Keep a post held although an edit has settled its doubts, since editing is not approving."""
    stream = Stream.load(tx, before.id)
    is_edited = stream.list_version != before.list_version
    if is_edited and stream.request.hold_policy == "doubtful" and "bilibili" in awaiting(before):
        approvals = {"bilibili": Approval(version=""), **approvals_of(stream)}
        values = {"approvals": to_jsonable_python(approvals)}
        tx.execute(stream_tasks.update().filter_by(id=stream.id), values)


def approvals_of(stream: Stream) -> dict[str, Approval]:
    """Return the approvals. Save them before the songs or destinations change.

    Older releases stored one flag. It counts for the first destination that got the songs.
    """
    if stream.approvals is not None or not stream.approved:
        return dict(stream.approvals or {})
    first = stream.destinations[0]
    if first == "bilibili" and stream.clips and first not in stream.journals:
        return {}  # It may have been chosen after the approval.
    doubts = tuple(doubt for song in stream.songs or () for doubt in song.all_doubts)
    return {first: Approval(version=_version(stream, first), doubts=doubts)}


def _valid_approval(stream: Stream, destination: PublisherName) -> Approval | None:
    approval = approvals_of(stream).get(destination)
    return approval if approval and approval.version == _version(stream, destination) else None


def _version(stream: Stream, destination: PublisherName) -> str:
    request = stream.request
    if destination == "folder":
        return digest(stream.list_version, str(request.library))
    # These put something into a clip that was not there when it was approved.
    burnt = request.to if request.burn else None
    return digest(stream.list_version, request.sound_track, request.padding or None, burnt)
