"""An analysed song, as `--json` prints it and as every export reads it."""

from typing import Literal

from resources.frozen import Frozen
from resources.lyric_files.lyrics import SetAside, WordTime

ReadingSource = Literal["dictionary", "model", "file", "person"]
ReadingStatus = Literal["uncertain", "unconfirmed"]
Timing = Literal["file", "heard", "estimated", "person"]
CorrectedPart = Literal["translation", "reading", "meaning", "note", "split", "time"]
Level = Literal["beginner", "intermediate", "advanced"]


class Word(Frozen):
    """One piece of a line. The surfaces of a line's words, joined, are exactly the line.

    Spaces and punctuation are therefore pieces too; `is_lexical` tells them from real words.
    `reading` is kana for Japanese, pinyin for Chinese and romanisation for Korean.
    It is `uncertain` if the dictionaries had to guess, and `unconfirmed` if it is a model's that
    they lack. `dictionary_reading` then holds theirs.
    `meaning` is what the surface means in its line, and `base_meaning` what `base` means.
    """

    surface: str
    base: str | None = None
    reading: str | None = None
    romanization: str | None = None
    pos: str | None = None
    meaning: str | None = None
    base_meaning: str | None = None
    reading_source: ReadingSource | None = None
    candidates: tuple[str, ...] = ()
    reading_status: ReadingStatus | None = None
    dictionary_reading: str | None = None
    meaning_corrected: bool = False

    @property
    def is_lexical(self) -> bool:
        return any(character.isalnum() for character in self.surface)

    @property
    def is_inflected(self) -> bool:
        return (self.base or self.surface).strip().casefold() != self.surface.strip().casefold()

    @property
    def dictionary_form_meaning(self) -> str | None:
        """What `base` means, or None if only another form's meaning is known."""
        return self.base_meaning or (None if self.is_inflected else self.meaning)

    @property
    def sung_form_meaning(self) -> str | None:
        """What the surface means, if it is an inflected form with a meaning of its own."""
        return self.meaning if self.is_inflected and self.meaning != self.base_meaning else None


class Note(Frozen):
    kind: Literal["grammar", "culture"]
    text: str


class Line(Frozen):
    """One sung line. A line that the model has not answered still has the dictionary's words.

    `revised` is true if the summary call rewrote the translation, to fit a neighbouring line.
    `timing` says where its times come from. A line that is not `sung` in the recording has none.
    """

    number: int
    text: str
    start_ms: int | None = None
    end_ms: int | None = None
    timing: Timing | None = None
    sung: bool = True
    stanza: int = 1
    chorus: bool = False
    state: str
    reason: str | None = None
    message: str | None = None
    translation: str | None = None
    reading: str | None = None
    romanization: str | None = None
    words: tuple[Word, ...] = ()
    notes: tuple[Note, ...] = ()
    file_translation: str | None = None
    file_romanization: str | None = None
    word_times: tuple[WordTime, ...] = ()
    corrected: tuple[CorrectedPart, ...] = ()
    revised: bool = False
    warnings: tuple[str, ...] = ()


class KeyWord(Frozen):
    """A word of the song that is worth learning."""

    word: str
    meaning: str
    why: str
    reading: str | None = None


class Summary(Frozen):
    theme: str
    story: str
    difficulty: Level
    difficulty_reason: str
    key_words: tuple[KeyWord, ...] = ()


class AlignmentSummary(Frozen):
    """`quality` is the share of the sung lines whose times `model` did not have to estimate."""

    model: str
    quality: float


class Song(Frozen):
    """`language` and `to` are language tags. `credits` name the dictionaries that were quoted."""

    id: str
    title: str
    artist: str | None = None
    language: str
    to: str
    model: str | None = None
    level: Level | None = None
    instructions: str | None = None
    summary: Summary | None = None
    alignment: AlignmentSummary | None = None
    lines: tuple[Line, ...]
    set_aside: tuple[SetAside, ...] = ()
    warnings: tuple[str, ...] = ()
    credits: tuple[str, ...] = ()
