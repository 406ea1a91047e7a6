"""Japanese meanings, from JMdict."""

import pytest

from pipelines.song_analysis.readings.lookup import credits, look_up
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile


@pytest.mark.parametrize(
    ("text", "surface", "meaning"),
    [
        ("辛いカレー", "辛い", "spicy"),
        ("別れが辛い", "辛い", "painful"),
        ("君は勉強した", "は", "topic"),
        ("君は勉強した", "勉強した", "study"),
        ("ここにいた", "いた", "to be;"),
        ("気がつく", "つく", "attached"),
        ("恙なしや友がき", "友がき", "friend"),
    ],
)
def test_the_meaning_suits_the_reading_and_the_part_of_speech(text, surface, meaning):
    assert meaning in next(word.meaning for word in look_up(text, "ja") if word.surface == surface)


def test_half_a_surrogate_pair_from_the_model_is_not_looked_up():
    (word,) = reconcile(
        "山", "ja", (), [ProposedWord.model_construct(surface="山", base="\ud83d")]
    ).words
    assert word.meaning is None


def test_jmdict_is_credited():
    (credit,) = credits("ja")
    assert "JMdict" in credit
    assert "CC BY-SA" in credit
