"""What a person can ask for about songs that exist: a correction, a redo or an export."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from pipelines.core.request import OptionalInputPath, OptionalOutputPath, Request, checked, field
from pipelines.song_analysis.exports import FORMATS
from pipelines.song_analysis.exports.options import ROWS, ExportOptions
from pipelines.song_analysis.result import CorrectedPart
from resources.errors import Refused
from resources.translation import _

_TIME = re.compile(
    r"(?P<minutes>\d{1,3}):(?P<rest>[0-5]\d(?:[.,]\d+)?)|(?P<seconds>\d{1,5}(?:[.,]\d+)?)"
)


class SongIdRequest(Request):
    id: str = field("The song's id, the start of it, or its title.")


class LineRequest(SongIdRequest):
    line: int = field("The line's number, as `show` prints it.")


def milliseconds(typed: str) -> int:
    """Read a time such as 1:04.25 or 64.25."""
    if not (time := _TIME.fullmatch(typed.strip())):
        raise Refused(
            _("{text} is not a time. Write it as 1:04.25, or in seconds.", text=repr(typed))
        )
    seconds = float((time["rest"] or time["seconds"]).replace(",", "."))
    return round((int(time["minutes"] or 0) * 60 + seconds) * 1000)


def _time(typed: str) -> str:
    milliseconds(typed)
    return typed


_Time = Annotated[str | None, checked(_time)]


class CorrectRequest(LineRequest):
    translation: str | None = field("The line's translation.", None, metavar="TEXT")
    reading: str | None = field(
        "The reading of the line, or of --word.", None, label="Its reading", metavar="TEXT"
    )
    meaning: str | None = field("The meaning of --word.", None, label="Its meaning", metavar="TEXT")
    word: str | None = field(
        "The word that --reading or --meaning is for.", None, label="A word", metavar="TEXT"
    )
    split: str | None = field(
        "The line, or a part of it, with / between its words.", None, metavar="TEXT"
    )
    note: str | None = field("A note in place of the line's notes.", None, metavar="TEXT")
    remove_note: bool = field("Remove the line's notes.", False)
    note_number: int | None = field(
        "Change or remove only this note. One past the last adds a note.", None, metavar="N"
    )
    start: _Time = field(
        "When the line starts, such as 1:04.25.", None, label="Starts at", metavar="TIME"
    )
    end: _Time = field("When the line ends.", None, label="Ends at", metavar="TIME")
    unsung: bool = field("The recording leaves the line out, so no subtitle shows it.", False)
    undo: CorrectedPart | None = field(
        "Drop this one correction. Name a word's reading or meaning with --word.", None
    )
    clear: bool = field("Drop all of the line's earlier corrections.", False)

    def require_a_change(self) -> None:
        """Raise `Refused` unless the options make up a correction."""
        has_meaning = self.meaning is not None or self.undo == "meaning"
        has_reading = self.reading is not None or self.undo == "reading"
        if self.word is not None and not (has_reading or has_meaning):
            raise Refused(_("--word says which word --reading or --meaning is for, so give both."))
        if has_meaning and self.word is None:
            raise Refused(_("--meaning needs --word, to say which word has it."))
        if self.note is not None and self.remove_note:
            raise Refused("Give --note or --remove-note, not both.")
        if self.note_number is not None and self.note is None and not self.remove_note:
            raise Refused("--note-number needs --note or --remove-note.")
        if self.unsung and (self.start or self.end):
            raise Refused("A line that is --unsung has no --start or --end.")
        if not (self.changes_words or self.changes_time):
            raise Refused(
                "Give --translation, --reading, --meaning, --split, --note, --start or --clear."
            )

    @property
    def changes_words(self) -> bool:
        texts = (self.translation, self.reading, self.meaning, self.split, self.note)
        drops = self.clear or self.remove_note or self.undo not in (None, "time")
        return drops or any(text is not None for text in texts)

    @property
    def changes_time(self) -> bool:
        return bool(self.start or self.end or self.unsung or self.clear or self.undo == "time")


class RedoRequest(LineRequest):
    hint: str | None = field("What the model should know or do differently.", None, metavar="TEXT")


def _rows(typed: str) -> str:
    names = typed.lower().replace("romanisation", "romanization").replace(",", " ").split()
    if not names or set(names) - set(ROWS):
        raise Refused(f"Choose from {', '.join(ROWS)}, with commas between them.")
    return ",".join(dict.fromkeys(names))


def _formats(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(name.lower() for name in typed)
    if unknown := set(names) - FORMATS.keys():
        raise Refused(f"There is no format {min(unknown)!r}. Choose from {', '.join(FORMATS)}.")
    return names


class WordChoice(Request):
    """Which words go into a deck or a vocabulary."""

    known: OptionalInputPath = field(
        "Leave out the words in this word list or Anki text export.", None, metavar="FILE"
    )
    function_words: bool = field("Also make cards for particles, articles and the like.", False)

    def options(self) -> ExportOptions:
        from pipelines.song_analysis.known_words import read_known_words

        known = read_known_words(self.known) if self.known else frozenset()
        return ExportOptions(known=known, function_words=self.function_words)


class ExportFlags(WordChoice):
    out: OptionalOutputPath = field("Write the files here.", None, metavar="DIR")
    audio: OptionalInputPath = field(
        "A recording for the study sheet and the cards.", None, metavar="FILE"
    )
    rows: Annotated[str | None, checked(_rows)] = field(
        f"The rows of subtitles and LRC, from the top: any of {','.join(ROWS)}.",
        None,
        metavar="LIST",
    )

    def options(self) -> ExportOptions:
        rows = {"rows": tuple(self.rows.split(","))} if self.rows else {}
        return super().options().model_copy(update=rows)


class ExportRequest(ExportFlags, SongIdRequest):
    format: Annotated[
        tuple[str, ...] | None,
        BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed),
        checked(_formats),
    ] = field(f"One or a list of {', '.join(FORMATS)}. Default: all that the song has.", None)
