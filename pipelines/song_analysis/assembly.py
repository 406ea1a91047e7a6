"""Builds a song's result from its steps, finished or not, and writes its exports."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import sqlalchemy as sa

from pipelines.song_analysis import exports, readings
from pipelines.song_analysis.glossary import phrase, terms_in
from pipelines.song_analysis.lifecycle import tasks
from pipelines.song_analysis.records import (
    Correction,
    LineAnswer,
    LinePlan,
    SongRecord,
    SummaryAnswer,
    Term,
)
from pipelines.song_analysis.result import Line, Song
from pipelines.song_analysis.states import SongStepState, SongStepType
from pipelines.song_analysis.tables import analysis_tasks
from resources.errors import Refused
from resources.home import Home
from resources.store.tables import Row
from resources.system.files import write_or_explain


def assemble(tx: sa.Connection, record: SongRecord) -> Song:
    rows = tx.execute(analysis_tasks.select().where(tasks.job_id == record.id)).all()
    result = next(row.result for row in rows if row.type == SongStepType.SUMMARIZE)
    summary = SummaryAnswer.model_validate(result) if result else None
    terms = _repeated_terms(record, summary.terms) if summary else []
    by_number: dict[int, Line] = {}
    for row in rows:
        if row.type == SongStepType.LINE:
            plan = LinePlan.model_validate(row.plan)
            by_number |= dict.fromkeys(plan.numbers, _build_line(record, plan, row, terms))

    lines = []
    for number, lyric in enumerate(record.lyrics.lines, 1):
        line = by_number.get(number) or Line(
            number=number, text=lyric.text, state=SongStepState.PENDING
        )
        position = {
            "number": number,
            "start_ms": lyric.start_ms,
            "end_ms": lyric.end_ms,
            "file_translation": lyric.translation or line.file_translation,
            "file_romanization": lyric.romanization or line.file_romanization,
        }
        lines.append(line.model_copy(update=position))
    return Song(
        id=record.id,
        title=record.title,
        artist=record.lyrics.artist,
        language=record.lyrics.language,
        to=record.target_language,
        model=record.model,
        summary=summary.summary if summary else None,
        lines=tuple(lines),
        set_aside=record.lyrics.set_aside,
        warnings=record.lyrics.warnings,
        credits=readings.credits(record.lyrics.language),
    )


def write_files(
    home: Home, record: SongRecord, song: Song, formats: Iterable[str] | None = None
) -> dict[str, str]:
    """Write the default exports, or the given ones. Return each format's path."""
    folder = record.out_dir or home.results / record.id
    audio = record.playable_audio()
    written = {}
    for name in formats or exports.usual_formats(song):
        content = exports.render(song, name, audio=audio)
        path = folder / f"{record.file_stem}{exports.FORMATS[name].suffix}"
        write_or_explain(path, content)
        written[name] = str(path)
    return written


def _build_line(record: SongRecord, plan: LinePlan, task: Row, terms: Sequence[Term]) -> Line:
    language = record.lyrics.language
    answer = LineAnswer.model_validate(task.result) if task.result else LineAnswer(words=plan.words)
    correction = Correction.model_validate(task.correction or {})
    words = answer.words
    for fix in correction.readings:
        with suppress(Refused):  # It was valid when made, and the line is the same.
            words = readings.with_reading(words, language, fix.reading, fix.word)
    translation = answer.translation and _unify_terms(plan.text, answer.translation, terms)
    corrected = {"translation": correction.translation, "reading": correction.readings}
    return Line.model_validate(
        {
            "number": plan.numbers[0],
            "text": plan.text,
            "state": task.state,
            "reason": task.reason,
            "message": task.message,
            "translation": correction.translation or translation,
            "reading": readings.line_reading(words, language),
            "romanization": readings.line_romanization(words, language),
            "words": words,
            "notes": answer.notes,
            "file_translation": plan.file_translation,
            "file_romanization": plan.file_romanization,
            "corrected": [part for part, given in corrected.items() if given],
            "warnings": answer.warnings,
        }
    )


def _repeated_terms(record: SongRecord, terms: Sequence[Term]) -> list[Term]:
    """Keep the terms that occur in several lines and that the glossary does not cover."""
    texts = {line.text for line in record.lyrics.lines}
    return [
        term
        for term in terms
        if sum(bool(phrase(term.term).search(text)) for text in texts) > 1
        and not terms_in(term.term, record.glossary)
    ]


def _unify_terms(text: str, translation: str, terms: Sequence[Term]) -> str:
    for term in terms:
        if not phrase(term.term).search(text):
            continue
        for other in sorted(filter(None, term.instead_of), key=len, reverse=True):
            # "home" is also part of "old home", which is right already.
            if phrase(other).search(term.use) and phrase(term.use).search(translation):
                continue
            translation = _replace(translation, other, term.use)
    return translation


def _replace(translation: str, old: str, new: str) -> str:
    capital = new[0].upper() + new[1:]
    return phrase(old).sub(
        lambda found: capital if found.start() == 0 and found[0][0].isupper() else new, translation
    )
