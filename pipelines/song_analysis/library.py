"""The words of all songs together: their table, their deck, and where one of them is sung."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from pipelines.song_analysis import assembly
from pipelines.song_analysis.exports.entries import VocabularyEntry, entries
from pipelines.song_analysis.exports.options import DEFAULTS, ExportOptions
from pipelines.song_analysis.exports.text import translation
from pipelines.song_analysis.exports.vocabulary import across, to_csv
from pipelines.song_analysis.readings.reconciliation import fold
from pipelines.song_analysis.records import SongRecord
from pipelines.song_analysis.result import Song
from pipelines.song_analysis.states import SongState
from pipelines.song_analysis.tables import analysis_jobs
from resources.digest import digest
from resources.frozen import Frozen
from resources.home import Home
from resources.system.files import write_or_explain

if TYPE_CHECKING:
    import pandas as pd

jobs = analysis_jobs.c


@dataclass(frozen=True)
class Vocabulary:
    words: "pd.DataFrame"
    songs: int
    path: Path


class Occurrence(Frozen):
    """A line that has a word. `meaning` belongs to `word`, and `sung_meaning` to `sung_form`."""

    language: str
    word: str
    reading: str
    meaning: str
    sung_form: str
    sung_meaning: str
    song: str
    id: str
    number: int
    line: str
    translation: str


def write_vocabulary(
    home: Home, folder: Path | None = None, options: ExportOptions = DEFAULTS
) -> Vocabulary:
    credits_by_song = []

    def songs(tx: sa.Connection) -> Iterator[Song]:
        for song in _newest_versions(tx):
            credits_by_song.append(song.credits)
            yield song

    with home.store.read() as tx:
        words = across(songs(tx), options)
    path = (folder or home.results) / "vocabulary.csv"
    credits = sorted(set().union(*credits_by_song))
    write_or_explain(path, to_csv(words.columns, words.itertuples(index=False), credits))
    return Vocabulary(words, len(credits_by_song), path)


def write_deck(home: Home, folder: Path | None, options: ExportOptions) -> Path:
    from pipelines.song_analysis.exports.anki import to_library_deck

    with home.store.read() as tx:
        songs = list(_newest_versions(tx))
        audio = {song.id: SongRecord.load(tx, song.id).playable_audio() for song in songs}
    content = to_library_deck(songs, options, {key: path for key, path in audio.items() if path})
    path = (folder or home.results) / "vocabulary.apkg"
    write_or_explain(path, content)
    return path


def find_word(home: Home, typed: str) -> list[Occurrence]:
    """Find a word by any form or reading. If there is none, find the words that contain it."""
    wanted = fold(typed)
    with home.store.read() as tx:
        sung = [(song, entry) for song in _newest_versions(tx) for entry in entries(song)]
    exact, containing = set(), set()
    for song, entry in sung if wanted else ():
        forms = {fold(entry.word), *(fold(word.surface) for _, word in entry.uses)}
        if wanted in {*forms, fold(entry.reading), _without_accents(entry.romanization)}:
            exact.add(_identity(song, entry))
        elif any(wanted in form for form in forms):
            containing.add(_identity(song, entry))
    found = (use for use in sung if _identity(*use) in (exact or containing))
    return [occurrence for use in found for occurrence in _occurrences(*use)]


def _identity(song: Song, entry: VocabularyEntry) -> tuple[str, str, str]:
    return song.language, entry.word, entry.reading


def _occurrences(song: Song, entry: VocabularyEntry) -> Iterator[Occurrence]:
    first_uses = {line.text: (line, word) for line, word in reversed(entry.uses)}
    for line, word in sorted(first_uses.values(), key=lambda use: use[0].number):
        yield Occurrence(
            language=song.language,
            word=entry.word,
            reading=entry.reading,
            meaning=word.dictionary_form_meaning or entry.meaning,
            sung_form=word.surface,
            sung_meaning=word.sung_form_meaning or "",
            song=song.title,
            id=song.id,
            number=line.number,
            line=line.text,
            translation=translation(line),
        )


def _without_accents(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", text.casefold())))


def _newest_versions(tx: sa.Connection) -> Iterator[Song]:
    """Yield the newest version of each song, preferring one that a model analysed."""
    finished = sa.select(jobs.id).where(jobs.state.in_((SongState.SUCCEEDED, SongState.PARTIAL)))
    seen: set[str] = set()
    for job_id in tx.scalars(finished.order_by(jobs.model.is_(None), jobs.created_at.desc())).all():
        record = SongRecord.load(tx, job_id)
        names = {digest([line.text for line in record.lyrics.lines]), record.source or job_id}
        if seen.isdisjoint(names):
            yield assembly.assemble(tx, record)
        seen |= names
