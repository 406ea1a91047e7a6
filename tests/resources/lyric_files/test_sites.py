"""Files as lyric sites, video sites and karaoke tools write them."""

import pytest

from resources.lyric_files import read_bytes


def read(*rows):
    return read_bytes("\n".join(rows).encode(), "song")


def texts(lyrics):
    return [line.text for line in lyrics.lines]


@pytest.mark.parametrize(
    "role", ["制作人", "录音棚 Recording Studio", "母带后期处理工程师", "吉他 Guitar", "企划/统筹"]
)
def test_a_role_of_several_words_is_a_credit(role):
    lyrics = read(f"[00:01.00]{role}：某人", "[00:10.00]她说：我要回家")
    assert texts(lyrics) == ["她说：我要回家"]
    assert [part.reason for part in lyrics.set_aside] == ["credit"]


def test_entities_in_lrc_are_characters():
    lyrics = read("[ti:Don&apos;t]", "[00:01.00]I don&apos;t know", "[00:02.00]R&B")
    assert (lyrics.title, texts(lyrics)) == ("Don't", ["I don't know", "R&B"])


def test_rolling_captions_give_each_line_once_for_each_time_it_is_sung():
    lyrics = read(
        "WEBVTT\n",
        "00:03.000 --> 00:05.990\n \nhow<00:00:03.500><c> sweet</c>\n",
        "00:05.990 --> 00:06.000\nhow sweet\n \n",
        "00:06.000 --> 00:08.990\nhow sweet\nhow<00:00:06.500><c> sweet</c>\n",
        "00:08.990 --> 00:09.000\nhow sweet\n \n",
        "00:09.000 --> 00:12.000\nhow sweet\nthe<00:00:09.500><c> sound</c>\n",
    )
    assert texts(lyrics) == ["how sweet", "how sweet", "the sound"]
    assert [line.start_ms for line in lyrics.lines] == [3000, 6000, 9000]


def test_sounds_are_set_aside_and_backing_vocals_stay():
    lyrics = read("(gentle music)", "How sweet", "(Feel the music)", "[Applause]")
    assert texts(lyrics) == ["How sweet", "(Feel the music)"]


def test_a_karaoke_template_gives_its_source_lines():
    lyrics = read(
        "[Script Info]\n[Events]",
        r"Comment: 0,0:00:00.00,0:00:00.00,JP,,0,0,0,template syl,{\pos($x,$y)}",
        r"Comment: 0,0:00:08.00,0:00:12.00,JP,,0,0,0,karaoke,{\k50}夢{\k50}は",
        r"Dialogue: 0,0:00:07.80,0:00:12.00,JP,,0,0,0,fx,{\pos(1,1)}夢",
        r"Dialogue: 0,0:00:07.90,0:00:12.00,JP,,0,0,0,fx,{\pos(2,1)}は",
    )
    assert [(line.start_ms, line.text) for line in lyrics.lines] == [(8000, "夢は")]
    assert "first of 2 events" in lyrics.set_aside[-1].reason


def test_a_pasted_genius_page_loses_its_advertisements():
    lyrics = read(
        "12 ContributorsAmazing Grace Lyrics",
        "How sweet the sound",
        "See John Newton LiveGet tickets as low as $45",
        "You might also like[Chorus]",
        "But now I see3Embed",
    )
    assert texts(lyrics) == ["How sweet the sound", "But now I see"]


def test_a_pasted_japanese_page_gives_its_title_and_its_repeats():
    lyrics = read(
        "故郷\n文部省唱歌\n作詞：高野辰之\n発売日：2005/03/24\nこの曲の表示回数：123回\n",
        "※山は青き故郷\n水は清き故郷※\n\n志を果たして\n\n(※くり返し)",
    )
    chorus = ["山は青き故郷", "水は清き故郷"]
    assert texts(lyrics) == [*chorus, "志を果たして", *chorus]
    assert (lyrics.title, lyrics.artist) == ("故郷", "文部省唱歌")
