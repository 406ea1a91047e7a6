"""Korean, languages that need no reading, and lines that mix them."""

import unicodedata

import pytest

from pipelines.song_analysis.readings import credits, line_reading, line_romanization, look_up, ruby


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_korean_is_romanised_as_it_is_pronounced(form):
    text = unicodedata.normalize(form, "신라")
    (word,) = look_up(text, "ko")
    assert ruby(word) == [(text, "silla")]


def test_hangul_inside_an_english_song_is_romanised():
    assert line_romanization(look_up("Oh, 사랑해 baby", "en"), "en") == "Oh, saranghae baby"


def test_hanja_is_not_given_pinyin():
    assert line_reading(look_up("愛 사랑", "ko"), "ko") == "愛 sarang"


def test_another_languages_words_get_no_meaning_that_would_go_uncredited():
    assert [word.meaning for word in look_up("my 音乐", "en")] == [None, None, None]
    assert credits("en") == ()


@pytest.mark.parametrize(
    ("text", "surfaces"),
    [
        ("Don’t stop, well-known!", ["Don’t", " ", "stop", ",", " ", "well-known", "!"]),
        ("मेरा दिल", ["मेरा", " ", "दिल"]),
        ("cafe\u0301 👩‍🎤", ["cafe\u0301", " ", "👩‍🎤"]),
        ("", []),
    ],
)
def test_other_languages_split_at_spaces_and_punctuation(text, surfaces):
    words = look_up(text, "und")
    assert [word.surface for word in words] == surfaces
    assert line_reading(words, "und") is None
    assert line_romanization(words, "und") is None


def test_spaces_and_punctuation_are_named():
    assert [word.pos for word in look_up("go, 2", "en")] == [None, "punctuation", "space", "number"]
