"""A person's reading overrules every other."""

import pytest

from pipelines.song_analysis.readings.display import line_reading, line_romanization, ruby
from pipelines.song_analysis.readings.lookup import look_up, with_reading
from resources.errors import Refused


def test_a_words_reading_and_romanization_change_together():
    before = look_up("宇宙へ", "ja")
    word, particle = with_reading(before, "ja", "コスモ", "宇宙")
    assert (word.reading, word.romanization, word.reading_source) == ("コスモ", "kosumo", "person")
    assert particle == before[1]


@pytest.mark.parametrize(
    ("language", "text", "word", "reading", "line"),
    [
        ("ja", "抱いて", "抱", "だ", "だいて"),
        ("ja", "君の名は", "君の名", "おまえ", "おまえは"),
        ("ja", "明日の日", "日", "とき", "あしたのとき"),
        ("ja", "空、空", "空", "から", "から、から"),
        ("zh", "音乐", "乐", "le4", "yīn lè"),
        ("yue", "行路", "行", "Hong4", "hong4 lou6"),
        ("ko", "네가 좋아", "네", "ni", "niga joa"),
        ("ko", "네가 좋아", "네가", "니가", "niga joa"),
        ("ko", "맑게 갠", "맑게", "malge", "malge gaen"),
    ],
)
def test_any_piece_of_the_line_can_be_corrected(language, text, word, reading, line):
    words = with_reading(look_up(text, language), language, reading, word)
    assert line_reading(words, language) == line


@pytest.mark.parametrize(
    ("language", "text", "reading", "above", "line"),
    [
        ("ja", "運命と宇宙", "さだめとそら", ["さだめ", "そら"], "さだめとそら"),
        ("ja", "抱いて、強敵よ", "だいて とも よ", ["だ", "とも"], "だいて、ともよ"),
        ("ja", "Oh 故郷", "ふるさと", ["ふるさと"], "Oh ふるさと"),
        ("zh", "还我 love", "huan2wo3 love", ["huán", "wǒ"], "huán wǒ love"),
        ("ja", "今日は雨", "きょうわあめ", ["きょう", "あめ"], "きょうはあめ"),
        ("yue", "我哋行", "ngo5dei6 hong4", ["ngo5", "dei6", "hong4"], "ngo5 dei6 hong4"),
        ("ko", "네가 못 잊어", "niga mon nijeo", ["ni", "ga", "mot", "ijeo"], "niga mon nijeo"),
        ("ko", "꽃잎이 져", "kkonnipi jeo", ["kkonnip", "i", "jeo"], "kkonnipi jeo"),
    ],
)
def test_a_lines_reading_is_aligned_with_its_words(language, text, reading, above, line):
    words = with_reading(look_up(text, language), language, reading)
    assert [shown for word in words for _, shown in ruby(word) if shown] == above
    assert line_reading(words, language) == line


def test_a_lines_romaji_follows_its_corrected_reading():
    words = with_reading(look_up("故郷は遠い", "ja"), "ja", "ふるさとはとおい")
    assert line_romanization(words, "ja") == "furusato wa tōi"


@pytest.mark.parametrize(
    ("language", "text", "reading", "word", "message"),
    [
        (
            "ja",
            "山と川",
            "うみ",
            "海",
            "'海' is not in the line '山と川'. Its words are: 山, と, 川",
        ),
        ("ja", "山と川", " ", None, "empty"),
        ("ja", "山と川", "yama", "山", "in kana"),
        ("zh", "音乐很好", "yīn yuè", None, "does not fit"),
        ("zh", "音乐很好", "yīn", "音乐", "does not fit '音乐'"),
        ("yue", "我哋", "wǒ men", "我哋", "does not fit"),
        ("ja", "雨に風につけても", "あめにかぜに", None, "does not fit the line"),
        ("ja", "雨に風につけても", "あめにかぜにつけてもゆめはいまも", None, "does not fit"),
        ("ja", "雨に風につけても", "あめにかぜにつけても", "雨", "does not fit"),
        ("ja", "言えなかった", "いう", "言えなかった", "does not fit"),
        ("ko", "너를 정말 사랑해", "neoreul jeongmal", None, "does not fit"),
    ],
)
def test_a_correction_that_cannot_apply_is_refused(language, text, reading, word, message):
    with pytest.raises(Refused, match=message):
        with_reading(look_up(text, language), language, reading, word)


def test_a_stored_correction_stands_although_it_would_now_be_refused():
    words = with_reading(look_up("言えた", "ja"), "ja", "いう", "言えた", is_stored=True)
    assert line_reading(words, "ja") == "いう"


@pytest.mark.parametrize(
    ("reading", "word"), [("はきもの", "はきもの"), ("ここで はきものを ぬいで", None)]
)
def test_a_corrected_word_boundary_reaches_the_romaji(reading, word):
    words = with_reading(look_up("ここではきものを脱いで", "ja"), "ja", reading, word)
    assert line_romanization(words, "ja") == "koko de hakimono o nuide"


def test_a_correction_removes_the_uncertain_mark():
    words = look_up("故郷", "ja")
    assert words[0].reading_status == "uncertain"
    assert with_reading(words, "ja", words[0].reading)[0].reading_status is None
