"""The work of the four steps that write to a destination."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from pipelines.stream_clips.publishing import COLLECTIONS, publisher_of, release_of
from pipelines.stream_clips.states import StepName
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.tables import publications
from resources.errors import WorkError
from resources.store.database import upsert


def publish(step: StepName, ctx: StreamContext) -> StepResult:
    """Do the `publish`, `comment`, `collection_a` or `collection_b` step."""
    publisher, release = publisher_of(ctx.stream, ctx.lease.home.settings), release_of(ctx.stream)
    journal = StoredPublicationLog(ctx)
    if step is StepName.PUBLISH:
        for path in (release.songs_only, *(track.clip for track in release.tracks)):
            if not path.exists():
                raise WorkError("clip_missing", f"{path} is missing. A retry cuts it again.")
        receipt = publisher.publish(release, journal, ctx.watch)
    elif step is StepName.COMMENT:
        receipt = publisher.comment(release, journal, ctx.watch)
    else:
        receipt = publisher.collect(COLLECTIONS[step], release, journal, ctx.watch)
    has_ids = step is StepName.PUBLISH and receipt.bvid
    ids = {"aid": receipt.aid, "bvid": receipt.bvid} if has_ids else {}
    return StepResult(files=receipt.files, values=ids, message=receipt.note)


class StoredPublicationLog:
    """What was published. It outlives new cuts and publishers, so nothing is published twice."""

    def __init__(self, ctx: StreamContext) -> None:
        self._lease = ctx.lease
        self._key = {"task_id": ctx.stream.id, "publisher": ctx.stream.request.publisher}

    def read(self) -> dict[str, Any]:
        with self._lease.fenced() as tx:
            return tx.scalar(sa.select(publications.c.journal).filter_by(**self._key)) or {}

    def write(self, entries: Mapping[str, Any]) -> None:
        journal = {"journal": dict(entries)}
        with self._lease.fenced() as tx:
            upsert(tx, publications, self._key | journal)
