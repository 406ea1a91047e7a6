"""Korean, languages that need no reading, and lines that mix them."""

import unicodedata

import pytest

from pipelines.song_analysis.readings.display import line_reading, line_romanization, ruby
from pipelines.song_analysis.readings.lookup import credits, look_up
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile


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


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("나뭇잎이", "namunnipi"),
        ("홑이불", "honnibul"),
        ("멋없다", "meodeopda"),
        ("읽고", "ilgo"),
        ("닭고기", "dakgogi"),
        ("꽃이", "kkochi"),
    ],
)
def test_korean_sounds_change_where_a_stem_ends(text, reading):
    assert line_reading(look_up(text, "ko"), "ko") == reading


@pytest.mark.parametrize(
    ("proposed", "reading"),
    [
        ({"첫인상": "cheodinsang"}, "cheodinsang"),
        ({"논일": "nonnil", "을": "eul"}, "nonnireul"),
        ({"꽃": "kkot", "이": "i"}, "kkochi"),
        ({"밤이": "bamni"}, "bami"),
    ],
)
def test_the_model_chooses_among_korean_readings(proposed, reading):
    words = [ProposedWord(surface=text, reading=said) for text, said in proposed.items()]
    assert line_romanization(reconcile("".join(proposed), "ko", (), words).words, "ko") == reading


def test_korean_words_have_dictionary_forms_and_separate_particles():
    words = [word for word in look_up("난 아름다운 너를 사랑했어 몰랐죠", "ko") if word.is_lexical]
    assert [(word.surface, word.base, word.pos) for word in words] == [
        ("난", "나", "pronoun"),
        ("아름다운", "아름답다", "adjective"),
        ("너", "너", "pronoun"),
        ("를", "를", "particle"),
        ("사랑했어", "사랑하다", "verb"),
        ("몰랐죠", "모르다", "verb"),
    ]


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("못 잊어", "mon nijeo"),
        ("밥 먹어", "bam meogeo"),
        ("할 일이 많다", "hal liri manta"),
        ("십 리도 못 가서", "sim nido mot gaseo"),
        ("못 해", "mo tae"),
        ("너를 내게", "neoreul naege"),
        ("밥, 먹어", "bap, meogeo"),
        ("첫인상", "cheodinsang"),
    ],
)
def test_korean_sounds_change_across_spaces_and_in_compounds(text, reading):
    assert line_romanization(look_up(text, "ko"), "ko") == reading


def test_a_korean_verb_keeps_its_first_stem_and_its_promise_ending():
    words = [word for word in look_up("잊지 않을게 흩날려요", "ko") if word.is_lexical]
    assert [word.base for word in words] == ["잊다", "않다", "흩날리다"]
