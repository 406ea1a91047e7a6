"""Joins streams to the songs that their subtitles come from. It loads no Dagster.

The `clip_subtitles` sensor and the foreground commands both call it.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from pipelines.core import commands, views
from pipelines.core.errors import skipping_errors
from pipelines.core.kind import Item, RetryRequest, Source
from pipelines.song_analysis import assembly, performances, timing
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.states import SongState
from pipelines.stream_clips.kind import STREAMS
from pipelines.stream_clips.states import StepName, StreamState, StreamStepState
from pipelines.stream_clips.subtitles import analyses
from pipelines.stream_clips.tables import stream_steps, subtitled_songs
from resources.home import Home
from resources.lyric_files.lyrics import Lyrics

links, songs, streams, steps = subtitled_songs.c, SONGS.table.c, STREAMS.table.c, stream_steps.c


class SongPipeline:
    """The `SongAnalyser` of the `subtitles` step."""

    def submit(self, home: Home, lyrics: Lyrics, file: Path, to: str, model: str | None) -> str:
        from pipelines.song_analysis import submission

        return submission.submit_if_new(home, lyrics, file, to, model).id

    def retry(self, home: Home, song_id: str) -> None:
        commands.retry(home, Item(SONGS, song_id), RetryRequest(Source.RESUBMISSION))

    def look(self, tx: sa.Connection, song_id: str) -> analyses.Analysis | None:
        # The status first: a change after it then shows as a newer `updated_at`.
        if not (found := views.statuses(tx, [SONGS], [song_id])):
            return None
        status, record = found[0], SongRecord.load(tx, song_id)
        song = assembly.assemble(tx, record)
        is_complete = status.state == SongState.SUCCEEDED or performances.has_every_line(song)
        return analyses.Analysis(
            status=status,
            version=performances.version(song),
            is_complete=is_complete,
            is_usable=is_complete or status.state == SongState.PARTIAL,
            language=song.language,
            lines=timing.lines_to_align(song, record.lyrics),
            render=partial(performances.subtitles, song),
        )


def wake_streams(
    home: Home, among: Sequence[str] | None = None, *, since: datetime | None = None
) -> list[Item]:
    """Make the streams due whose songs are done or have changed, and return them.

    `among` holds the ids of the streams or songs to look at. With `since`, it looks only at the
    streams that wait, and at the songs that have changed after that.
    """
    waits = steps.reason.in_((analyses.ANALYSING, analyses.SONG_WAITS, analyses.SONG_STOPPED))
    has_changed = sa.and_(
        steps.state == StreamStepState.SUCCEEDED, links.seen_at.is_distinct_from(songs.updated_at)
    )
    query = (
        sa.select(links.task_id)
        .distinct()
        .join(SONGS.table, songs.id == links.song_id)
        .join(STREAMS.table, streams.id == links.task_id)
        .join(stream_steps, (steps.task_id == links.task_id) & (steps.name == StepName.SUBTITLES))
        # Not IS NULL, by whose index SQLite would go through every stream.
        .where(waits | has_changed, STREAMS.is_claimed.is_not(True))
        .where(
            (streams.state != StreamState.FAILED_MANUAL) | (streams.reason == analyses.SONG_STOPPED)
        )
    )
    if among is not None:
        query = query.where(links.task_id.in_(among) | links.song_id.in_(among))
    if since is not None:
        waiting = sa.select(steps.task_id).where(waits).correlate(None)
        changed = sa.select(songs.id).where(songs.updated_at > since).correlate(None)
        query = query.where(links.task_id.in_(waiting) | links.song_id.in_(changed))
    with home.store.read() as tx:
        ids = tx.scalars(query).all()
        # Most ticks end here, without the write lock.
        busy = {id_ for id_ in ids if any(map(_is_at_work, _songs_of(tx, [id_])))}
    woken = []
    for item in (Item(STREAMS, id_) for id_ in ids if id_ not in busy):
        with skipping_errors(item.id), home.store.write() as tx:
            woken += [item] * analyses.wake_if_needed(tx, item, SongPipeline())
    return woken


def linked_items(home: Home, items: Sequence[Item]) -> list[Item]:
    """Return the unfinished songs of these streams, and the streams that these have made due."""
    ids = [item.id for item in items]
    woken = wake_streams(home, ids)
    with home.store.read() as tx:
        return [*woken, *(song.item for song in _songs_of(tx, ids) if song.is_active)]


def _songs_of(tx: sa.Connection, stream_ids: Sequence[str]) -> list[views.Status]:
    ids = tx.scalars(sa.select(links.song_id).where(links.task_id.in_(stream_ids))).all()
    return views.statuses(tx, [SONGS], ids) if ids else []


def _is_at_work(song: views.Status) -> bool:
    return song.is_active and song.hold is None
