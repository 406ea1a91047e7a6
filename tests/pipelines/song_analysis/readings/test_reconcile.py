"""A model's words are kept where the line and the dictionaries confirm them."""

import pytest

from pipelines.song_analysis.readings.display import line_reading, line_romanization
from pipelines.song_analysis.readings.lookup import look_up
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile
from resources.lyric_files.lyrics import WrittenReading


def proposal(*words):
    """Each word is "surface" or "surface=reading"."""
    pairs = (word.partition("=") for word in words)
    return [
        ProposedWord(surface=surface, reading=reading or None, meaning=f"<{surface}>")
        for surface, _, reading in pairs
    ]


def surfaces(reconciled):
    return [word.surface for word in reconciled.words]


@pytest.mark.parametrize(
    ("language", "text", "given", "kept"),
    [
        ("ja", "故郷", "ふるさと", "ふるさと"),
        ("ja", "故郷", "フルサト", "ふるさと"),
        ("ja", "行った", "おこなった", "おこなった"),
        ("ja", "故郷は", "ふるさとわ", "ふるさとは"),
        ("ja", "夢桜", "ゆめざくら", "ゆめざくら"),
        ("ja", "𪚲", "かめ", "かめ"),
        ("ja", "3", "スリー", "すりー"),
        ("zh", "还", "huan2", "huán"),
        ("zh", "还", "huan", "huán"),
        ("zh", "音樂", "Yīnyuè", "yīn yuè"),
        ("zh", "女儿", "nv3'er2", "nǚ ér"),
        ("zh", "一起", "yì qǐ", "yì qǐ"),
        ("zh", "不要", "búyào", "bú yào"),
        ("zh", "起来", "qǐ lái", "qǐ lái"),
        ("zh", "明天", "míng tian", "míng tian"),
        ("zh", "一点儿", "yìdiǎnr", "yì diǎn r"),
        ("ja", "明後日", "あさって", "あさって"),
        ("ja", "理由", "わけ", "わけ"),
        ("yue", "行", "Hong4", "hong4"),
        ("zh", "还我", "huán wǒ", "huán wǒ"),
    ],
)
def test_a_reading_that_the_dictionaries_allow_is_the_models(language, text, given, kept):
    (word,) = reconcile(text, language, (), proposal(f"{text}={given}")).words
    assert (word.reading, word.reading_source) == (kept, "model")
    assert word.reading_status is None


@pytest.mark.parametrize(
    ("language", "text", "given", "listed", "romanized"),
    [
        ("ja", "運命", "さだめ", "うんめい", "sadame"),
        ("ja", "瞳", "め", "ひとみ", "me"),
        ("ja", "男", "ひと", "おとこ", "hito"),
        ("ja", "強敵", "とも", "きょうてき", "tomo"),
        ("ja", "旋律", "めろでぃー", "せんりつ", "merodī"),
        ("ja", "地球", "このほし", "ちきゅう", "konohoshi"),
        ("ja", "微笑んで", "たのしんで", "ほほえんで", "tanoshinde"),
        ("zh", "明天", "míng tiàn", "míng tiān", "míngtiàn"),
        ("yue", "山", "saan2", "saan1", "saan2"),
        ("ko", "네가", "niga", "nega", "niga"),
    ],
)
def test_a_plausible_reading_that_the_dictionaries_lack_is_kept_as_unconfirmed(
    language, text, given, listed, romanized
):
    words = reconcile(text, language, (), proposal(f"{text}={given}")).words
    assert [(w.reading, w.reading_status, w.dictionary_reading) for w in words] == [
        (given, "unconfirmed", listed)
    ]
    assert line_romanization(words, language) == romanized


@pytest.mark.parametrize(
    ("language", "text", "given", "kept"),
    [
        ("ja", "山", "ぬへもりぱ", "やま"),
        ("ja", "山", "ばなな", "やま"),
        ("ja", "山", "かわ", "やま"),
        ("ja", "言えた", "いう", "いえた"),
        ("ja", "山", "yama", "やま"),
        ("ja", "今日", "いまひ", "きょう"),
        ("ja", "食べる", "しょくべる", "たべる"),
        ("ja", "love", "らぶ", None),
        ("ja", "𪚲", "<b>", None),
        ("zh", "音樂", "yīn lè", "yīn yuè"),
        ("zh", "音樂", "yīn", "yīn yuè"),
        ("zh", "山", "hǎi", "shān"),
        ("yue", "山", "shān", "saan1"),
        ("ko", "신라", "sinra", "silla"),
    ],
)
def test_any_other_reading_falls_back_to_the_dictionarys(language, text, given, kept):
    reconciled = reconcile(text, language, (), proposal(f"{text}={given}"))
    assert [(word.reading, word.meaning) for word in reconciled.words] == [(kept, f"<{text}>")]
    assert not reconciled.repaired


@pytest.mark.parametrize("words", [("本気=ほんき", "で"), ("本気で=ほんきで",), ("本", "気で"), ()])
def test_the_files_reading_beats_the_models_however_it_splits(words):
    written = [WrittenReading(start=0, end=2, reading="マジ")]
    reconciled = reconcile("本気で", "ja", written, proposal(*words))
    assert line_reading(reconciled.words, "ja") == "マジで"
    assert reconciled.words[0].reading_source == "file"


@pytest.mark.parametrize(
    ("language", "text", "words", "expected"),
    [
        ("en", "Don’t STOP, me", ["don't", "stop,", "me"], ["Don’t", " ", "STOP", ",", " ", "me"]),
        ("en", "'Cause don't", ["'cause", "do", "n't"], ["'Cause", " ", "do", "n't"]),
        ("en", "New York!", ["New York", "!"], ["New York", "!"]),
        ("ja", "ｷﾞﾀｰとＯＫ", ["ギター", "と", "OK"], ["ｷﾞﾀｰ", "と", "ＯＫ"]),
        ("zh", "看著音樂", ["看", "着", "音乐"], ["看", "著", "音樂"]),
    ],
)
def test_differences_of_spelling_are_ignored(language, text, words, expected):
    reconciled = reconcile(text, language, (), proposal(*words))
    assert surfaces(reconciled) == expected
    assert not reconciled.repaired


def test_a_missing_word_is_filled_in_from_the_dictionary():
    reconciled = reconcile("山と川", "ja", (), proposal("山", "と"))
    assert reconciled.words[-1] == look_up("山と川", "ja")[-1]
    assert reconciled.repaired


def test_a_stray_word_does_not_displace_those_after_it():
    reconciled = reconcile(
        "青い空と海の歌", "ja", (), proposal("の", "青い", "空", "と", "海", "の", "歌")
    )
    assert all(word.meaning == f"<{word.surface}>" for word in reconciled.words)
    assert reconciled.repaired


def test_a_fragment_is_not_found_inside_a_longer_word():
    reconciled = reconcile("amazing singing", "en", (), proposal("zing", "sing"))
    assert reconciled.words == look_up("amazing singing", "en")
    assert reconciled.repaired


@pytest.mark.parametrize(
    ("language", "text", "words", "romanized"),
    [
        ("ja", "待って", ["待っ", "て"], "matte"),
        ("ja", "星空", ["星", "空"], "hoshi zora"),
        ("ja", "君は", ["君は"], "kimi wa"),
        ("ja", "故郷へ", ["故郷へ=ふるさとへ"], "furusato e"),
        ("ja", "ここではきものを", ["ここ", "で", "はきもの", "を"], "koko de hakimono o"),
        ("ja", "ここではきものを", ["ここ", "では", "きもの", "を"], "koko de wa kimono o"),
        ("ko", "네가", ["네=ni", "가=ga"], "niga"),
        ("zh", "音乐", ["音", "乐"], "yīn yuè"),
        ("ko", "꽃이", ["꽃", "이"], "kkochi"),
    ],
)
def test_the_models_own_split_keeps_the_sounds_of_the_line(language, text, words, romanized):
    reconciled = reconcile(text, language, (), proposal(*words))
    assert len(reconciled.words) == len(words)
    assert line_romanization(reconciled.words, language) == romanized


def test_halves_of_a_word_that_is_read_as_one_are_put_together():
    (word,) = reconcile("今日", "ja", (), proposal("今=いま", "日=ひ")).words
    assert word.reading == "きょう"
