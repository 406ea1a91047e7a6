"""publish, comment, collection_a and collection_b: the four steps that a publisher does."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from pipelines.stream_clips.publishing import COLLECTIONS, publisher_of, release_of
from pipelines.stream_clips.states import StepName
from pipelines.stream_clips.step_record import StepResult, StreamContext
from pipelines.stream_clips.tables import publications
from resources.errors import WorkError
from resources.store.database import upsert


def run(step: StepName, job: StreamContext) -> StepResult:
    publisher, release = publisher_of(job.stream, job.lease.home.settings), release_of(job.stream)
    journal = StoredPublicationLog(job)
    if step is StepName.PUBLISH:
        for path in (release.songs_only, *(track.clip for track in release.tracks)):
            if not path.exists():
                raise WorkError("clip_missing", f"{path} is gone, and is made again on a retry.")
        receipt = publisher.publish(release, journal, job.watch)
    elif step is StepName.COMMENT:
        receipt = publisher.comment(release, journal, job.watch)
    else:
        receipt = publisher.collect(COLLECTIONS[step], release, journal, job.watch)
    ids = (
        {"aid": receipt.aid, "bvid": receipt.bvid}
        if step is StepName.PUBLISH and receipt.bvid
        else {}
    )
    return StepResult(files=receipt.files, values=ids, message=receipt.note)


class StoredPublicationLog:
    """It outlives new cuts and a change of publisher, so nothing is ever published twice."""

    def __init__(self, job: StreamContext) -> None:
        self._lease = job.lease
        self._key = {"task_id": job.stream.id, "publisher": job.stream.request.publisher}

    def read(self) -> dict[str, Any]:
        with self._lease.fenced() as tx:
            return tx.scalar(sa.select(publications.c.journal).filter_by(**self._key)) or {}

    def write(self, entries: Mapping[str, Any]) -> None:
        journal = {"journal": dict(entries)}
        with self._lease.fenced() as tx:
            upsert(tx, publications, self._key | journal)
