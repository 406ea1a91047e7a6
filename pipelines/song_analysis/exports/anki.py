"""Export vocabulary as an Anki deck that a later export updates in place."""

import hashlib
import html
import io
import itertools
import json
import re
import sqlite3
import time
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from pipelines.song_analysis.exports.entries import VocabularyEntry, entries
from pipelines.song_analysis.exports.line_audio import LineAudio
from pipelines.song_analysis.exports.options import ExportOptions
from pipelines.song_analysis.exports.text import one_row, translation
from pipelines.song_analysis.readings.display import reading_remark
from pipelines.song_analysis.readings.reconciliation import fold
from pipelines.song_analysis.result import Song
from resources.errors import MissingExtra

# Anki updates a note only while its type keeps the same id and the same fields.
_NOTE_TYPE_ID = 1_786_204_913
_FIELDS = ("Word", "Reading", "Meaning", "Part of speech", "Line", "Translation", "Source")
_LIBRARY = "All songs"
_MOST_SONGS_NAMED = 5

_FRONT = '<div class="word">{{Word}}</div><div class="line">{{Line}}</div>'
_BACK = (
    '{{FrontSide}}<hr id="answer"><div class="reading">{{Reading}}</div>'
    '<div class="meaning" dir="auto">{{Meaning}}</div><div class="small">{{Part of speech}}</div>'
    '<div class="translation" dir="auto">{{Translation}}</div><div class="small">{{Source}}</div>'
)

# A word as one song has it.
_Use = tuple[Song, VocabularyEntry]


@dataclass(frozen=True)
class _Note:
    """`identity` makes the note's guid, so its recipe can never change."""

    identity: tuple[str | int, ...]
    uses: Sequence[_Use]

    def quoted(self) -> list[_Use]:
        """Return the uses whose lines the note quotes: one for each of the word's readings."""
        by_reading: dict[str, _Use] = {}
        best_first = sorted(
            self.uses, key=lambda use: (not use[1].is_corrected, not use[1].meaning)
        )
        for song, entry in best_first:
            if entry.reading or not by_reading:
                by_reading.setdefault(entry.reading, (song, entry))
        return list(by_reading.values())


def to_deck(song: Song, options: ExportOptions, audio: Path | None) -> bytes:
    # Not `song.id`, which changes when a lyric is edited.
    identity = (song.title, song.artist or "", song.language, song.to)
    notes = []
    homographs: Counter[str] = Counter()
    for entry in entries(song):
        # Nor the reading, so that correcting one keeps the card and its history. Words that are
        # left out are counted too, so that leaving one out gives no other its identity.
        spelling = entry.word.casefold()
        homographs[spelling] += 1
        if entry.needs_card(options):
            notes.append(_Note((*identity, spelling, homographs[spelling]), [(song, entry)]))
    return _package(
        identity, _song_name(song), song.credits, notes, {song.id: audio} if audio else {}
    )


def to_library_deck(
    songs: Iterable[Song], options: ExportOptions, recordings: Mapping[str, Path]
) -> bytes:
    """One note for each spelling of a language, starting with those that most songs have."""
    words: dict[tuple[str, str], list[_Use]] = defaultdict(list)
    for song in songs:
        for entry in entries(song):
            if entry.needs_card(options):
                words[song.language, entry.word.casefold()].append((song, entry))
    commonest = sorted(words, key=lambda word: -len(words[word]))
    notes = [_Note((_LIBRARY, *word), words[word]) for word in commonest]
    credits = sorted({each for uses in words.values() for song, _ in uses for each in song.credits})
    return _package((_LIBRARY,), _LIBRARY, credits, notes, recordings)


def _package(
    identity: Sequence[str],
    name: str,
    credits: Sequence[str],
    notes: Sequence[_Note],
    recordings: Mapping[str, Path],
) -> bytes:
    try:
        import genanki
    except ImportError as error:
        raise MissingExtra("An Anki deck", "anki") from error

    audio = LineAudio(recordings)
    for song, entry in (use for note in notes for use in note.quoted()):
        audio.want(song, entry.example[0])
    audio.cut()
    note_type = genanki.Model(
        _NOTE_TYPE_ID,
        "Backline word",
        fields=[{"name": name} for name in _FIELDS],
        templates=[{"name": "Recognise", "qfmt": _FRONT, "afmt": _BACK}],
        css=files(__package__).joinpath("anki.css").read_text(encoding="utf-8"),
    )
    deck_id = int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:6])
    description = _escape_rows([*credits, *audio.problems])
    # A double colon in a title would start a subdeck.
    deck = genanki.Deck(deck_id, f"Backline::{re.sub(':+', ':', name)}", description)
    for position, note in enumerate(notes):
        guid = genanki.guid_for(*note.identity)
        fields, tags = (
            _fields(note, audio),
            sorted({tag for use in note.uses for tag in _tags(*use)}),
        )
        deck.add_note(genanki.Note(note_type, fields, tags=tags, guid=guid, due=position))

    # genanki's own `write_to_file` leaves a temporary file behind on every call.
    now = time.time()
    with closing(sqlite3.connect(":memory:")) as collection:
        ids = itertools.count(int(now * 1000))
        genanki.Package(deck).write_to_db(collection.cursor(), now, ids)
        collection.commit()
        database = collection.serialize()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("collection.anki2", database)
        package.writestr("media", json.dumps(dict(enumerate(audio.files))))
        for number, snippet in enumerate(audio.files.values()):
            package.writestr(str(number), snippet)
    return content.getvalue()


def _fields(note: _Note, audio: LineAudio) -> list[str]:
    uses, quoted = note.uses, note.quoted()
    senses = [_sense(song, entry, audio) for song, entry in quoted]
    if len(senses) > 1:  # Numbers keep each reading with its meaning and its line.
        senses = [[f"{n}. {part}" for part in sense] for n, sense in enumerate(senses, 1)]
    names = [*dict.fromkeys(_song_name(song) for song, _ in (*quoted, *uses))]
    more = ["…"] if len(names) > _MOST_SONGS_NAMED else []
    credits = dict.fromkeys(each for song, _ in quoted for each in song.credits)
    return [
        _in_language(uses[0][0], _escape(uses[0][1].word)),
        *map("<br>".join, zip(*senses, strict=True)),
        _escape_rows([*names[:_MOST_SONGS_NAMED], *more, *credits]),
    ]


def _sense(song: Song, entry: VocabularyEntry, audio: LineAudio) -> list[str]:
    """Return the fields from Reading to Translation."""
    line, sung = entry.example
    quoted = "".join(
        f"<b>{_escape(word.surface)}</b>" if word is sung else _escape(word.surface)
        for word in line.words
    )
    # Pinyin comes twice, by syllable and by word. The later spelling is enough.
    spellings = {fold(each): each for each in (entry.reading, entry.romanization) if each}
    sounds = " · ".join(spellings.values())
    if not sounds and sung.reading:
        sounds = f"{sung.surface}: {sung.reading}"
    meanings = [entry.gloss]
    if entry.meaning and sung.sung_form_meaning:
        meanings.append(f"{sung.surface}: {sung.sung_form_meaning}")
    # In the Line field, since a new field would stop Anki from updating earlier notes.
    sound = f" [sound:{name}]" if (name := audio.name(song, line)) else ""
    return [
        _escape_rows(filter(None, (sounds, reading_remark(sung)))),
        _escape_rows(meanings),
        _escape(entry.pos),
        _in_language(song, quoted) + sound,
        _escape(translation(line)),
    ]


def _tags(song: Song, entry: VocabularyEntry) -> Iterator[str]:
    for group, name in (("language", song.language), ("song", song.title), ("pos", entry.pos)):
        if name := re.sub(r"[\W_]+", "_", name).strip("_"):
            yield f"backline::{group}::{name}"
    if song.summary and any(key.word == entry.word for key in song.summary.key_words):
        yield "backline::key_word"
    if entry.is_function_word:
        yield "backline::function_word"


def _in_language(song: Song, markup: str) -> str:
    return f'<span lang="{html.escape(song.language)}" dir="auto">{markup}</span>'


def _song_name(song: Song) -> str:
    return one_row(f"{song.title} ({song.artist})" if song.artist else song.title)


def _escape_rows(rows: Iterable[str]) -> str:
    return _escape("\n".join(rows))


def _escape(text: str) -> str:
    """Escape what Anki interprets: HTML, [sound:…], [latex] and the field separator 0x1f."""
    escaped = html.escape(text).replace("[", "&#91;")
    return escaped.replace("\x1f", " ").replace("\x00", " ").replace("\n", "<br>")
