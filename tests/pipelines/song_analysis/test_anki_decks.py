"""Decks as Anki's own importer reads them. The meanings here are model-written."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from anki.collection import (
    Collection,
    ImportAnkiPackageOptions,
    ImportAnkiPackageRequest,
)

from tests.releases import make_home
from tests.support.fakes.model_server import answer, completion
from tests.support.tones import tone

WORDS = {
    "君": ("君", "きみ", "pronoun", "you", ""),
    "に": ("に", "に", "particle", "to", ""),
    "を": ("を", "を", "noun", "object marker", ""),
    "言えなかった": ("言う", "いえなかった", "verb", "could not say", "to say"),
    "待つ": ("待つ", "まつ", "verb", "to wait", ""),
    "山": ("山", "やま", "noun", "mountain", ""),
}
FIELDS = ("base", "reading", "pos", "meaning", "base_meaning")


class Anki:
    def __init__(self, folder):
        self.collection = Collection(str(folder / "collection.anki2"))

    def load(self, path):
        """Import a deck, and return how many notes were added and how many updated."""
        request = ImportAnkiPackageRequest(
            package_path=str(path), options=ImportAnkiPackageOptions()
        )
        log = self.collection.import_anki_package(request).log
        return len(log.new), len(log.updated)

    def notes(self, search=""):
        found = map(self.collection.get_note, self.collection.find_notes(search))
        return {re.sub("<.*?>", "", note["Word"]): note for note in found}


@pytest.fixture
def anki(tmp_path):
    opened = Anki(tmp_path)
    yield opened
    opened.collection.close()


@pytest.fixture
def analyse(backline, model):
    def analyse(name, *lines, fields=FIELDS):
        def script(request):
            sung = re.findall("|".join(WORDS), request.line or "")
            words = [{"surface": s, **dict(zip(fields, WORDS[s], strict=False))} for s in sung]
            return request.line and completion(answer(request, words=words))

        model.script = script
        return backline.json("song", backline.write(lines, f"{name}.lrc")).item["id"]

    return analyse


def deck_of(backline, song_id, *flags):
    return backline.json("export", song_id, "--format=anki", *flags).item["files"]["anki"]


def next_second():
    """Anki updates a note only from a newer one, and counts in seconds."""
    time.sleep(1 - time.time() % 1)


def test_each_meaning_is_with_its_own_form_and_function_words_are_left_out(backline, analyse, anki):
    song_id = analyse("Two words", "君に言えなかった", "君を待つ")

    assert anki.load(deck_of(backline, song_id)) == (3, 0)

    assert anki.notes()["言う"]["Meaning"] == "to say<br>言えなかった: could not say"
    assert list(anki.notes("tag:backline::pos::verb tag:backline::song::Two_words")) == [
        "言う",
        "待つ",
    ]
    anki.load(deck_of(backline, song_id, "--function-words"))
    assert list(anki.notes("tag:backline::function_word")) == ["に", "を"]


def test_a_reply_with_one_meaning_keeps_it_with_the_sung_form(backline, analyse, anki):
    anki.load(deck_of(backline, analyse("Old", "君に言えなかった", fields=FIELDS[:-1])))

    meanings = {word: note["Meaning"] for word, note in anki.notes().items()}
    assert meanings == {"君": "you", "言う": "言えなかった: could not say"}


def test_the_library_deck_has_one_note_for_each_word_and_updates_in_place(
    backline, analyse, anki, home
):
    first = analyse("Dawn", "君に言えなかった")
    backline("vocabulary", "--format", "anki")
    assert anki.load(home.results / "vocabulary.apkg") == (2, 0)
    analyse("Dusk", "山に君を待つ")
    backline("correct", first, 1, "--word", "君", "--meaning", "you, informal")
    next_second()

    backline("vocabulary", "--format", "anki")

    assert anki.load(home.results / "vocabulary.apkg") == (2, 2)
    you = anki.notes()["君"]
    assert (you["Meaning"], you["Source"].split("<br>")[:2]) == ("you, informal", ["Dawn", "Dusk"])
    assert anki.collection.note_count() == 4


@pytest.mark.parametrize("html", [True, False])
def test_ankis_own_text_export_names_the_known_words(backline, analyse, anki, html):
    anki.load(deck_of(backline, analyse("Dawn", "君に言えなかった")))
    known = backline.folder / "known.txt"
    columns = dict.fromkeys(("with_tags", "with_deck", "with_notetype", "with_guid"), True)
    anki.collection.export_note_csv(out_path=str(known), limit=None, with_html=html, **columns)
    song_id = analyse("Dusk", "山に君を待つ")

    deck = deck_of(backline, song_id, "--known", known)
    known.unlink()
    backline("correct", song_id, 1, "--translation", "Mine")  # This writes the deck again.

    anki.load(deck)
    added = anki.notes('"deck:Backline::Dusk"')
    assert {word: note["Translation"] for word, note in added.items()} == {
        "山": "Mine",
        "待つ": "Mine",
    }


def test_a_deck_that_the_first_release_wrote_updates_in_place(backline, model, anki, tmp_path):
    make_home.unpack(Path(make_home.__file__).with_name("home-0.1.0.tar.xz"), tmp_path)
    (song,) = (s for s in backline.json("list", "--state=succeeded").items if s["kind"] == "song")
    added, _ = anki.load(Path(make_home.__file__).with_name("deck-0.1.0.apkg"))

    assert anki.load(deck_of(backline, song["id"], "--function-words")) == (0, added)
    assert (len(anki.notes("tag:backline::*")), model.asked) == (added, [])


def test_a_card_plays_its_own_line_and_an_earlier_card_gains_it(backline, analyse, anki):
    def pitch_after_a_second(note):
        (name,) = anki.collection.media.files_in_str(note.mid, note["Line"])
        decode = ["ffmpeg", "-v", "error", "-i", Path(anki.collection.media.dir(), name)]
        sound = subprocess.check_output([*decode, "-ar", "8000", "-f", "s16le", "-"])
        return np.abs(np.fft.rfft(np.frombuffer(sound, "<i2")[2000:10_000])).argmax()

    song_id = analyse("song", "君を待つ", "山に")
    assert anki.load(deck_of(backline, song_id)) == (3, 0)
    next_second()

    assert anki.load(deck_of(backline, song_id, "--audio", tone(backline.folder / "a.ogg"))) == (
        0,
        3,
    )
    pitches = {word: pitch_after_a_second(note) for word, note in anki.notes().items()}
    assert pitches == {"君": 700, "待つ": 700, "山": 1200}

    backline("vocabulary", "--format=anki", "--out", backline.folder)
    anki.load(backline.folder / "vocabulary.apkg")
    assert pitch_after_a_second(anki.notes('"deck:Backline::All songs"')["山"]) == 1200


def test_a_deck_says_when_its_recording_cannot_be_read(backline, analyse, anki):
    (backline.folder / "a.ogg").write_bytes(b"OggS" + bytes(500))

    anki.load(deck_of(backline, analyse("song", "山に"), "--audio", backline.folder / "a.ogg"))

    assert "[sound:" not in anki.notes()["山"]["Line"]
    assert any("have no audio" in deck["desc"] for deck in anki.collection.decks.all())
