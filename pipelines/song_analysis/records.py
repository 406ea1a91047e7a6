"""What the rows of a song hold, as typed values."""

from functools import cached_property
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from pipelines.song_analysis.exports.options import ExportOptions
from pipelines.song_analysis.glossary import Glossary
from pipelines.song_analysis.result import Level, Note, Summary, Word
from pipelines.song_analysis.states import SongStepType
from pipelines.song_analysis.tables import analysis_jobs, analysis_tasks
from resources.frozen import Frozen
from resources.lyric_files.lyrics import Lyrics, WrittenReading


class Guidance(Frozen):
    """What the learner wants of every answer. It is stored as the plan of the start step."""

    level: Level | None = None
    instructions: str | None = None

    def for_digest(self) -> list[dict[str, str]]:
        """Return what it adds to an id or a fingerprint: nothing, if nothing is set."""
        given = self.model_dump(exclude_none=True)
        return [given] if given else []


class SongRecord(Frozen):
    """A song's row: what was asked for, and where the files go."""

    id: str
    title: str
    lyrics: Lyrics
    target_language: str
    model: str | None
    glossary: dict[str, str]
    source: str | None
    file_stem: str
    out_dir: Path | None
    audio: Path | None
    guidance: Guidance = Guidance()
    # By format. They are stored as the plan of the assemble step.
    export_options: dict[str, ExportOptions] = {}  # noqa: RUF012 (pydantic copies it)

    @classmethod
    def load(cls, tx: sa.Connection, job_id: str) -> Self:
        steps = {"guidance": SongStepType.START, "export_options": SongStepType.ASSEMBLE}
        plans = (
            sa.select(analysis_tasks.c.plan).filter_by(id=f"{job_id}/{step}").label(name)
            for name, step in steps.items()
        )
        query = sa.select(analysis_jobs, *plans).where(analysis_jobs.c.id == job_id)
        row = tx.execute(query).mappings().one()
        return cls.model_validate({**row, **{name: row[name] or {} for name in steps}})

    @cached_property
    def indexed_glossary(self) -> Glossary:
        return Glossary(self.glossary)

    def playable_audio(self) -> Path | None:
        """Return the audio file, or None if it has been moved, which must not fail the song."""
        return self.audio if self.audio and self.audio.is_file() else None


class LinePlan(Frozen):
    """A distinct line, the places where it is sung, and what the dictionary says of it."""

    numbers: tuple[int, ...]
    text: str
    written: tuple[WrittenReading, ...]
    file_translation: str | None
    file_romanization: str | None
    words: tuple[Word, ...]
    hint: str | None = None

    @property
    def key(self) -> str:
        return str(self.numbers[0])


class LineAnswer(Frozen):
    translation: str | None = None
    words: tuple[Word, ...]
    notes: tuple[Note, ...] = ()
    warnings: tuple[str, ...] = ()


class Term(Frozen):
    """A name or phrase that lines translated in several ways, and the one way to use."""

    term: str
    use: str
    instead_of: tuple[str, ...]


class RevisedLine(Frozen):
    """A line of a longer sentence. `new` replaces `old`, and is None if the line was fixed."""

    text: str
    old: str
    new: str | None = None


class SummaryAnswer(Frozen):
    summary: Summary
    terms: tuple[Term, ...] = ()
    sentences: tuple[tuple[RevisedLine, ...], ...] = ()


class ReadingFix(Frozen):
    """A person's reading of one word, or of the whole line when `word` is None."""

    reading: str
    word: str | None = None


class MeaningFix(Frozen):
    """A person's meaning for a word, which is named by its sung or its dictionary form."""

    word: str
    meaning: str


class AlignPlan(Frozen):
    """The recording to time the lines from. `content` identifies it, wherever it lies."""

    audio: Path
    content: str
    model: str


class TimeFix(Frozen):
    """A person's time for a line. With no start it is not sung; with no end it keeps its own.

    A song's are stored by line number, as the correction of its assemble step.
    `recording` is the content that the song was aligned to then, and the time holds only for that.
    """

    start_ms: int | None = None
    end_ms: int | None = None
    recording: str | None = None

    def holds_for(self, recording: str | None) -> bool:
        return self.recording in (None, recording)


def time_fixes(stored: dict[str, object] | None) -> dict[int, TimeFix]:
    return {int(number): TimeFix.model_validate(fix) for number, fix in (stored or {}).items()}


class Correction(Frozen):
    """A person's correction. It is stored apart from the answer, so no retry can undo it."""

    translation: str | None = None
    readings: tuple[ReadingFix, ...] = ()
    meanings: tuple[MeaningFix, ...] = ()
    # All of the line's notes, or None to keep the answer's.
    notes: tuple[Note, ...] | None = None
    # All of the line's words, as the person split it.
    split: tuple[Word, ...] = ()

    def parts(self) -> list[str]:
        """Name what has been corrected."""
        given = {
            "translation": self.translation,
            "reading": self.readings,
            "meaning": self.meanings,
            "note": self.notes is not None,
            "split": self.split,
        }
        return [part for part, is_given in given.items() if is_given]
