"""A reading that may be wrong is marked wherever a learner studies it."""

import pytest

from pipelines.song_analysis.exports import render
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile
from tests.pipelines.song_analysis.exports.songs import line_of, song
from tests.pipelines.song_analysis.exports.test_anki import notes

UNCONFIRMED = "Unconfirmed reading: 運命 is さだめ by the model, and うんめい in the dictionary"
UNCERTAIN = "Uncertain reading: 故郷 ふるさと, or else こきょう"


@pytest.fixture
def marked():
    proposed = [ProposedWord(surface="運命", reading="さだめ")]
    return song(line_of(*reconcile("運命の故郷", "ja", (), proposed).words), language="ja")


@pytest.mark.parametrize("name", ["html", "md"])
def test_a_document_names_the_words_under_their_line(marked, name):
    text = render(marked, name).decode()
    assert UNCONFIRMED in text
    assert UNCERTAIN in text


def test_the_sheet_marks_the_reading_above_the_word(marked):
    assert '<rt class="doubtful">さだめ</rt>' in render(marked, "html").decode()


def test_an_anki_card_says_so_beside_the_reading(marked):
    fate, home = (fields[1] for fields in notes(marked))
    assert UNCONFIRMED in fate
    assert UNCERTAIN in home


def test_the_table_has_the_status(marked):
    rows = render(marked, "csv").decode().splitlines()
    assert ",unconfirmed" in next(row for row in rows if row.startswith("運命"))
