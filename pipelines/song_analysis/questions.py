"""Builds the prompts for a song, and parses the model's replies into answers."""

import json
import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from string import Template
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pipelines.song_analysis.glossary import terms_in
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile
from pipelines.song_analysis.records import LineAnswer, LinePlan, SongRecord, SummaryAnswer, Term
from pipelines.song_analysis.result import KeyWord, Note, Summary
from resources.frozen import Frozen
from resources.languages import language_name
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import parse

# A longer song is shown in windows of this size, so that the cost per line stays level.
CONTEXT_CHARACTERS = 4000
SUMMARY_CHARACTERS = 12_000
_CONTEXT_LINES = 2
_LINE_OVERHEAD = 4


def _size(**bounds: Any) -> Any:
    """Set a bound in the schema only, so that a longer reply that was paid for is accepted."""
    return Field(json_schema_extra=bounds)


Short = Annotated[str, _size(maxLength=60)]
Sentence = Annotated[str, _size(maxLength=300)]
_lower = BeforeValidator(lambda value: str(value).lower())
_kind = BeforeValidator(lambda value: "grammar" if "gram" in str(value).lower() else "culture")


class WordReply(Frozen):
    surface: Short = ""
    base: Short = ""
    reading: Short = ""
    pos: Short = ""
    meaning: Short = ""


class NoteReply(Frozen):
    kind: Annotated[Literal["grammar", "culture"], _kind] = "grammar"
    text: Sentence = ""


class LineAnalysis(Frozen):
    translation: Annotated[Sentence, Field(min_length=1)]
    words: Annotated[tuple[WordReply, ...], _size(maxItems=30)] = ()
    notes: Annotated[tuple[NoteReply, ...], _size(maxItems=3)] = ()


class KeyWordReply(Frozen):
    word: Short = ""
    meaning: Short = ""
    why: Sentence = ""


class TermReply(Frozen):
    term: Short = ""
    use: Short = ""
    instead_of: Annotated[tuple[Short, ...], _size(maxItems=5)] = ()


class SongSummary(Frozen):
    theme: Annotated[Sentence, Field(min_length=1)]
    story: Annotated[str, _size(maxLength=800)] = ""
    difficulty: Annotated[Literal["beginner", "intermediate", "advanced"], _lower]
    difficulty_reason: Sentence = ""
    key_words: Annotated[tuple[KeyWordReply, ...], _size(maxItems=8)] = ()
    terms: Annotated[tuple[TermReply, ...], _size(maxItems=8)] = ()


class Questions:
    """The questions about one song. All lines of a window share every message but the last."""

    def __init__(self, record: SongRecord) -> None:
        self._record = record
        self._texts = [line.text for line in record.lyrics.lines]
        self._window_starts = _window_starts(self._texts)
        self._prefix = cache(self._prefix_of_window)

    def about_line(self, plan: LinePlan) -> Question[LineAnswer]:
        glossary = terms_in(plan.text, self._record.glossary)
        line = _json(
            line=plan.text,
            dictionary={word.surface: word.candidates for word in plan.words if word.candidates},
            written_readings={plan.text[w.start : w.end]: w.reading for w in plan.written},
            file_romanization=plan.file_romanization,
            file_translation=plan.file_translation,
            glossary=glossary,
            hint=plan.hint,
        )
        window = bisect_right(self._window_starts, plan.numbers[0] - 1) - 1
        usual_tokens = 150 + 40 * sum(word.is_lexical for word in plan.words)
        return Question(
            Prompt((*self._prefix(window), Message("user", line)), LineAnalysis, usual_tokens),
            read=partial(self._read_line, plan, glossary),
            flaw=lambda answer: _ignored_term(answer.translation or "", glossary),
        )

    def about_song(self, lines: Sequence[tuple[str, str | None]]) -> Question[SummaryAnswer]:
        """Build the summary question from the distinct lines and their translations."""
        size = sum(len(text) + len(translation or "") for text, translation in lines)
        sample = lines[:: math.ceil(size / SUMMARY_CHARACTERS) or 1]
        song = self._song(
            lines=[{"line": text, "translation": translation} for text, translation in sample],
            glossary=self._record.glossary,
        )
        messages = (*self._opening("summary", song), Message("user", "Now write the summary."))
        return Question(Prompt(messages, SongSummary, usual_tokens=600), read=_read_summary)

    def _prefix_of_window(self, window: int) -> tuple[Message, ...]:
        start, end = [*self._window_starts, len(self._texts)][window : window + 2]
        shown = self._texts[max(start - _CONTEXT_LINES, 0) : end + _CONTEXT_LINES]
        return self._opening("line", self._song(lyrics=shown))

    def _song(self, **content: object) -> str:
        return _json(title=self._record.lyrics.title, artist=self._record.lyrics.artist, **content)

    def _opening(self, prompt: str, song: str) -> tuple[Message, ...]:
        language = self._record.lyrics.language
        system = _template(prompt).substitute(
            language=_source_name(language), target=language_name(self._record.target_language)
        )
        # Some chat templates insist that the user and the assistant take turns.
        read = Message("assistant", "I have read the song.")
        return Message("system", system), Message("user", song), read

    def _read_line(self, plan: LinePlan, glossary: dict[str, str], text: str) -> LineAnswer:
        reply = parse(text, LineAnalysis)
        proposed = [
            ProposedWord(
                surface=word.surface,
                base=word.base or None,
                reading=word.reading or None,
                pos=word.pos.lower() or None,
                meaning=word.meaning or None,
            )
            for word in reply.words
        ]
        split = reconcile(plan.text, self._record.lyrics.language, plan.written, proposed)
        warnings = []
        if split.repaired:
            warnings.append("The model's words did not make up the line; the dictionary fixed it.")
        if ignored := _ignored_term(reply.translation, glossary):
            warnings.append(f"The model did not follow the glossary: {ignored}.")
        return LineAnswer(
            translation=reply.translation,
            words=split.words,
            notes=tuple(Note(kind=note.kind, text=note.text) for note in reply.notes if note.text),
            warnings=tuple(warnings),
        )


def _read_summary(text: str) -> SummaryAnswer:
    reply = parse(text, SongSummary)
    summary = Summary(
        **reply.model_dump(exclude={"key_words", "terms"}),
        key_words=tuple(KeyWord(**each.model_dump()) for each in reply.key_words if each.word),
    )
    terms = (Term(**each.model_dump()) for each in reply.terms if each.term and each.use)
    return SummaryAnswer(summary=summary, terms=tuple(terms))


def _ignored_term(translation: str, glossary: dict[str, str]) -> str | None:
    for term, wanted in glossary.items():
        if wanted.casefold() not in translation.casefold():
            return f'"{term}" must be translated as "{wanted}"'
    return None


def _window_starts(texts: Sequence[str]) -> list[int]:
    starts, size = [0], 0
    for index, text in enumerate(texts):
        size += len(text) + _LINE_OVERHEAD
        if size > CONTEXT_CHARACTERS:
            starts.append(index)
            size = len(text) + _LINE_OVERHEAD
    return starts


def _source_name(language: str) -> str:
    # The source's script is visible in the lyrics, so plain "Chinese" is enough.
    names = {"und": "the language that you see", "zh": "Chinese"}
    return names.get(language) or language_name(language)


def _json(**fields: object) -> str:
    return json.dumps({name: value for name, value in fields.items() if value}, ensure_ascii=False)


@cache
def _template(name: str) -> Template:
    return Template((files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8"))
