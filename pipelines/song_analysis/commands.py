"""What the command line, the console, the inbox and the jobs can do with a stored song."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.core import commands as items
from pipelines.core.kind import Item, RetryRequest
from pipelines.song_analysis import assembly, commands, exports
from pipelines.song_analysis.lifecycle import lines_of, tasks
from pipelines.song_analysis.readings.lookup import with_reading
from pipelines.song_analysis.records import Correction, LinePlan, ReadingFix, SongRecord
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import ACTIVE, SONG_STEP, SongState, SongStepState
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.digest import digest
from resources.errors import Refused
from resources.home import Home
from resources.store.machines import move_where
from resources.store.tables import Row
from resources.system.files import absolute, write_or_explain
from resources.text import printable

if TYPE_CHECKING:
    import pandas as pd

jobs = analysis_jobs.c
_LONGEST_TEXT = 2000


def has_no_model(tx: sa.Connection, job_ids: Sequence[str]) -> bool:
    return bool(tx.scalar(sa.select(sa.exists().where(jobs.id.in_(job_ids), jobs.model.is_(None)))))


def export(
    home: Home,
    job_id: str,
    formats: Sequence[str] | None = None,
    out: Path | None = None,
    audio: Path | None = None,
) -> dict[str, str]:
    """Write files again from what is stored. Without `out`, they become the song's own."""
    if audio:
        exports.audio_url(audio)  # Refuses what the study sheet could not play.
    with home.store.read() as tx:
        record = SongRecord.load(tx, job_id)
        song = assembly.assemble(tx, record)
        files = tx.scalar(sa.select(jobs.files).where(jobs.id == job_id)) or {}
    where = {"out_dir": absolute(out) if out else record.out_dir, "audio": audio or record.audio}
    names = formats or [*dict.fromkeys([*exports.usual_formats(song), *files])]
    written = assembly.write_files(home, record.model_copy(update=where), song, names)
    if out is None:
        audio = absolute(audio) if audio else record.audio
        kept = {"files": files | written, "audio": str(audio) if audio else None}
        with home.store.write() as tx:
            tx.execute(analysis_jobs.update().where(jobs.id == job_id), kept)
    return written


def correct(
    home: Home,
    item: Item,
    number: int,
    *,
    translation: str | None = None,
    reading: str | None = None,
    word: str | None = None,
    clear: bool = False,
) -> None:
    """Correct a line wherever it is sung, and write the song's files again."""
    if word is not None and reading is None:
        raise Refused("--word says which word --reading is for, so give both.")
    if not clear and translation is None and reading is None:
        raise Refused("Give --translation, --reading or --clear.")
    with home.store.write() as tx:
        items.lock(tx, item)
        step = _line_step(tx, item, number)
        old = Correction() if clear else Correction.model_validate(step.correction or {})
        fixes = old.readings
        if reading is not None:
            fix = ReadingFix(reading=_typed(reading, "reading"), word=word)
            song = assembly.assemble(tx, SongRecord.load(tx, item.id))
            with_reading(song.lines[number - 1].words, song.language, fix.reading, word)
            # A reading of the whole line replaces all before it, and a word's replaces its own.
            fixes = (*(each for each in fixes if word not in (None, each.word)), fix)
        text = old.translation if translation is None else _typed(translation, "translation")
        new = Correction(translation=text, readings=fixes).model_dump(mode="json")
        tx.execute(analysis_tasks.update().where(tasks.id == step.id), {"correction": new})
    commands.export(home, item.id)


def redo(home: Home, item: Item, number: int, hint: str | None = None) -> Item:
    """Queue one line again. Its old answer stays until a new one is saved."""
    with home.store.write() as tx:
        if (state := items.lock(tx, item).state) in ACTIVE:
            raise Refused(f"{item.id} is {state}. Wait for it to end, or cancel it first.")
        if SongRecord.load(tx, item.id).model is None:
            raise Refused(f"{item.id} was made without a model, so there is none to ask again.")
        step = _line_step(tx, item, number)
        plan = {**step.plan, "hint": _typed(hint, "hint") if hint else None}
        tx.execute(analysis_tasks.update().where(tasks.id == step.id), {"plan": plan})
        done, queued = SongStepState.SUCCEEDED, SongStepState.QUEUED
        move_where(tx, SONG_STEP, tasks.id == step.id, done, queued, attempts=0)
        items.retry_in(tx, item, RetryRequest())
    return item


def _line_step(tx: sa.Connection, item: Item, number: int) -> Row:
    count = len(SongRecord.load(tx, item.id).lyrics.lines)
    if not 1 <= number <= count:
        raise Refused(f"{item.id} has lines 1 to {count}, and no line {number}.")
    for step in tx.execute(analysis_tasks.select().where(lines_of(item.id))).all():
        if number in LinePlan.model_validate(step.plan).numbers:
            return step
    raise Refused(f"{item.id} has not been started. Run `backline retry {item.id}` first.")


def _typed(text: str, what: str) -> str:
    cleaned = printable(" ".join(text.split()))
    if not cleaned:
        raise Refused(f"The {what} is empty. To drop a correction, use --clear.")
    if len(cleaned) > _LONGEST_TEXT:
        raise Refused(f"The {what} is over the limit of {_LONGEST_TEXT:,} characters.")
    return cleaned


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
    path = (folder or home.results) / "vocabulary.csv"
    write_or_explain(path, to_csv(words, credits=sorted(set().union(*credits_by_song))))
    return Vocabulary(words, len(credits_by_song), path)


def _newest_versions(tx: sa.Connection) -> Iterator[Song]:
    """Yield the newest version of each song, preferring one that a model analysed."""
    finished = sa.select(jobs.id).where(jobs.state.in_((SongState.SUCCEEDED, SongState.PARTIAL)))
    seen: set[str] = set()
    for job_id in tx.scalars(finished.order_by(jobs.model.is_(None), jobs.created_at.desc())).all():
        record = SongRecord.load(tx, job_id)
        names = {digest([line.text for line in record.lyrics.lines]), record.source or job_id}
        if seen.isdisjoint(names):
            yield assembly.assemble(tx, record)
        seen |= names
