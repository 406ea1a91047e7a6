import io
import json
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing

import pytest

from pipelines.song_analysis.exports import render
from resources.errors import MissingExtra
from tests.pipelines.song_analysis.exports.songs import (
    CREDIT,
    furusato,
    line_of,
    saying_everywhere,
    song,
    word,
)


def query(song, sql):
    with (
        zipfile.ZipFile(io.BytesIO(render(song, "anki"))) as package,
        closing(sqlite3.connect(":memory:")) as collection,
    ):
        collection.deserialize(package.read("collection.anki2"))
        return collection.execute(sql).fetchall()


def notes(song):
    return [fields.split("\x1f") for (fields,) in query(song, "select flds from notes order by id")]


def identities(song):
    return query(song, "select guid, mid, did from notes join cards on nid = notes.id order by nid")


def test_a_note_quotes_the_line_with_its_word_marked():
    deck = notes(furusato().model_copy(update={"credits": (CREDIT,)}))
    assert len(deck) == 6
    assert deck[2] == [
        '<span lang="ja" dir="auto">山</span>',
        "やま · yama",
        "mountain",
        "noun",
        '<span lang="ja" dir="auto">兎追い、<b>山</b></span>',
        "Chasing rabbits, the mountain",
        f"故郷 (文部省唱歌)<br>{CREDIT}",
    ]


def test_a_note_keeps_its_identity_through_edits_corrections_and_another_model():
    before = song(line_of(word("故郷", "こきょう", meaning="birthplace")))
    edited = line_of(word("故郷", "ふるさと", meaning="home"), word("へ"))
    assert identities(song(edited, id="s2", model="other"))[:1] == identities(before)


def test_homographs_and_other_songs_do_not_overwrite_a_note():
    twice = line_of(word("还", "hái"), word("还", "huán"))
    found = identities(song(twice)) + identities(song(twice, title="Another"))
    assert len({guid for guid, _, _ in found}) == 4


def test_text_is_neither_html_nor_an_anki_command():
    [fields, _] = notes(saying_everywhere("<script>x</script>[sound:a.mp3]\x1f!"))
    assert len(fields) == 7
    for field in fields:
        assert "&lt;script&gt;" in field
        assert "<script" not in field
        assert "[" not in field


def test_a_title_makes_one_deck_under_backline():
    [(decks,)] = query(song(line_of(word("山")), title="A::B:::C"), "select decks from col")
    [name] = {deck["name"] for deck in json.loads(decks).values()} - {"Default"}
    assert name.split("::") == ["Backline", "A:B:C"]


def test_no_temporary_file_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    render(furusato(), "anki")
    assert list(tmp_path.iterdir()) == []


def test_without_genanki_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "genanki", None)
    with pytest.raises(MissingExtra, match="'anki' extra"):
        render(furusato(), "anki")
