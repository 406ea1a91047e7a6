import pytest

from pipelines.song_analysis.key_words import with_key_word_readings
from pipelines.song_analysis.result import KeyWord, Summary
from tests.pipelines.song_analysis.exports.songs import line_of, song, word

STILL = word("还", "hái", meaning="still")
RETURN = word("还", "huán", meaning="to give back")
RETURN_TO = word("还给", "huán gěi", meaning="to give back to")


@pytest.mark.parametrize(
    ("words", "meaning", "reading"),
    [
        ((STILL, RETURN), "to give back", "huán"),
        ((STILL, RETURN_TO), "to give back", "huán"),
        ((RETURN_TO, STILL), "still; yet", "hái"),
        ((STILL, RETURN), "a word with two readings", "hái / huán"),
        ((STILL,), "yet", "hái"),
    ],
)
def test_a_key_word_has_the_reading_that_goes_with_its_meaning(words, meaning, reading):
    keys = (KeyWord(word="还", meaning=meaning, why=""),)
    summary = Summary(
        theme="", story="", difficulty="beginner", difficulty_reason="", key_words=keys
    )
    analysed = song(line_of(*words), language="zh").model_copy(update={"summary": summary})

    assert with_key_word_readings(analysed).summary.key_words[0].reading == reading
