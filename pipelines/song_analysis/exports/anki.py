"""Export a song's vocabulary as an Anki deck that a later export updates in place."""

import hashlib
import html
import io
import itertools
import re
import sqlite3
import time
import zipfile
from collections import Counter
from contextlib import closing
from importlib.resources import files

from pipelines.song_analysis.exports.entries import VocabularyEntry, entries
from pipelines.song_analysis.exports.text import one_row, translation
from pipelines.song_analysis.result import Song
from resources.errors import MissingExtra

# Anki updates a note only while its type keeps the same id and the same fields.
_NOTE_TYPE_ID = 1_786_204_913
_FIELDS = ("Word", "Reading", "Meaning", "Part of speech", "Line", "Translation", "Source")

_FRONT = '<div class="word">{{Word}}</div><div class="line">{{Line}}</div>'
_BACK = (
    '{{FrontSide}}<hr id="answer"><div class="reading">{{Reading}}</div>'
    '<div class="meaning" dir="auto">{{Meaning}}</div><div class="small">{{Part of speech}}</div>'
    '<div class="translation" dir="auto">{{Translation}}</div><div class="small">{{Source}}</div>'
)


def to_deck(song: Song) -> bytes:
    try:
        import genanki
    except ImportError as error:
        raise MissingExtra("An Anki deck", "anki") from error

    note_type = genanki.Model(
        _NOTE_TYPE_ID,
        "Backline word",
        fields=[{"name": name} for name in _FIELDS],
        templates=[{"name": "Recognise", "qfmt": _FRONT, "afmt": _BACK}],
        css=files(__package__).joinpath("anki.css").read_text(encoding="utf-8"),
    )
    # Not `song.id`, which changes when a lyric is edited.
    identity = (song.title, song.artist or "", song.language, song.to)
    deck = genanki.Deck(_deck_id(*identity), _deck_name(song), _escape("\n".join(song.credits)))
    homographs: Counter[str] = Counter()
    for position, entry in enumerate(entries(song)):
        # Nor the reading, so that correcting one keeps the card and its history.
        spelling = entry.word.casefold()
        homographs[spelling] += 1
        guid = genanki.guid_for(*identity, spelling, homographs[spelling])
        deck.add_note(genanki.Note(note_type, _fields(song, entry), guid=guid, due=position))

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
        package.writestr("media", "{}")
    return content.getvalue()


def _fields(song: Song, entry: VocabularyEntry) -> list[str]:
    def in_language(markup: str) -> str:
        return f'<span lang="{html.escape(song.language)}" dir="auto">{markup}</span>'

    line, sung = entry.example
    quoted = "".join(
        f"<b>{_escape(word.surface)}</b>" if word is sung else _escape(word.surface)
        for word in line.words
    )
    sounds = " · ".join(dict.fromkeys(filter(None, (entry.reading, entry.romanization))))
    if not sounds and sung.reading:
        sounds = f"{sung.surface}: {sung.reading}"
    return [
        in_language(_escape(entry.word)),
        _escape(sounds),
        _escape(entry.meaning),
        _escape(entry.pos),
        in_language(quoted),
        _escape(translation(line)),
        _escape("\n".join([_song_name(song), *song.credits])),
    ]


def _song_name(song: Song) -> str:
    return one_row(f"{song.title} ({song.artist})" if song.artist else song.title)


def _deck_name(song: Song) -> str:
    """Return the deck's name, without double colons from the title, which start a subdeck."""
    return f"Backline::{re.sub(':+', ':', _song_name(song))}"


def _deck_id(*identity: str) -> int:
    return int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:6])


def _escape(text: str) -> str:
    """Escape what Anki interprets: HTML, [sound:…], [latex] and the field separator 0x1f."""
    escaped = html.escape(text).replace("[", "&#91;")
    return escaped.replace("\x1f", " ").replace("\x00", " ").replace("\n", "<br>")
