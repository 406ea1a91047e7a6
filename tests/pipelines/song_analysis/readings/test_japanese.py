"""Japanese words, furigana and romaji from the dictionary and the file."""

import pytest

from pipelines.song_analysis.readings.display import line_reading, line_romanization, ruby
from pipelines.song_analysis.readings.lookup import look_up
from resources.lyric_files.lyrics import WrittenReading


def written(*readings):
    return [WrittenReading(start=start, end=end, reading=kana) for start, end, kana in readings]


def test_endings_and_suffixes_stay_with_their_word():
    words = look_up("僕たちは食べていた", "ja")
    assert [(word.surface, word.base, word.pos) for word in words] == [
        ("僕たち", "僕たち", "pronoun"),
        ("は", "は", "particle"),
        ("食べていた", "食べる", "verb"),
    ]


@pytest.mark.parametrize(
    ("text", "some"), [("故郷", {"こきょう", "ふるさと"}), ("行った", {"いった", "おこなった"})]
)
def test_candidates_list_the_other_readings_after_the_best(text, some):
    (word,) = look_up(text, "ja")
    assert word.candidates[0] == word.reading
    assert some <= set(word.candidates)


@pytest.mark.parametrize(
    ("text", "romaji"),
    [
        ("私は東京へ行こう", "watashi wa tōkyō e ikō"),
        ("君を思う", "kimi o omou"),
        ("こんにちは、母", "konnichiwa, haha"),
        ("好きって", "sukitte"),
        ("抹茶", "matcha"),
        ("今夜の恋愛", "kon'ya no ren'ai"),
        ("コーヒーとパーティー", "kōhī to pātī"),
        ("ﾊﾟｰﾃｨｰ", "pātī"),
        ("「大きい」空。", "“ōkii” sora."),
        ("loveはいらない", "love wa iranai"),
    ],
)
def test_romaji_is_hepburn(text, romaji):
    assert line_romanization(look_up(text, "ja"), "ja") == romaji


@pytest.mark.parametrize(
    ("text", "kana"),
    [
        ("3人", "さんにん"),
        ("2人", "ふたり"),
        ("六本", "ろっぽん"),
        ("300年", "さんびゃくねん"),
        ("1,000円", "せんえん"),
        ("4時", "よじ"),
        ("20日", "はつか"),
        ("3ヶ月", "さんかげつ"),
        ("お母さん", "おかあさん"),
    ],
)
def test_counters_and_compounds_change_their_sounds(text, kana):
    assert line_reading(look_up(text, "ja"), "ja") == kana


def test_furigana_sits_over_kanji_only():
    (word,) = look_up("思い出", "ja")
    assert ruby(word) == [("思", "おも"), ("い", None), ("出", "で")]


def test_a_line_of_kana_needs_no_reading():
    assert line_reading(look_up("さくら サクラ", "ja"), "ja") is None


def test_a_line_of_kanji_in_a_japanese_song_gets_kana():
    assert line_reading(look_up("音楽", "ja-JP"), "ja-JP") == "おんがく"


def test_english_spaces_and_emoji_pass_through():
    words = look_up("君と dance\n🎵", "ja")
    assert [word.reading for word in words] == ["きみ", "と", None, None, None, None]
    assert line_reading(words, "ja") == "きみと dance\n🎵"


def test_the_files_reading_is_kept_as_written():
    word = look_up("本気で", "ja", written((0, 2, "マジ")))[0]
    assert (word.reading, word.romanization, word.reading_source) == ("マジ", "maji", "file")
    assert ruby(word) == [("本気", "マジ")]


@pytest.mark.parametrize(
    ("text", "readings", "kana"),
    [
        ("君の名は", [(0, 3, "おまえ")], "おまえは"),
        ("抱いて", [(0, 1, "だ")], "だいて"),
        ("故郷", [(0, 1, "ふる")], "ふるさと"),
        ("故郷", [(0, 1, "く"), (1, 2, "に")], "くに"),
        ("my loveを", [(0, 7, "きみ")], "きみを"),
    ],
)
def test_the_files_reading_wins_whatever_it_spans(text, readings, kana):
    assert line_reading(look_up(text, "ja", written(*readings)), "ja") == kana


def test_a_written_reading_outside_the_line_is_ignored():
    assert look_up("山", "ja", written((0, 9, "かわ"), (1, 1, "そら"))) == look_up("山", "ja")


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("水は清き流れ", "みずはきよきながれ"),
        ("清しこの空", "きよしこのそら"),
        ("清さんと", "きよしさんと"),
        ("如何にいます", "いかにいます"),
        ("如何ですか", "いかがですか"),
    ],
)
def test_classical_forms_are_not_read_as_names_or_modern_words(text, reading):
    assert line_reading(look_up(text, "ja"), "ja") == reading


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("今君に", "いまきみに"),
        ("その時君は", "そのとききみは"),
        ("田中君と", "たなかくんと"),
        ("3日間", "みっかかん"),
        ("四月一日", "しがつついたち"),
        ("何百回も", "なんびゃっかいも"),
        ("世界中の大勢", "せかいじゅうのおおぜい"),
        ("授業中に", "じゅぎょうちゅうに"),
        ("愛しい人よ側にいて", "いとしいひとよそばにいて"),
        ("お腹が空いた", "おなかがすいた"),
        ("夜が明ける", "よがあける"),
    ],
)
def test_a_word_is_read_by_its_neighbours(text, expected):
    assert line_reading(look_up(text, "ja"), "ja") == expected


def test_a_noun_written_half_in_kana_is_one_word():
    assert [word.surface for word in look_up("恙なしや友がき", "ja")] == ["恙なし", "や", "友がき"]
    assert [word.surface for word in look_up("友がきた", "ja")] == ["友", "が", "きた"]


def test_only_a_guess_is_marked_uncertain():
    words = look_up("私の故郷は山の中", "ja")
    assert [word.surface for word in words if word.reading_status == "uncertain"] == ["故郷"]
