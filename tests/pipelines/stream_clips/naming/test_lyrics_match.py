"""The lyrics and their mishearings are model-written."""

import random
import re

import pytest

from pipelines.stream_clips.naming.songbook import Songbook, make_entry
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.songs import StreamSong
from resources.speech.cues import SpeechCue

KETTLE = """The kettle sings at half past four/My neighbour paints her yellow door
A postman whistles down the lane/And all the gutters talk of rain
So leave your boots beside the stair/There is a supper we can share"""
KETTLE_HEARD = """The cattle sings at half past for/My neighbor pains a yellow door
A post man with souls down the line/And all the gut is talk of rain/Thank you
So live your boots be side the stare/There is a super weekend chair"""
FERRY = """The ferry leaves before the dawn/With every orange lantern on
I count the islands going by/And fold a map of last July
Nobody waves from the empty pier/Tomorrow we are far from here"""
LAMP = """小巷尽头的灯还亮着/卖花的老人收起竹篮
我把旧车票放进口袋/等一场迟到的春雨
屋檐下燕子飞回来/谁在窗前轻轻唱歌"""
LAMP_HEARD = """小象近頭的登還亮著/麥花的老人手起豬藍
我八九車漂放近口帶/燈一場吃到的純魚
無言下眼子非回來/誰在床前親親唱個"""
RIVER = """河水绕过安静的村庄/少年背着沉重的行囊
山那边是否也有月光/照着母亲种下的海棠
风吹过金黄的麦田/明天我就要去远方"""
STATION = """小さな駅で君を待つ/赤い傘が風に揺れる
昨日の手紙を読みながら/遠い町の夢を見た
冬の星が消える前に/静かな朝を歩いていこう"""
STATION_HEARD = """ちいさなえきで黄身を松/あかいカサがかぜにゆれる
きのうのてがみをよみながら/とおい街のゆめをみた
ふゆのほしがきえるまえに"""
LYRICS = {"Kettle": KETTLE, "Ferry": FERRY, "灯": LAMP, "河": RIVER, "駅": STATION}
HEARD = [("Kettle", KETTLE_HEARD), ("灯", LAMP_HEARD), ("駅", STATION_HEARD)]
SONG = StreamSong(start_ms=0, end_ms=200_000, confidence=0.9)


def entries(lyrics, artist=None):
    return [make_entry(title, artist, re.split("[/\n]", text)) for title, text in lyrics.items()]


def named(heard, entries, song=SONG):
    lines = enumerate(re.split("[/\n]", heard))
    cues = [SpeechCue(start_ms=n * 5000, end_ms=n * 5000 + 4000, text=text) for n, text in lines]
    return name_songs([song], cues, Songbook(tuple(entries)))[0]


@pytest.mark.parametrize(("title", "heard"), HEARD)
def test_misheard_lyrics_are_matched_by_sound(title, heard):
    song = named(heard, entries(LYRICS, "Jo"))
    assert (song.title, song.artist, song.named_by) == (title, "Jo", "songbook")


@pytest.mark.parametrize(("title", "heard"), HEARD)
def test_a_song_that_is_not_in_the_songbook_stays_unnamed(title, heard):
    others = [entry for entry in entries(LYRICS) if entry.title != title]
    for songbook in (others, *([entry] for entry in others)):
        assert named(heard, songbook) == SONG


def test_a_thousand_songs_of_the_same_words_neither_hide_nor_replace_it():
    words, rng = f"{KETTLE} {FERRY}".replace("/", " ").split(), random.Random(1)
    crowd = entries({f"Other {n}": " ".join(rng.sample(words, 60)) for n in range(1000)})
    assert named(KETTLE_HEARD, crowd) == SONG
    assert named(KETTLE_HEARD, crowd + entries(LYRICS)).title == "Kettle"


def test_a_borrowed_line_names_nothing_however_often_it_is_sung():
    borrowed = "/".join(f"The kettle sings at half past four {n}" for n in range(20))
    assert named(f"{FERRY}/{borrowed}", entries({"Kettle": KETTLE})) == SONG


def test_la_la_la_names_nothing():
    vocalise = "/".join("la la na oh " * n for n in range(3, 9))
    assert named(vocalise, entries({"La": vocalise})) == SONG


def test_two_versions_do_not_cancel_out():
    versions = entries({"Kettle (live)": f"{KETTLE}/Good night"}, "Al") + entries(LYRICS, "Jo")
    song = named(KETTLE_HEARD, versions)
    assert (song.title, song.artist) == ("Kettle", None)


def test_a_medley_is_not_named_after_one_of_its_songs():
    assert named(f"{KETTLE}/{FERRY}", entries(LYRICS)) == SONG


def test_a_title_that_is_there_is_kept():
    song = SONG.model_copy(update={"title": "Mine", "named_by": "person"})
    assert named(KETTLE, entries(LYRICS), song) == song


def test_nothing_heard_names_nothing():
    assert named("", entries(LYRICS)) == SONG
