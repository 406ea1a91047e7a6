"""Check a model's split of a line against the line and the dictionaries, and mend it."""

from collections.abc import Sequence

from pipelines.song_analysis.readings import korean
from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.editing import merged, reread
from pipelines.song_analysis.readings.japanese import candidates
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.locating import Place, fold, locate
from pipelines.song_analysis.readings.lookup import with_meanings
from pipelines.song_analysis.readings.overlay import lay_over
from pipelines.song_analysis.readings.scripts import has_hangul, primary
from pipelines.song_analysis.readings.spans import Spans, reader_of, split
from pipelines.song_analysis.result import Word
from resources.frozen import Frozen
from resources.lyric_files.lyrics import WrittenReading


class ProposedWord(Frozen):
    """A word as a model gives it. Nothing in it is trusted."""

    surface: str
    base: str | None = None
    reading: str | None = None
    pos: str | None = None
    meaning: str | None = None


class Reconciled(Frozen):
    """`mended` says that a real word had to be filled in or dropped."""

    words: tuple[Word, ...]
    mended: bool


def reconcile(
    text: str, language: str, written: Sequence[WrittenReading], proposed: Sequence[ProposedWord]
) -> Reconciled:
    """The model's words where they fit, and the dictionary's elsewhere. They join to `text`."""
    language = primary(language)
    line = Spans(split(text, language), language)
    places = locate(text, [proposal.surface for proposal in proposed])
    mended = len(places) < sum(bool(fold(proposal.surface)) for proposal in proposed)
    mended |= fold(text) != "".join(fold(text[place.start : place.end]) for place in places)

    words: list[Word] = []
    position = 0
    for start, end, proposal in _readable(line, places, proposed):
        words += line.between(position, start)
        words.append(_chosen(merged(line.between(start, end)), proposal, language))
        position = end
    words += line.between(position, len(text))
    words = lay_over(words, language, written, "file")
    return Reconciled(words=with_meanings(words, language), mended=mended)


def _readable(
    line: Spans, places: Sequence[Place], proposed: Sequence[ProposedWord]
) -> list[tuple[int, int, ProposedWord]]:
    """Each proposal with its span. Halves of a word that is read as one are put together."""
    spans: list[tuple[int, int, ProposedWord]] = []
    for place in places:
        start, proposal = place.start, proposed[place.index]
        if spans and spans[-1][1] == start and line.is_read_as_one(spans[-1][0], start, place.end):
            start, _, half = spans.pop()
            proposal = ProposedWord(
                surface=half.surface + proposal.surface,
                reading=(half.reading or "") + (proposal.reading or ""),
            )
        spans.append((start, place.end, proposal))
    return spans


def _chosen(word: Word, proposal: ProposedWord, language: str) -> Word:
    if proposal.reading and (reading := _allowed(word, proposal.reading, language)):
        word = reread(word, reading, "model")
        if reading not in word.candidates:
            word = word.model_copy(update={"candidates": (*word.candidates, reading)})
    given = {"base": proposal.base, "pos": proposal.pos, "meaning": proposal.meaning}
    return word.model_copy(
        update={field: value.strip() for field, value in given.items() if value and value.strip()}
    )


def _allowed(word: Word, reading: str, language: str) -> str | None:
    if all(map(has_hangul, word.surface)):
        return korean.allowed(word, reading)
    if not (candidates.needs_reading(word.surface) and word.surface.isprintable()):
        return None
    reader = reader_of(word, language)
    if reader == "ja":
        return japanese.allowed(word, reading)
    return chinese.allowed(word, reading) if reader == "zh" else None
