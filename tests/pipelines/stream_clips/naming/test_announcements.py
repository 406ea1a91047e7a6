"""The announcements are model-written."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.stream_clips.naming.songbook import Songbook, make_entry
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.songs import StreamSong
from resources.speech.cues import SpeechCue

SONG = StreamSong(start_ms=100_000, end_ms=300_000, confidence=0.9)
TITLES = ["晴天", "夜に駆ける", "Paper Lanterns", "Amazing", "Yesterday"]
SONGBOOK = Songbook(tuple(make_entry(title, "Jo", ["words"]) for title in TITLES))
PIECES = re.findall(
    "[^|]+",
    "下一首|唱个|来一首|的|叫|晴天|吧|送给|《|》|/|,|。| |?|次は|の|歌います|でした|という曲"
    "|That was |this song is |called| by |Kite",
)


def said(text, at_ms):
    lines = enumerate(text.split("/"))
    return [
        SpeechCue(start_ms=at_ms + n * 2000, end_ms=at_ms + n * 2000 + 2000, text=t)
        for n, t in lines
    ]


def title(before="", after="", songbook=None):
    [song] = name_songs([SONG], said(before, 85_000) + said(after, 302_000), songbook)
    assert song.named_by == (song.title and "streamer")
    return song.title


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("下一首《晴天》", "晴天"),
        ("給大家唱一首周杰倫的《晴天》,希望大家喜歡", "晴天"),
        ("接下来这首歌叫做小幸运/送给大家", "小幸运"),
        ("给大家唱一首歌，叫小幸运", "小幸运"),
        ("下一首《晴天》/算了/下一首《雨天》", "雨天"),
        ("下一首歌叫我的歌声里", "我的歌声里"),
        ("次の曲は「夜に駆ける」です", "夜に駆ける"),
        ("次の曲は、ひまわりという曲です", "ひまわり"),
        ("This next song is called Paper Lanterns. I hope you like it.", "Paper Lanterns"),
        ("This next song is called/Mr. Blue by an old friend", "Mr. Blue"),
        ('This one\'s called "Why, Oh Why?"/This one is for you.', "Why, Oh Why?"),
        ("I'm gonna sing a song called Red Kite, okay", "Red Kite"),
        ("This song is called Stand by Me.", "Stand by Me"),
        ("This song is called Don't Go.", "Don't Go"),
        ("那就唱个晴天吧", "晴天"),
        ("好的那就唱一個小幸運吧", "小幸運"),
        ("来一首周杰伦的晴天", "晴天"),
        ("来一首 Lemon", "Lemon"),
        ("来一首周杰伦的夜曲", "夜曲"),
        ("来一首金色的麦浪", "金色的麦浪"),
        ("那就唱个晴天吧好久没唱了", "晴天"),
        ("次は東京の夜を歌います", "東京の夜"),
        ("来一首夜空中最亮的星", "夜空中最亮的星"),
        ("给大家唱一首我的歌声里", "我的歌声里"),
        ("一首晴天送给大家", "晴天"),
        ("这首《晴天》送给大家", "晴天"),
        ("谢谢老板点的晴天", "晴天"),
        ("谢谢老板点的《晴天》,马上安排", "晴天"),
        ("下一首是晴天", "晴天"),
        ("接下来唱晴天", "晴天"),
        ("下一首晴天/不对/还是唱个雨天吧/那就唱个阴天吧", "阴天"),
        ("次は群青歌います", "群青"),
        ("次は、夜に駆けるを歌います", "夜に駆ける"),
        ("次はYOASOBIの群青を歌います", "群青"),
        ("次は、ひまわりの約束、歌います", "ひまわりの約束"),
        ("次の曲は群青です", "群青"),
        ("それでは聴いてください。群青。", "群青"),
        ("「群青」歌います", "群青"),
        ("The next song is Paper Lanterns.", "Paper Lanterns"),
        ("I'm going to sing Yesterday by the Beatles.", "Yesterday"),
        ("Let's do Red Kite by Jo March.", "Red Kite"),
    ],
)
def test_a_clear_announcement_names_the_song(words, expected):
    assert title(words) == expected


@pytest.mark.parametrize(
    "words",
    [
        "下一首唱什么呢",
        "下一首唱《晴天》吗？",
        "下一首唱《晴天》还是《雨天》",
        "下一首不唱《晴天》",
        "明天给大家唱一首《晴天》",
        "给大家唱一首很好听的歌",
        "下一首歌叫什么来着",
        "下一首《晴天》/算了/下一首唱什么呢",
        "我昨天看了《晴天》",
        "次の曲は何にしようかな",
        "次の曲はバラードです",
        "This next song is a slow one.",
        "This song is amazing.",
        "The next song is yesterday's request.",
        "This next song is called, um, I forget.",
        "This next song is called I forget what.",
        "那就唱个慢一点的吧",
        "那就唱个粤语的",
        "来一首新歌",
        "来一首林俊杰的歌",
        "一首情歌送给大家",
        "谢谢老板点的关注",
        "谢谢老板点的晴天/这首我不会唱",
        "谢谢老板点的晴天/待会儿再唱",
        "下次再唱个晴天吧",
        "要不要来一首晴天",
        "那就休息一下吧",
        "那就唱到这里吧",
        "下一首稍等",
        "下一首换个风格",
        "来一首周杰伦",
        "米津玄師歌います",
        "次は宇多田ヒカルを歌います",
        "次の曲は未定です",
        "I'm gonna play Minecraft.",
        "次はアニソン歌います",
        "次は元気に歌います",
        "もう少し歌います",
        "たくさん歌います",
        "練習歌います",
        "明日は群青歌います",
        "次はゲームです",
        "次は群青歌います/やっぱやめよう",
        "I'm gonna sing for a bit.",
        "Let's do Yesterday tomorrow.",
        "Next up is Tom's pick.",
    ],
)
def test_talk_that_is_not_clearly_a_title_names_nothing(words):
    assert title(words) is None
    assert title(words, songbook=SONGBOOK) is None


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("来个情天", "晴天"),
        ("来一首晴天好久没唱了", "晴天"),
        ("来一首花粥的晴天", "晴天"),
        ("次はよるにかけるです", "夜に駆ける"),
        ("Here's Yesterday.", "Yesterday"),
        ("The next song is paper lantern.", "Paper Lanterns"),
    ],
)
def test_a_bare_or_misheard_title_needs_the_songbook(words, expected):
    assert title(words) is None
    assert title(words, songbook=SONGBOOK) == expected


def test_the_songbook_corrects_a_misheard_title():
    assert title("给大家唱一首周杰伦的情天", songbook=SONGBOOK) == "晴天"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("群青でした", "群青"),
        ("はい、夜に駆けるでした。ありがとうございました", "夜に駆ける"),
        ("以上、YOASOBIさんの「群青」でした", "群青"),
        ("一首晴天送给大家", "晴天"),
        ("刚才唱的是晴天/下一首是雨天", "晴天"),
        ("That was Red Kite by Jo March.", "Red Kite"),
        ("最高でした", None),
        ("今のは練習でした", None),
        ("ごちそうさまでした", None),
        ("刚才那首唱得不好", None),
        ("接下来这首雨天送给大家", None),
    ],
)
def test_words_after_a_song_name_it_only_if_they_give_its_title(words, expected):
    assert title(after=words) == expected


def test_a_remark_is_not_taken_for_a_title_that_sounds_like_it():
    songbook = Songbook(tuple(make_entry(name, None, []) for name in ("江南", "太篮了")))
    assert title(after="刚才那首好难", songbook=songbook) is None
    assert title(after="刚才那首太难了", songbook=songbook) is None


def test_a_sung_line_is_not_an_announcement():
    [song] = name_songs([SONG], said("That was Summer", 292_000), None)
    assert song.title is None


def test_a_title_that_whisper_is_unsure_of_has_a_doubt_unless_it_is_known():
    cues = [said("来一首晴天", 90_000)[0].model_copy(update={"log_probability": -0.9})]
    assert [doubt.code for doubt in name_songs([SONG], cues, None)[0].doubts] == ["title_unsure"]
    assert name_songs([SONG], cues, SONGBOOK)[0].doubts == ()


@pytest.mark.parametrize(
    ("words", "doubts"), [("群青でした", ["title_unsure"]), ("「群青」でした", [])]
)
def test_a_title_that_could_be_a_remark_has_a_doubt(words, doubts):
    [song] = name_songs([SONG], said(words, 302_000), None)
    assert (song.title, [doubt.code for doubt in song.doubts]) == ("群青", doubts)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_title_is_always_made_of_words_that_were_said(words):
    for found in (title(words), title(after=words)):
        assert found is None or (found.strip() == found != "" and found in words.replace("/", ","))


def test_a_song_may_be_named_afterwards_but_not_by_praise():
    assert title(after="刚才那首是《晴天》") == "晴天"
    assert title(after="That was amazing!", songbook=SONGBOOK) is None
    assert title(after="That song was amazing!", songbook=SONGBOOK) is None


def test_talk_between_two_songs_names_each_its_own():
    following = StreamSong(start_ms=315_000, end_ms=335_000, confidence=1)
    last = StreamSong(start_ms=337_000, end_ms=500_000, confidence=1)
    cues = said("刚才那首是《晴天》/下一首《雨天》", 302_000)
    songs = name_songs([SONG, following, last], cues, None)
    assert [song.title for song in songs] == ["晴天", "雨天", None]


@pytest.mark.parametrize(
    ("words", "artist"),
    [("ヨルシカ歌います", "ヨルシカ"), ("次はAdoを歌います", "Ado"), ("来一首薛之谦", "薛之谦")],
)
def test_an_artists_name_is_never_a_sure_title(words, artist):
    listed, swapped = make_entry("花", artist, []), make_entry(artist, "花", [])
    assert title(words, songbook=Songbook((listed,))) is None
    for songbook in (None, Songbook((listed, swapped))):
        [song] = name_songs([SONG], said(f"{words}/{words}", 85_000), songbook)
        assert [doubt.code for doubt in song.doubts] == ["title_unsure"]
