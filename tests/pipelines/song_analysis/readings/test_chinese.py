"""Chinese words, pinyin and meanings from the dictionaries."""

import random

import pytest

from pipelines.song_analysis.readings.chinese import jyutping
from pipelines.song_analysis.readings.display import line_reading, line_romanization, ruby
from pipelines.song_analysis.readings.lookup import credits, look_up
from resources.lyric_files.lyrics import WrittenReading


@pytest.mark.parametrize(
    ("text", "pinyin"),
    [
        ("音樂", "yīn yuè"),
        ("音乐", "yīn yuè"),
        ("還給你", "huán gěi nǐ"),
        ("看著妳", "kàn zhe nǐ"),
        ("绿色的女儿", "lǜ sè de nǚ ér"),
        ("我得走", "wǒ děi zǒu"),
        ("跑得快", "pǎo de kuài"),
        ("我们都会", "wǒ men dōu huì"),
        ("爱你，baby！", "ài nǐ, baby!"),
    ],
)
def test_pinyin_has_tone_marks_in_either_script(text, pinyin):
    assert line_reading(look_up(text, "zh"), "zh") == pinyin


def test_romanization_writes_each_word_as_one():
    assert line_romanization(look_up("可爱的音乐", "zh-Hans"), "zh-Hans") == "kě'ài de yīnyuè"


def test_pinyin_sits_over_each_character():
    (word,) = look_up("音樂", "zh")
    assert ruby(word) == [("音", "yīn"), ("樂", "yuè")]


def test_every_entry_of_a_headword_is_a_candidate():
    (word,) = look_up("得", "zh")
    assert {"de", "dé", "děi"} <= set(word.candidates)


def test_the_meaning_follows_the_files_reading():
    (word,) = look_up("还", "zh", [WrittenReading(start=0, end=1, reading="huan2")])
    assert (word.reading, word.meaning) == ("huán", "to pay back; to return")
    assert look_up("还", "zh")[0].meaning.startswith("still")


def test_meanings_come_with_their_credit():
    (credit,) = credits("zh-Hant")
    assert "CC-CEDICT" in credit
    assert "CC BY-SA" in credit


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("我还在等你还我的心", "wǒ hái zài děng nǐ huán wǒ de xīn"),
        ("为你弹一首歌", "wèi nǐ tán yī shǒu gē"),
        ("把这种思念种在树下", "bǎ zhè zhǒng sī niàn zhòng zài shù xià"),
        ("背着吉他", "bēi zhe jí tā"),
        ("妳教我寫第一行詩", "nǐ jiāo wǒ xiě dì yī háng shī"),
        ("天和地都看得见", "tiān hé dì dōu kàn de jiàn"),
    ],
)
def test_a_character_is_read_by_its_neighbours(text, expected):
    assert line_reading(look_up(text, "zh"), "zh") == expected


def test_only_a_guess_is_marked_uncertain():
    assert [word.surface for word in look_up("我在雨中转", "zh") if word.reading_status] == ["转"]


def test_cantonese_gets_jyutping_and_its_own_meanings():
    words = look_up("佢嘅笑容好靚", "yue")
    assert line_reading(words, "yue") == "keoi5 ge3 siu3 jung4 hou2 leng3"
    assert line_romanization(words, "yue") == "keoi5 ge3 siu3 jung4 hou2 leng3"
    assert [word.surface for word in words] == ["佢", "嘅", "笑容", "好", "靚"]
    assert "possessive" in words[1].meaning
    assert credits("yue") == credits("zh")


def test_the_jyutping_table_is_read_as_its_own_package_reads_it():
    import ToJyutping

    characters = "".join(map(chr, random.Random(0).sample(range(0x4E00, 0x9FA6), 300)))
    text = "我哋行去銀行睇長大嘅音樂會重要一齊返屋企" + characters
    expected = [sound and sound.replace(" ", "") for _, sound in ToJyutping.get_jyutping_list(text)]
    assert jyutping.of_text(text) == expected


def test_hokkien_is_not_given_mandarin_readings():
    assert line_reading(look_up("音樂", "nan"), "nan") is None


def test_a_compound_keeps_the_full_tone_of_the_word_it_starts_with():
    assert look_up("茉莉花", "zh")[0].candidates == ("mò lì huā", "mò li huā")


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("伞", "umbrella; parasol"),
        ("云", "cloud"),
        ("冬", "winter"),
        ("那", "(specifier) that; the; those"),
    ],
)
def test_a_character_has_its_everyday_meaning(text, meaning):
    assert look_up(text, "zh")[0].meaning == meaning
