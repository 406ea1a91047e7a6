"""Applies a person's corrections to a line, and adds a new one to those that it has."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from pipelines.song_analysis.item_requests import CorrectRequest
from pipelines.song_analysis.readings import lookup
from pipelines.song_analysis.readings.reconciliation import ProposedWord, fold, locate, reconcile
from pipelines.song_analysis.records import Correction, LineAnswer, LinePlan, MeaningFix, ReadingFix
from pipelines.song_analysis.result import CorrectedPart, Note, Word
from resources.errors import Refused
from resources.text import printable
from resources.translation import _

_LONGEST_TEXT = 2000
_SPLIT_MARKS = str.maketrans(dict.fromkeys("/／|｜", " "))


def stored_answer(plan: LinePlan, result: object) -> LineAnswer:
    """Return a line's stored answer, or the dictionary's words if it has none."""
    answer = LineAnswer.model_validate(result) if result else LineAnswer(words=plan.words)
    if answer.translation is not None:
        return answer
    # No model gave these meanings, and a dictionary's are those of the dictionary form.
    words = tuple(word.model_copy(update={"base_meaning": word.meaning}) for word in answer.words)
    return answer.model_copy(update={"words": words})


def apply(correction: Correction, answer: LineAnswer, language: str) -> LineAnswer:
    """Return the answer as corrected. A fix for a word that the line has lost is skipped."""
    words = _keeping(answer.words, correction.split) if correction.split else answer.words
    for reading in correction.readings:
        with suppress(Refused):
            words = lookup.with_reading(
                words, language, reading.reading, reading.word, is_stored=True
            )
    for meaning in correction.meanings:
        with suppress(Refused):
            words = _with_meaning(words, meaning)
    corrected = {
        "translation": correction.translation or answer.translation,
        "words": words,
        "notes": answer.notes if correction.notes is None else correction.notes,
    }
    return answer.model_copy(update=corrected)


def add(
    old: Correction, request: CorrectRequest, plan: LinePlan, answer: LineAnswer, language: str
) -> Correction:
    """Return `old` with what the request changes, or raise `Refused` if that does not fit."""
    new = _without(old, request.undo, request.word) if request.undo not in (None, "time") else old
    new = Correction() if request.clear else new

    def current() -> LineAnswer:
        return apply(new, answer, language)

    if request.translation is not None:
        new = new.model_copy(update={"translation": typed(request.translation, "translation")})
    if request.split is not None:
        split = _split(current().words, typed(request.split, "split"), plan, language)
        new = new.model_copy(update={"split": split})
    if request.reading is not None:
        reading = ReadingFix(reading=typed(request.reading, "reading"), word=request.word)
        lookup.with_reading(current().words, language, reading.reading, reading.word)
        # A reading of the whole line replaces all before it, and a word's replaces its own.
        readings = (each for each in new.readings if request.word not in (None, each.word))
        new = new.model_copy(update={"readings": (*readings, reading)})
    if request.meaning is not None:
        meaning = MeaningFix(word=request.word or "", meaning=typed(request.meaning, "meaning"))
        _with_meaning(current().words, meaning)
        meanings = (each for each in new.meanings if each.word != meaning.word)
        new = new.model_copy(update={"meanings": (*meanings, meaning)})
    if request.note is not None or request.remove_note:
        new = new.model_copy(update={"notes": _notes(current().notes, request)})
    return new


def _without(old: Correction, part: CorrectedPart | None, word: str | None) -> Correction:
    """Drop one correction: a part of the line, or the reading or meaning of one word."""
    kept: dict[CorrectedPart | None, dict[str, object]] = {
        "translation": {"translation": None},
        "reading": {"readings": tuple(each for each in old.readings if each.word != word)},
        "meaning": {"meanings": tuple(each for each in old.meanings if each.word != word)},
        "note": {"notes": None},
        "split": {"split": ()},
    }
    if (new := old.model_copy(update=kept[part])) == old:
        raise nothing_to_undo()
    return new


def nothing_to_undo() -> Refused:
    return Refused(_("The line has no such correction. It may have been undone already."))


def typed(text: str, what: str) -> str:
    """Return a person's text on one row, or raise `Refused` if it is empty or too long."""
    cleaned = printable(" ".join(text.split()))
    if not cleaned:
        raise Refused(f"The {what} is empty. To drop a correction, use --clear.")
    if len(cleaned) > _LONGEST_TEXT:
        raise Refused(
            _("The {what} is over the limit of {n:,} characters.", what=what, n=_LONGEST_TEXT)
        )
    return cleaned


def _with_meaning(words: Sequence[Word], fix: MeaningFix) -> tuple[Word, ...]:
    """Give the meaning to the form that was named: the sung one, the dictionary's, or both."""

    def corrected(word: Word) -> Word:
        forms = {"meaning": word.surface, "base_meaning": word.base or word.surface}
        named = {field: fix.meaning for field, form in forms.items() if fold(form) == wanted}
        if "base_meaning" in named and word.meaning == word.base_meaning:
            named["meaning"] = fix.meaning  # The old meaning stood for both forms.
        return word.model_copy(update={**named, "meaning_corrected": True}) if named else word

    wanted = fold(fix.word)
    result = tuple(corrected(word) if word.is_lexical else word for word in words)
    if all(new is old for new, old in zip(result, words, strict=True)):
        listed = ", ".join(word.surface for word in words if word.is_lexical)
        raise Refused(
            _(
                "'{word}' is not a word of the line. Its words are: {words}.",
                word=fix.word,
                words=listed,
            )
        )
    return result


def _notes(notes: Sequence[Note], request: CorrectRequest) -> tuple[Note, ...]:
    number = request.note_number
    if number is not None and not 1 <= number <= len(notes) + (request.note is not None):
        raise Refused(f"The line has no note {number}. It has {len(notes)}.")
    start, end = (0, len(notes)) if number is None else (number - 1, number)
    kind = notes[start].kind if start < len(notes) else "grammar"
    given = [] if request.note is None else [Note(kind=kind, text=typed(request.note, "note"))]
    return (*notes[:start], *given, *notes[end:])


def _split(words: Sequence[Word], split: str, plan: LinePlan, language: str) -> tuple[Word, ...]:
    """Return the line's words, with the part that `split` spells out split as it says."""
    pieces = [piece for piece in split.translate(_SPLIT_MARKS).split() if fold(piece)]
    spelled = locate(plan.text, ["".join(pieces)])
    offset = spelled[0].start if spelled else 0
    places = locate(plan.text[offset:], pieces)
    if not spelled or len(places) < len(pieces):
        raise Refused(
            _(
                "'{split}' is not in the line '{line}'. Copy its words, with / between them.",
                split=split,
                line=plan.text,
            )
        )
    wanted = {(offset + place.start, offset + place.end) for place in places}
    edges = {edge for span in _by_span(words) for edge in span}
    edges = {edge for edge in edges if not offset < edge < spelled[0].end}.union(*wanted)
    proposed = [
        ProposedWord(surface=plan.text[start:end]) for start, end in pairwise(sorted(edges))
    ]
    found = reconcile(plan.text, language, plan.written, proposed).words
    if missing := wanted - _by_span(found).keys():
        piece = plan.text[slice(*min(missing))]
        raise Refused(
            _("'{word}' cannot stand alone here, since its reading cannot be divided.", word=piece)
        )
    return found


def _keeping(answered: Sequence[Word], split: Sequence[Word]) -> tuple[Word, ...]:
    """Return the words of `split`, taking the answer's own wherever the two agree."""
    known = _by_span(answered)
    return tuple(known.get(span, word) for span, word in _by_span(split).items())


def _by_span(words: Sequence[Word]) -> dict[tuple[int, int], Word]:
    edges = accumulate((len(word.surface) for word in words), initial=0)
    return dict(zip(pairwise(edges), words, strict=True))
