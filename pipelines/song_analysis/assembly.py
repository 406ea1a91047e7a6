"""Builds a song's result from its steps, finished or not, writes its exports and checks them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from pipelines.song_analysis import corrections, exports, records, structure, timing
from pipelines.song_analysis.exports.options import DEFAULTS
from pipelines.song_analysis.exports.text import name_lines
from pipelines.song_analysis.key_words import with_key_word_readings
from pipelines.song_analysis.lifecycle import tasks
from pipelines.song_analysis.readings import display, lookup
from pipelines.song_analysis.records import LinePlan, RevisedLine, SongRecord, Term
from pipelines.song_analysis.result import Line, Song
from pipelines.song_analysis.states import SongState, SongStepState, SongStepType
from pipelines.song_analysis.tables import analysis_tasks
from pipelines.song_analysis.term_matching import phrase
from resources.alignment import Alignment
from resources.home import Home
from resources.lyric_files.lyrics import Lyrics
from resources.reply_limits import MAX_FIELD_CHARACTERS
from resources.store.tables import Row
from resources.system.files import write_or_explain

# A song whose lines are still being answered changes all the time, and its run writes last.
_MOST_WRITES = 3
REDO_FAILED = "redo_failed"
LYRICS_NOT_HEARD = "lyrics_not_heard"
ALIGNMENT_FAILED = "alignment_failed"
_MOST_WORDINGS = 4
CHECKS = {
    "lines_in_order": "Every sung line of the file is in the result, in order.",
    "times_kept": "Every line has the times that the file gave it, unless it was aligned.",
    "words_join": "The words of every line join back into the line.",
    "lines_analysed": "Every line was analysed.",
}


def assemble(tx: sa.Connection, record: SongRecord) -> Song:
    rows = tx.execute(analysis_tasks.select().where(tasks.job_id == record.id)).all()
    by_type = {row.type: row for row in rows}
    result = by_type[SongStepType.SUMMARIZE].result
    summary = records.SummaryAnswer.model_validate(result) if result else None
    terms = _repeated_terms(record, summary.terms) if summary else []
    by_number: dict[int, Line] = {}
    for row in rows:
        if row.type == SongStepType.LINE:
            plan = LinePlan.model_validate(row.plan)
            by_number |= dict.fromkeys(plan.numbers, _build_line(record, plan, row))

    lines = []
    in_chorus = structure.chorus(record.lyrics.lines)
    stanzas = structure.stanzas(record.lyrics.lines, in_chorus)
    for number, lyric in enumerate(record.lyrics.lines, 1):
        line = by_number.get(number) or Line(
            number=number, text=lyric.text, state=SongStepState.PENDING
        )
        position = {
            "number": number,
            "start_ms": lyric.start_ms,
            "end_ms": lyric.end_ms,
            "timing": None if lyric.start_ms is None else "file",
            "word_times": lyric.word_times,
            "stanza": stanzas[number - 1],
            "chorus": in_chorus[number - 1],
            "file_translation": lyric.translation or line.file_translation,
            "file_romanization": lyric.romanization or line.file_romanization,
        }
        lines.append(line.model_copy(update=position))
    for sentence in summary.sentences if summary else ():
        _revise(lines, sentence)
    lines = [_with_unified_terms(line, terms) for line in lines]
    song = Song(
        id=record.id,
        title=record.title,
        artist=record.lyrics.artist,
        language=record.lyrics.language,
        to=record.target_language,
        model=record.model,
        level=record.guidance.level,
        instructions=record.guidance.instructions,
        summary=summary.summary if summary else None,
        lines=tuple(lines),
        set_aside=record.lyrics.set_aside,
        warnings=record.lyrics.warnings,
        credits=lookup.credits(record.lyrics.language),
    )
    recording = None
    if (align := by_type.get(SongStepType.ALIGN)) and align.result:
        recording = records.AlignPlan.model_validate(align.plan).content
        song = timing.with_alignment(song, Alignment.model_validate(align.result))
    if fixes := records.time_fixes(by_type[SongStepType.ASSEMBLE].correction):
        song = timing.with_time_fixes(song, fixes, recording)
    warnings = (*song.warnings, *timing.timing_warnings(song.lines))
    return with_key_word_readings(song.model_copy(update={"warnings": warnings}))


def write_files(
    home: Home, record: SongRecord, song: Song, formats: Sequence[str] | None = None
) -> dict[str, str]:
    """Write the default exports, or the given ones. Return each format's path.

    They are written again if the song has changed meanwhile, since a run and a person's correction
    may each write over the other's newer files.
    """
    for _try in range(_MOST_WRITES):
        written = _write_once(home, record, song, formats)
        with home.store.read() as tx:
            was, song = song, assemble(tx, record)
        if song == was:
            break
    return written


def _write_once(
    home: Home, record: SongRecord, song: Song, formats: Sequence[str] | None
) -> dict[str, str]:
    folder = record.out_dir or home.results / record.id
    audio = record.playable_audio()
    written = {}
    for name in formats or exports.usual_formats(song):
        options = record.export_options.get(name, DEFAULTS)
        content = exports.render(song, name, audio=audio, options=options)
        path = folder / f"{record.file_stem}{exports.FORMATS[name].suffix}"
        write_or_explain(path, content)
        written[name] = str(path)
    return written


def _build_line(record: SongRecord, plan: LinePlan, task: Row) -> Line:
    language = record.lyrics.language
    correction = records.Correction.model_validate(task.correction or {})
    answer = corrections.apply(correction, corrections.stored_answer(plan, task.result), language)
    status = {"state": task.state, "reason": task.reason, "message": task.message}
    if task.state == SongStepState.FAILED and correction.translation:
        status = {"state": SongStepState.SUCCEEDED, "reason": "corrected"}
    return Line.model_validate(
        {
            "number": plan.numbers[0],
            "text": plan.text,
            **status,
            "translation": answer.translation,
            "reading": display.line_reading(answer.words, language),
            "romanization": display.line_romanization(answer.words, language),
            "words": answer.words,
            "notes": answer.notes,
            "file_translation": plan.file_translation,
            "file_romanization": plan.file_romanization,
            "corrected": correction.parts(),
            "warnings": answer.warnings,
        }
    )


def _revise(lines: list[Line], sentence: Sequence[RevisedLine]) -> None:
    """Apply the summary's wording wherever the sentence's lines are sung in a row.

    A line that has since been answered anew voids it there. A corrected line is never changed.
    """
    for start in range(len(lines) - len(sentence) + 1):
        pairs = list(zip(lines[start : start + len(sentence)], sentence, strict=True))
        if all(
            line.text == part.text
            and (line.translation == part.old or "translation" in line.corrected)
            for line, part in pairs
        ):
            for index, (line, part) in enumerate(pairs, start):
                if part.new and "translation" not in line.corrected:
                    revised = {"translation": part.new, "revised": True}
                    lines[index] = line.model_copy(update=revised)


def _repeated_terms(record: SongRecord, terms: Sequence[Term]) -> list[Term]:
    """Keep the terms that occur in several lines and that the glossary does not cover."""
    texts = {line.text for line in record.lyrics.lines}
    return [
        term
        for term in terms
        if sum(bool(phrase(term.term).search(text)) for text in texts) > 1
        and not record.indexed_glossary.entries_in(term.term)
    ]


def _with_unified_terms(line: Line, terms: Sequence[Term]) -> Line:
    if not (translation := line.translation) or "translation" in line.corrected:
        return line
    for term in terms:
        if not phrase(term.term).search(line.text):
            continue
        for other in sorted(filter(None, term.instead_of), key=len, reverse=True):
            # "home" is also part of "old home", which is right already.
            if phrase(other).search(term.use) and phrase(term.use).search(translation):
                continue
            # Terms that contain each other's words would multiply the length.
            if len(unified := _replace(translation, other, term.use)) <= MAX_FIELD_CHARACTERS:
                translation = unified
    return line.model_copy(update={"translation": translation})


def _replace(translation: str, old: str, new: str) -> str:
    capital = new[0].upper() + new[1:]
    return phrase(old).sub(
        lambda found: capital if found.start() == 0 and found[0][0].isupper() else new, translation
    )


@dataclass(frozen=True)
class CheckOutcome:
    """The result of one check. `lines` are the numbers of the lines that fail it."""

    check: str
    lines: tuple[int, ...]

    @property
    def passed(self) -> bool:
        return not self.lines

    @property
    def is_fatal(self) -> bool:
        """True if the result is wrong. A line without an analysis only makes it partial."""
        return not self.passed and self.check != "lines_analysed"


def validate(song: Song, lyrics: Lyrics) -> list[CheckOutcome]:
    failing: dict[str, list[int]] = {check: [] for check in CHECKS}
    is_retimed = song.alignment or any("time" in line.corrected for line in song.lines)
    for number, (line, lyric) in enumerate(zip(song.lines, lyrics.lines, strict=False), 1):
        if (line.number, line.text) != (number, lyric.text):
            failing["lines_in_order"].append(number)
        if not is_retimed and (line.start_ms, line.end_ms) != (lyric.start_ms, lyric.end_ms):
            failing["times_kept"].append(number)
        if "".join(word.surface for word in line.words) != line.text:
            failing["words_join"].append(number)
        if line.state != SongStepState.SUCCEEDED or (song.model and not line.translation):
            failing["lines_analysed"].append(number)
    fewer, more = sorted((len(song.lines), len(lyrics.lines)))
    failing["lines_in_order"] += range(fewer + 1, more + 1)
    return [CheckOutcome(check, tuple(lines)) for check, lines in failing.items()]


@dataclass(frozen=True)
class SongOutcome:
    song: Song
    findings: list[CheckOutcome]
    files: dict[str, str]
    state: SongState
    reason: str | None = None
    message: str | None = None

    def columns(self) -> dict[str, Any]:
        """Return what the song's row says about its end."""
        action = self.reason and "`backline retry {id}` asks again for what is missing."
        if self.reason == LYRICS_NOT_HEARD:
            action = "Add the song again with the right --audio and --align, or without --align."
        elif self.reason == ALIGNMENT_FAILED:
            action = "`backline retry {id}` tries again, with no model call."
        return {"reason": self.reason, "message": self.message, "next_action": action}


def judge(
    song: Song, lyrics: Lyrics, files: dict[str, str], summary: Row, align: Row | None
) -> SongOutcome:
    findings = validate(song, lyrics)
    failed = [line for line in song.lines if line.state != SongStepState.SUCCEEDED]
    if wrong := next((finding for finding in findings if finding.is_fatal), None):
        message = f"The result fails the check {wrong.check} at {name_lines(wrong.lines)}."
        return SongOutcome(song, findings, files, SongState.FAILED, "validation_failed", message)
    summary_failed = summary.state != SongStepState.SUCCEEDED
    if len(failed) == len(song.lines):
        message = f"Every line failed. {_causes(failed)}"
        return SongOutcome(song, findings, files, SongState.FAILED, "all_lines_failed", message)
    if failed:
        which = name_lines([line.number for line in failed]).capitalize()
        message = f"{which} of {len(song.lines)} failed. {_causes(failed)}"
        message += f" The summary failed too. {summary.message}" * summary_failed
        return SongOutcome(song, findings, files, SongState.PARTIAL, "lines_failed", message)
    if summary_failed:
        message = f"The summary failed. {summary.message}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, "summary_failed", message)
    if align and align.state != SongStepState.SUCCEEDED:
        reason = LYRICS_NOT_HEARD if align.reason == LYRICS_NOT_HEARD else ALIGNMENT_FAILED
        message = f"The lines were not timed. {align.message}"
        return SongOutcome(song, findings, files, SongState.PARTIAL, reason, message)
    kept = [line for line in song.lines if line.reason == REDO_FAILED]
    notes = [_causes(kept, numbered=True)] if kept else []
    notes += [f"The summary: {summary.message}"] * (summary.reason == REDO_FAILED)
    return SongOutcome(song, findings, files, SongState.SUCCEEDED, None, " ".join(notes) or None)


def _causes(lines: Sequence[Line], *, numbered: bool = False) -> str:
    """Name each distinct cause with its lines. A reason with many wordings shows the first few."""
    numbers: dict[str, list[int]] = defaultdict(list)
    wordings: Counter[str | None] = Counter()
    for line in lines:
        cause = line.message or ""
        wordings[line.reason] += cause not in numbers
        if cause not in numbers and wordings[line.reason] > _MOST_WORDINGS:
            cause = f"Also {line.reason}."
        numbers[cause].append(line.number)
    if len(numbers) == 1 and not numbered:
        return next(iter(numbers))
    return " ".join(
        f"{name_lines(each).capitalize()}: {cause.removesuffix('.')}."
        for cause, each in numbers.items()
    )
