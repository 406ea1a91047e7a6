"""The announcements are model-written."""

import pytest

from pipelines.stream_clips.naming.songbook import Songbook, make_entry
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.songs import StreamSong
from resources.speech.cues import SpeechCue

SONG = StreamSong(start_ms=100_000, end_ms=300_000, confidence=0.9)
TITLES = ["晴天", "夜に駆ける", "Paper Lanterns", "Amazing", "Yesterday"]
SONGBOOK = Songbook(tuple(make_entry(title, "Jo", ["words"]) for title in TITLES))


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
    ],
)
def test_talk_that_is_not_clearly_a_title_names_nothing(words):
    assert title(words) is None
    assert title(words, songbook=SONGBOOK) is None


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("给大家唱一首周杰伦的情天", "晴天"),
        ("次の曲はよるにかけるです", "夜に駆ける"),
        ("The next song is paper lantern.", "Paper Lanterns"),
    ],
)
def test_a_bare_or_misheard_title_needs_the_songbook(words, expected):
    assert title(words) is None
    assert title(words, songbook=SONGBOOK) == expected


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
