"""The vocabulary of all songs together."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.song_analysis.assembly import assemble
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.digest import digest
from resources.home import Home
from resources.system.files import write_or_explain

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "vocabulary.csv"


@dataclass(frozen=True)
class Vocabulary:
    words: "pd.DataFrame"
    songs: int
    path: Path


def write_vocabulary(home: Home, folder: Path | None = None) -> Vocabulary:
    from pipelines.song_analysis.exports.vocabulary import across, to_csv

    credits_by_song = []

    def songs(tx: sa.Connection) -> Iterator[Song]:
        for song in _newest_versions(tx):
            credits_by_song.append(song.credits)
            yield song

    with home.store.read() as tx:
        words = across(songs(tx))
    path = (folder or home.results) / FILE_NAME
    write_or_explain(path, to_csv(words, credits=sorted(set().union(*credits_by_song))))
    return Vocabulary(words, len(credits_by_song), path)


def _newest_versions(tx: sa.Connection) -> Iterator[Song]:
    """Yield the newest version of each song, preferring one that a model analysed."""
    jobs = analysis_jobs.c
    finished = sa.select(jobs.id).where(jobs.state.in_((SongState.SUCCEEDED, SongState.PARTIAL)))
    seen: set[str] = set()
    for job_id in tx.scalars(finished.order_by(jobs.model.is_(None), jobs.created_at.desc())).all():
        record = SongRecord.load(tx, job_id)
        names = {digest([line.text for line in record.lyrics.lines]), record.source or job_id}
        if seen.isdisjoint(names):
            yield assemble(tx, record)
        seen |= names
