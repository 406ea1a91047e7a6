"""Check a model's split of a line against the line and the dictionaries, and mend it."""

from collections.abc import Sequence

from pipelines.song_analysis.readings.chinese import words as chinese
from pipelines.song_analysis.readings.editing import reread
from pipelines.song_analysis.readings.japanese import candidates
from pipelines.song_analysis.readings.japanese import words as japanese
from pipelines.song_analysis.readings.locating import Place, fold, locate
from pipelines.song_analysis.readings.lookup import look_up, usable, with_meaning
from pipelines.song_analysis.readings.scripts import primary
from pipelines.song_analysis.readings.spans import Spans, reader_of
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
    line = Spans(look_up(text, language, written), language)
    places = locate(text, [proposal.surface for proposal in proposed])
    mended = len(places) < sum(bool(fold(proposal.surface)) for proposal in proposed)
    mended |= fold(text) != "".join(fold(text[place.start : place.end]) for place in places)

    words: list[Word] = []
    position = 0
    for start, end, indexes in _around_written(places, usable(written, text)):
        words += (with_meaning(word, language) for word in line.between(position, start))
        words.append(_chosen(line.as_one(start, end), [proposed[i] for i in indexes], language))
        position = end
    words += (with_meaning(word, language) for word in line.between(position, len(text)))
    return Reconciled(words=tuple(words), mended=mended)


def _around_written(
    places: Sequence[Place], written: Sequence[WrittenReading]
) -> list[tuple[int, int, list[int]]]:
    """Spans with their proposals, widened and joined so that none cuts a written reading."""
    spans: list[tuple[int, int, list[int]]] = []
    for place in places:
        start = next((r.start for r in written if r.start < place.start < r.end), place.start)
        end = next((r.end for r in written if r.start < place.end < r.end), place.end)
        if spans and start < spans[-1][1]:
            start, _, indexes = spans.pop()
            spans.append((start, end, [*indexes, place.index]))
        else:
            spans.append((start, end, [place.index]))
    return spans


def _chosen(word: Word, proposals: Sequence[ProposedWord], language: str) -> Word:
    if len(proposals) > 1:
        meanings = "; ".join(filter(None, (proposal.meaning for proposal in proposals)))
        proposals = [ProposedWord(surface=word.surface, meaning=meanings)]
    proposal = proposals[0]
    if proposal.reading and (reading := _allowed(word, proposal.reading, language)):
        word = reread(word, reading, "model")
        if reading not in word.candidates:
            word = word.model_copy(update={"candidates": (*word.candidates, reading)})
    given = {"base": proposal.base, "pos": proposal.pos, "meaning": proposal.meaning}
    update = {field: value.strip() for field, value in given.items() if value and value.strip()}
    word = word.model_copy(update=update)
    return word if "meaning" in update else with_meaning(word, language)


def _allowed(word: Word, reading: str, language: str) -> str | None:
    if word.reading_source == "file" or not candidates.needs_reading(word.surface):
        return None
    reader = reader_of(word, language)
    if reader == "ja":
        return japanese.allowed(word, reading)
    return chinese.allowed(word, reading) if reader == "zh" else None
