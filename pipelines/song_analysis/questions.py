"""Builds the prompts for a song, and parses the model's replies into answers."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from string import Template
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pipelines.song_analysis.readings.reconciliation import ProposedWord, fold, reconcile
from pipelines.song_analysis.records import (
    Guidance,
    LineAnswer,
    LinePlan,
    RevisedLine,
    SongRecord,
    SummaryAnswer,
    Term,
)
from pipelines.song_analysis.reply_checks import ReplyChecks, check_length, check_not_declined
from pipelines.song_analysis.result import KeyWord, Level, Note, Summary, Word
from pipelines.song_analysis.term_matching import TermIndex
from resources.frozen import Frozen
from resources.languages import language_name
from resources.llm.messages import Message, Prompt, Question
from resources.llm.replies import Malformed, Shape, parse
from resources.translation import N_

# A longer song is shown in windows of this size, so that the cost per line stays level.
CONTEXT_CHARACTERS = 4000
SUMMARY_CHARACTERS = 12_000
_CONTEXT_LINES = 2
_LINE_OVERHEAD = 4
_LEVELS = {
    "beginner": "The learner is a beginner: explain basic grammar too, in simple words.",
    "intermediate": "The learner is intermediate: skip basic grammar, and explain the rest.",
    "advanced": "The learner is advanced: note only nuance, wordplay, and rare or literary usage.",
}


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
    base_meaning: Short = ""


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


class RevisedLineReply(Frozen):
    line: Sentence = ""
    translation: Sentence = ""


class SentenceReply(Frozen):
    lines: Annotated[tuple[RevisedLineReply, ...], _size(maxItems=4)] = ()


class SongSummary(Frozen):
    theme: Annotated[Sentence, Field(min_length=1)]
    story: Annotated[str, _size(maxLength=800)] = ""
    difficulty: Annotated[Level, _lower]
    difficulty_reason: Sentence = ""
    key_words: Annotated[tuple[KeyWordReply, ...], _size(maxItems=8)] = ()
    terms: Annotated[tuple[TermReply, ...], _size(maxItems=8)] = ()
    sentences: Annotated[tuple[SentenceReply, ...], _size(maxItems=12)] = ()


@dataclass(frozen=True)
class Translated:
    """A line's translation so far. It is fixed if a person typed it or gave a hint for it."""

    translation: str | None
    is_fixed: bool = False


class Questions:
    """The questions about one song. All lines of a window share every message but the last."""

    def __init__(self, record: SongRecord) -> None:
        self._record = record
        self._texts = [line.text for line in record.lyrics.lines]
        self._window_starts = _window_starts(self._texts)
        self._prefix = cache(self._prefix_of_window)
        self._checks = ReplyChecks(
            record.lyrics.language, record.target_language, TermIndex(record.glossary.values())
        )

    def about_line(self, plan: LinePlan) -> Question[LineAnswer]:
        glossary = self._record.indexed_glossary.entries_in(plan.text)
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
        usual_tokens = 150 + 48 * sum(word.is_lexical for word in plan.words)
        return Question(
            Prompt((*self._prefix(window), Message("user", line)), LineAnalysis, usual_tokens),
            read=partial(self._read_line, plan, glossary, window),
            flaw=lambda answer: _ignored_term(answer.translation or "", glossary),
        )

    def about_song(self, lines: Mapping[str, Translated]) -> Question[SummaryAnswer]:
        """Build the summary question from each distinct line's translation."""
        texts = _without_repeated_passages(self._texts)
        size = sum(len(text) + len(lines[text].translation or "") for text in texts)
        song = self._song(
            lines=[
                {"line": text, "translation": lines[text].translation}
                | ({"fixed": True} if lines[text].is_fixed else {})
                for text in texts[:: math.ceil(size / SUMMARY_CHARACTERS) or 1]
            ],
            glossary=self._record.glossary,
        )
        messages = (*self._opening("summary", song), Message("user", "Now write the summary."))
        prompt = Prompt(messages, SongSummary, usual_tokens=600)
        return Question(prompt, read=partial(self._read_summary, lines))

    def _shown_in(self, window: int) -> list[str]:
        start, end = [*self._window_starts, len(self._texts)][window : window + 2]
        return self._texts[max(start - _CONTEXT_LINES, 0) : end + _CONTEXT_LINES]

    def _prefix_of_window(self, window: int) -> tuple[Message, ...]:
        return self._opening("line", self._song(lyrics=self._shown_in(window)))

    def _song(self, **content: object) -> str:
        return _json(title=self._record.lyrics.title, artist=self._record.lyrics.artist, **content)

    def _opening(self, prompt: str, song: str) -> tuple[Message, ...]:
        language = self._record.lyrics.language
        system = _template(prompt).substitute(
            language=_source_name(language),
            target=language_name(self._record.target_language),
            guidance="".join(f"\n{each}\n" for each in _paragraphs(self._record.guidance)),
        )
        # Some chat templates insist that the user and the assistant take turns.
        read = Message("assistant", "I have read the song.")
        return Message("system", system), Message("user", song), read

    def _read_line(
        self, plan: LinePlan, glossary: dict[str, str], window: int, text: str
    ) -> LineAnswer:
        reply = _parse(text, LineAnalysis)
        self._checks.check_line(
            plan.text,
            reply.translation,
            [Word(surface=word.surface, pos=word.pos.lower()) for word in reply.words],
            other_lines=set(self._shown_in(window)) - {plan.text},
            romanization="".join(word.romanization or "" for word in plan.words),
        )
        proposed = [
            ProposedWord(
                surface=word.surface,
                base=word.base or None,
                reading=word.reading or None,
                pos=word.pos.lower() or None,
                meaning=word.meaning or word.base_meaning or None,
                base_meaning=word.base_meaning or None,
            )
            for word in reply.words
        ]
        split = reconcile(plan.text, self._record.lyrics.language, plan.written, proposed)
        warnings = []
        if split.repaired:
            warnings.append(
                N_("The model's words did not make up the line; the dictionary fixed it.")
            )
        if ignored := _ignored_term(reply.translation, glossary):
            warnings.append(
                N_("The model did not follow the glossary: {terms}.").format(terms=ignored)
            )
        return LineAnswer(
            translation=reply.translation,
            words=split.words,
            notes=tuple(Note(kind=note.kind, text=note.text) for note in reply.notes if note.text),
            warnings=tuple(warnings),
        )

    def _read_summary(self, lines: Mapping[str, Translated], text: str) -> SummaryAnswer:
        reply = _parse(text, SongSummary)
        if not (reply.story and reply.key_words):
            check_not_declined(f"{reply.theme} {reply.story}")
        self._checks.check_script(f"{reply.theme} {reply.story}")
        summary = Summary(
            **reply.model_dump(exclude={"key_words", "terms", "sentences"}),
            key_words=tuple(KeyWord(**each.model_dump()) for each in reply.key_words if each.word),
        )
        terms = (Term(**each.model_dump()) for each in reply.terms if each.term and each.use)
        sentences = []
        for sentence in reply.sentences:
            with suppress(Malformed):  # The lines keep the translations that they have.
                sentences.append(self._revised(sentence, lines))
        return SummaryAnswer(summary=summary, terms=tuple(terms), sentences=tuple(sentences))

    def _revised(
        self, sentence: SentenceReply, lines: Mapping[str, Translated]
    ) -> tuple[RevisedLine, ...]:
        """Return a sentence's lines, or raise `Malformed` unless every one of them is usable."""
        spellings = {fold(text): text for text in lines}
        revised = []
        for given in sentence.lines:
            text = given.line if given.line in lines else spellings.get(fold(given.line))
            if text is None or (old := lines[text].translation) is None:
                raise Malformed("it is not a translated line")
            new = None if lines[text].is_fixed or given.translation == old else given.translation
            if new is not None:
                check_not_declined(new, is_whole_reply=False)
                self._checks.check_translation(text, new)
            revised.append(RevisedLine(text=text, old=old, new=new))
        whole = " ".join(line.text for line in revised)
        translation = " ".join(line.new or line.old for line in revised)
        check_length(whole, translation)
        glossary = self._record.indexed_glossary.entries_in(whole)
        if len(revised) < 2 or _ignored_term(translation, glossary):
            raise Malformed("it is one line, or ignores the glossary")
        return tuple(revised)


def _parse(text: str, shape: type[Shape]) -> Shape:
    """Parse a reply. One in prose may be a refusal, which has its own reason."""
    if "{" not in text:
        check_not_declined(text)
    return parse(text, shape)


def _paragraphs(guidance: Guidance) -> Iterator[str]:
    if guidance.level:
        yield _LEVELS[guidance.level]
    if guidance.instructions:
        yield (
            "The learner adds these instructions. Follow them, but keep to the JSON format above:"
            f"\n{guidance.instructions}"
        )


def _without_repeated_passages(texts: Sequence[str]) -> list[str]:
    """Drop each repeated line, unless it meets a neighbour that it has not met before."""
    first_seen: dict[tuple[str, ...], int] = {}
    for index in range(len(texts)):
        first_seen.setdefault(tuple(texts[index : index + 2]), index)
    kept = {index + n for pair, index in first_seen.items() if len(pair) == 2 for n in (0, 1)}
    return [texts[index] for index in sorted(kept | {0})]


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
