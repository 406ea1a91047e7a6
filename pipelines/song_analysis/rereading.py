"""Link a song to the one that an earlier release made of its file, by reading it differently."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from pipelines.song_analysis.lifecycle import lines_of
from pipelines.song_analysis.records import LinePlan, SongRecord
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.lyric_files.lyrics import Lyrics
from resources.translation import N_

jobs = analysis_jobs.c
_MAX_VERSIONS = 20


def identity(lyrics: Lyrics) -> tuple[list[list[Any]], str]:
    """Return what of a file enters a song's id. Word times do not, as older ids lack them."""
    lines = [
        [line.text, line.start_ms, line.end_ms, line.translation, line.romanization]
        + [(each.start, each.end, each.reading) for each in line.readings]
        for line in lyrics.lines
    ]
    return lines, lyrics.language


def notice(tx: sa.Connection, record: SongRecord) -> str | None:
    """Explain why a file has a new song, if its latest one came from an earlier reader."""
    latest = next(_songs_of_same_file(tx, record), None)
    if not latest or not _was_read_differently(latest, record):
        return None
    return N_(
        "An earlier release made {id} of this file. The file is now read differently, "
        "or has been edited, so this is a new item. Its unchanged lines keep their corrections, "
        "and their answers if the model and the language are the same."
    ).format(id=latest.id)


def take_over(
    tx: sa.Connection, record: SongRecord, plans: Sequence[LinePlan]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the earlier answers and corrections of lines with the same words, by line key.

    Fingerprints would miss a line whose translation in the file is now read differently.
    """
    keys = {(plan.text, plan.written): plan.key for plan in plans}
    results: dict[str, Any] = {}
    corrections: dict[str, Any] = {}
    for earlier in _songs_of_same_file(tx, record):
        if not _was_read_differently(earlier, record):
            continue
        same_language = earlier.lyrics.language == record.lyrics.language
        same_question = (earlier.model, earlier.guidance) == (record.model, record.guidance)
        for step in tx.execute(analysis_tasks.select().where(lines_of(earlier.id))).all():
            plan = LinePlan.model_validate(step.plan)
            if not (key := keys.get((plan.text, plan.written))):
                continue
            ours, theirs = (
                each.indexed_glossary.entries_in(plan.text) for each in (record, earlier)
            )
            if step.result and same_language and same_question and ours == theirs:
                results.setdefault(key, step.result)
            if step.correction is not None:
                # A reading in another language, such as pinyin for Cantonese, would be wrong.
                dropped: dict[str, Any] = {} if same_language else {"readings": [], "split": []}
                corrections.setdefault(key, step.correction | dropped)
    return results, corrections


def _was_read_differently(earlier: SongRecord, record: SongRecord) -> bool:
    is_older = earlier.lyrics.reader_version < record.lyrics.reader_version
    return is_older and identity(earlier.lyrics) != identity(record.lyrics)


def _songs_of_same_file(tx: sa.Connection, record: SongRecord) -> Iterator[SongRecord]:
    """Yield them newest first. An uploaded or moved file is known by its name and its words."""
    same_file = jobs.file_stem == record.file_stem
    if record.source:
        same_file |= jobs.source == record.source
    found = sa.select(jobs.id).where(
        same_file, jobs.id != record.id, jobs.target_language == record.target_language
    )
    texts = {line.text for line in record.lyrics.lines}
    for job_id in tx.scalars(found.order_by(jobs.created_at.desc()).limit(_MAX_VERSIONS)).all():
        earlier = SongRecord.load(tx, job_id)
        words = "\n".join(line.text for line in earlier.lyrics.lines)
        is_same_path = record.source and record.source == earlier.source
        if is_same_path or 2 * sum(text in words for text in texts) > len(texts):
            yield earlier
