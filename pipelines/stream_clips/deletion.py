"""Deleting a stream's rows, except the record of what it has published."""

import sqlalchemy as sa

from pipelines.core.kind import Belongings
from pipelines.stream_clips import tables
from pipelines.stream_clips.records import Stream
from resources.home import Home
from resources.store.database import upsert
from resources.store.tables import Row

_OWN_TABLES = (
    tables.stream_steps,
    tables.transcript_chunks,
    tables.music_fingerprints,
    tables.subtitled_songs,
)


def delete(tx: sa.Connection, _home: Home, row: Row) -> Belongings:
    stream = Stream.load(tx, row.id)
    for table in _OWN_TABLES:
        tx.execute(table.delete().filter_by(task_id=stream.id))
    if stream.journals:
        known = {"task_id": stream.id, "request": stream.request.model_dump(mode="json")}
        upsert(tx, tables.deleted_recordings, known)
    if journal := stream.journals.get("bilibili"):
        from resources.publishers.bilibili.ledger import JournalData

        entries = JournalData.model_validate(journal)
        entries.withdraw_questions()
        its = tables.publications.update().filter_by(task_id=stream.id, publisher="bilibili")
        tx.execute(its, {"journal": entries.model_dump(mode="json")})
    return Belongings()
