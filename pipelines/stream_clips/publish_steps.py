"""The work of the four steps that write to a stream's destinations."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pipelines.stream_clips import approval
from pipelines.stream_clips.publishing import COLLECTIONS, is_configured, publisher_of, release_of
from pipelines.stream_clips.states import StepName
from pipelines.stream_clips.step_record import NeedsApproval, StepResult, StreamContext
from pipelines.stream_clips.tables import publications, stream_tasks
from resources import clock
from resources.errors import WorkError
from resources.progress import ProgressCallback, part_of
from resources.publishers.publisher import Publication, PublisherName, Receipt
from resources.store.database import upsert
from resources.store.tables import deleted_items

_LONGEST_PAUSE = timedelta(days=1)


def publish(step: StepName, ctx: StreamContext) -> StepResult:
    """Do the `publish`, `comment`, `collection_a` or `collection_b` step at each destination.

    Every outside write starts here, so this is where approval is checked.
    """
    stream, settings = ctx.stream, ctx.lease.home.settings
    names = [name for name in stream.destinations if is_configured(step, stream, settings, name)]
    awaiting, files, notes, ids = approval.awaiting(stream), dict(stream.files or {}), [], {}
    for index, name in enumerate(names):
        held = approval.doubtful_songs(stream, name) if name in awaiting else []
        # The library can take the sure songs now and the rest later. A posted video is final.
        takes_the_rest = step is StepName.PUBLISH and name == "folder"
        has_sure_songs = stream.request.hold_policy == "doubtful" and len(held) < len(
            stream.songs or ()
        )
        if name in awaiting and not (takes_the_rest and has_sure_songs):
            continue
        watch = part_of(ctx.watch, index / len(names), (index + 1) / len(names))
        receipt = _write(step, ctx, name, release_of(stream, held), watch)
        files |= receipt.files
        notes.append(receipt.note)
        if step is StepName.PUBLISH and receipt.bvid:
            ids = {"aid": receipt.aid, "bvid": receipt.bvid}
        if awaiting or name != names[-1]:  # So that it shows while the step waits.
            ctx.checkpoint(files=files, **ids)
    if awaiting:
        raise NeedsApproval
    return StepResult(files=files, values=ids, message=" ".join(filter(None, notes)) or None)


def _write(
    step: StepName,
    ctx: StreamContext,
    name: PublisherName,
    release: Publication,
    watch: ProgressCallback,
) -> Receipt:
    publisher = publisher_of(ctx.stream, ctx.lease.home.settings, name)
    journal = StoredPublicationLog(ctx, name)
    if step is StepName.COMMENT:
        return publisher.comment(release, journal, watch)
    if step in COLLECTIONS:
        return publisher.collect(COLLECTIONS[step], release, journal, watch)
    files = (
        path
        for track in release.tracks
        for path in (track.clip, track.audio, *track.subtitles)
        if path
    )
    for path in (release.songs_only, *files):
        if not path.exists():
            raise WorkError("clip_missing", f"{path} is missing. A retry cuts it again.")
    if name == "bilibili":
        release = release.model_copy(update={"others_posted_at": _last_post_of_others(ctx)})
    receipt = publisher.publish(release, journal, watch)
    _link_to_copies(ctx.results, receipt.copies)
    return receipt


def _last_post_of_others(ctx: StreamContext) -> datetime | None:
    from resources.publishers.bilibili.ledger import JournalData
    from resources.publishers.bilibili.videos import posted

    streams, owner = stream_tasks.c, publications.c.task_id
    changed_at = sa.func.coalesce(streams.updated_at, deleted_items.c.deleted_at)
    recent = (
        sa.select(publications.c.journal)
        .filter_by(publisher="bilibili")
        .outerjoin(stream_tasks, streams.id == owner)
        .outerjoin(deleted_items, deleted_items.c.id == owner)
        .where(owner != ctx.stream.id, changed_at > clock.now() - _LONGEST_PAUSE)
    )
    with ctx.lease.home.store.read() as tx:
        journals = [JournalData.model_validate(each) for each in tx.scalars(recent)]
    return max((video.submission.at for each in journals for video in posted(each)), default=None)


def _link_to_copies(results: Path, copies: Mapping[Path, Path]) -> None:
    """Replace each file, under all its names in the results, with a hard link to its copy."""
    files = [path for path in results.rglob("*") if path.is_file()]
    for source, copy in copies.items():
        for path in [path for path in files if path.samefile(source)]:
            link = path.with_name(f".{uuid.uuid4().hex}.part")
            with suppress(OSError):  # The library is on another disk, or on one without links.
                link.hardlink_to(copy)
                link.replace(path)
            link.unlink(missing_ok=True)


class StoredPublicationLog:
    """What was published. It outlives new cuts and publishers, so nothing is published twice."""

    def __init__(self, ctx: StreamContext, publisher: PublisherName) -> None:
        self._lease = ctx.lease
        self._key = {"task_id": ctx.stream.id, "publisher": publisher}

    def read(self) -> dict[str, Any]:
        with self._lease.fenced() as tx:
            return tx.scalar(sa.select(publications.c.journal).filter_by(**self._key)) or {}

    def write(self, entries: Mapping[str, Any]) -> None:
        journal = {"journal": dict(entries)}
        with self._lease.fenced() as tx:
            upsert(tx, publications, self._key | journal)
