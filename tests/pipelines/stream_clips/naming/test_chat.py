"""The chat messages are model-written."""

import tracemalloc
from pathlib import Path

import pytest

from pipelines.stream_clips.naming.chat import ChatMessage, read_chat
from pipelines.stream_clips.naming.songbook import Songbook, SongbookEntry
from pipelines.stream_clips.naming.titles import name_songs
from pipelines.stream_clips.songs import StreamSong
from resources.speech.cues import SpeechCue

SONGS = [
    StreamSong(start_ms=100_000, end_ms=300_000, confidence=0.9),
    StreamSong(start_ms=305_000, end_ms=500_000, confidence=0.9),
]


def named(*typed, heard=(), songbook=None):
    chat = [ChatMessage(at * 1000, f"viewer {n}", text) for n, (at, text) in enumerate(typed)]
    cues = [SpeechCue(start_ms=at * 1000, end_ms=at * 1000 + 2000, text=t) for at, t in heard]
    return name_songs(SONGS, cues, songbook, chat)


@pytest.mark.parametrize(
    "typed",
    [
        [(50, "点歌 晴天"), (110, "《晴天》"), (120, "点歌 稻香")],
        [(50, "點歌：晴天 周杰倫"), (110, "是晴天！")],
        [(110, "《晴天》好听")],
        [(110, "《晴天》"), (130, "「晴天」だ")],
        [(110, "正在演唱：晴天")],
        [(110, "《晴天》好听"), (310, "《晴天》好听"), (330, "《晴天》太好听了")],
    ],
)
def test_what_viewers_say_during_a_song_names_it(typed):
    first, second = named(*typed)
    assert (first.title, first.named_by, second.title) == ("晴天", "chat", None)


@pytest.mark.parametrize(
    "typed",
    [
        [(90, "点歌 晴天")],
        [(80, "点歌 晴天"), (90, "点歌《晴天》"), (110, "点歌《晴天》"), (120, "点歌 晴天")],
        [(90, "点歌 晴天"), (110, "想听《晴天》"), (120, "下一首《晴天》"), (130, "晴天")],
        [(110, "《晴天》也好听"), (120, "好像《晴天》")],
        [(110, "《三体》")],
        [(110, "《晴天》好听"), (120, "《稻香》好听")],
        [(90, "《晴天》好听")],
        [(110, "歌名是什么")],
        [(110, "《……》好听")],
        [(110, "歌名：《 》")],
    ],
)
def test_a_request_or_talk_about_other_songs_names_nothing(typed):
    assert [song.title for song in named(*typed)] == [None, None]


def test_a_request_spells_the_title_that_the_streamer_says():
    song, _ = named((50, "点歌 晴天"), (60, "点歌 稻香"), heard=[(90, "那就唱个情天吧")])
    assert (song.title, song.named_by) == ("晴天", "streamer")


def test_a_request_names_the_song_that_repeats_its_title():
    heard = [(150, "oh my paper lanterns"), (200, "Paper lanterns in the rain")]
    songs = named((50, "!sr Paper Lanterns"), (60, "!sr Red Kite"), heard=heard)
    assert [song.title for song in songs] == ["Paper Lanterns", None]


def test_a_title_list_confirms_a_viewer_and_gives_the_artist():
    song, _ = named((110, "《後來》"), songbook=Songbook((SongbookEntry("后来", "刘若英", ""),)))
    assert (song.title, song.artist) == ("后来", "刘若英")


def test_both_recorders_files_are_read_even_if_unfinished(tmp_path):
    (tmp_path / "a.xml").write_text(
        '\ufeff<?xml version="1.0" encoding="utf-8"?>\n<i><BililiveRecorder version="2.18.0" />\n'
        '<d p="1.500,1,25,16777215,1798142105200,0,7,0" user="a" raw="[&quot;&gt;]">'
        "R&amp;B&#x8;</d>\n"
        '<gift ts="2" user="b" giftname="x" /><d p="nan">lost</d><d p="3">&broken;</d>\n'
        '<sc ts="4.000" uid="8" user="b" price="30" time="60">点歌 晴天</sc>\n'
        '<d p="5.0,1" user="c">cut',
        encoding="utf-8",
    )
    messages = read_chat(tmp_path / "a.flv", 60_000)
    assert [(each.at_ms, each.text) for each in messages] == [
        (61_500, "R&B"),
        (64_000, "点歌 晴天"),
    ]
    assert read_chat(tmp_path / "other.flv") == []


def test_a_file_with_its_suffix_in_capitals_is_read(tmp_path):
    (tmp_path / "A.XML").write_text('<i><d p="1">hi</d></i>')
    assert [each.text for each in read_chat(tmp_path / "A.FLV")] == ["hi"]


def test_a_large_file_is_read_in_little_memory_and_loses_no_message(tmp_path):
    elements = (f'<d p="{n}" raw="{"x" * 37 * n}">{n}</d>' for n in range(500))
    (tmp_path / "a.xml").write_text("".join(elements) + "<d " + "x" * 5_000_000)

    tracemalloc.start()
    try:
        messages = read_chat(tmp_path / "a.flv")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert [each.text for each in messages] == [str(n) for n in range(500)]
    assert peak < 3_000_000


@pytest.mark.parametrize(("count", "warnings"), [(3, 0), (4, 1)])
def test_messages_over_the_limit_are_left_out_with_a_warning(
    tmp_path, monkeypatch, count, warnings
):
    monkeypatch.setattr("pipelines.stream_clips.naming.chat.MAX_MESSAGES", 3)
    (tmp_path / "a.xml").write_text('<d p="1">hi</d>' * count)
    said = []

    assert len(read_chat(tmp_path / "a.flv", warn=said.append)) == 3
    assert said == ["Only the first 3 chat messages of a.xml were read."] * warnings


def test_a_file_that_cannot_be_read_only_gives_a_warning(tmp_path, monkeypatch):
    def denied(*arguments, **options):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "a.xml").touch()
    said = []
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", denied)  # No file mode stops root.
        assert read_chat(tmp_path / "a.flv", warn=said.append) == []

    assert said == ["The chat file of a.flv cannot be read: Permission denied."]
