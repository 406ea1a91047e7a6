"""Tracks, albums, and files that an earlier release read differently."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from pipelines.song_analysis import exports, submission
from pipelines.song_analysis.readings import lookup
from pipelines.song_analysis.request import SongRequest
from resources.lyric_files import read_bytes
from resources.lyric_files.lyrics import LyricLine
from resources.media.ffmpeg import find_ffmpeg

SUNG = ["窓を開けて歌う", "朝の光の中で"]
LRC = f"[00:01.00]{SUNG[0]}\n[00:03.00]{SUNG[1]}"


def track(path, **tags):
    """Half a second of silence, tagged by ffmpeg."""
    if not (ffmpeg := find_ffmpeg()):
        pytest.skip("needs ffmpeg")
    path.parent.mkdir(parents=True, exist_ok=True)
    fields = [word for name, text in tags.items() for word in ("-metadata", f"{name}={text}")]
    silence = ["-f", "lavfi", "-i", "anullsrc", "-t", "0.5"]
    subprocess.run([ffmpeg, "-v", "error", *silence, *fields, path], check=True)
    return path


def texts(song):
    return [line["text"] for line in song["lines"]]


def has_player(song):
    return "data:audio/" in Path(song["files"]["html"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["flac", "mp3", "m4a", "ogg", "opus"])
def test_a_track_gives_its_lyrics_title_and_artist_and_the_player(backline, suffix):
    path = track(backline.folder / f"01.{suffix}", lyrics=LRC, title="朝", artist="某人")

    song = backline.json("song", path).item

    assert (song["title"], song["artist"], texts(song)) == ("朝", "某人", SUNG)
    assert song["lines"][1]["start_ms"] == 3000
    assert has_player(song)


def test_an_album_gives_one_song_for_each_track_with_lyrics(backline):
    album = backline.folder / "album"
    track(album / "01 a.flac", lyrics="an older draft", title="One")
    (album / "01 A.lrc").write_text(LRC, encoding="utf-8")
    (album / "01 a.txt").write_text("the same song without times")
    track(album / "02.mp3", lyrics="How sweet the sound", title="Two")
    track(album / "03.mp3", title="Interlude")
    (album / "04.json").write_text(json.dumps({"trackName": "Four", "plainLyrics": "I once was"}))
    (album / "info.json").write_text('{"album": "x"}')

    outcome = backline.json("song", album)

    assert outcome.code == 0
    assert [song["title"] for song in outcome.items] == ["One", "Two", "Four"]
    assert [has_player(song) for song in outcome.items] == [True, True, False]
    assert "03.mp3: it has no lyrics" in outcome.err
    assert backline.json("song", album / "01 A.lrc").item["id"] == outcome.items[0]["id"]


def test_a_track_without_lyrics_and_a_damaged_one_are_refused_with_the_cause(backline):
    damaged = backline.folder / "damaged.flac"
    damaged.write_bytes(b"not audio at all")

    outcome = backline("song", track(backline.folder / "quiet.mp3"), damaged)

    assert outcome.code == 2
    assert "quiet.mp3: this audio has no lyrics" in outcome.err
    assert "damaged.flac: it is damaged" in outcome.err


def test_a_track_too_large_for_the_sheet_is_analysed_without_a_player(backline, monkeypatch):
    monkeypatch.setattr(exports, "MAX_AUDIO_MB", 0)

    song = backline.json("song", track(backline.folder / "a.flac", lyrics=LRC)).item

    assert song["state"] == "succeeded" and not has_player(song)
    assert "no player" in song["warnings"][0]


def test_a_track_that_reaches_the_inbox_after_its_lyrics_joins_their_song(backline, home):
    path = backline.write(SUNG)
    song = backline.json("song", path).item

    item = submission.submit_dropped_file(home, track(path.with_suffix(".mp3")))

    assert item.id == song["id"] == submission.submit_dropped_file(home, path).id
    assert has_player(song)


def test_an_uploaded_track_is_kept_for_the_player(backline, home):
    data, name = track(backline.folder / "a.m4a", lyrics=LRC).read_bytes(), Path("sent.m4a")

    item = submission.submit_upload(home, data, name, SongRequest(path=name))
    backline.run_what_is_due("dispatch")

    song = backline.show(item.id)
    assert (song["title"], texts(song)) == ("sent", SUNG) and has_player(song)


def test_word_times_are_in_the_result_and_not_in_the_id(backline):
    plain = backline.json("song", backline.write(["How sweet"])).item

    timed = backline.json("song", backline.write(["How <00:06.00>sweet"])).item

    assert timed["id"] == plain["id"]
    assert timed["lines"][0]["word_times"] == [
        {"start": 0, "end": 3, "start_ms": 5000, "end_ms": 6000},
        {"start": 4, "end": 9, "start_ms": 6000, "end_ms": None},
    ]


def test_a_warning_is_printed_even_when_the_song_is_only_queued(backline):
    path = backline.folder / "short.txt"
    path.write_bytes("忘れがたき".encode("gbk"))

    assert "--encoding" in backline("song", path, "--detach").err


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_file_that_is_now_read_differently_says_so_and_keeps_what_was_paid_for(
    backline, model, monkeypatch, is_moved
):
    path = backline.folder / "a.lrcx"
    path.write_text(f"{LRC}\n[00:01.00][tr:zh]打开窗户\n[00:03.00][tr:zh]晨光里", encoding="utf-8")
    lines = tuple(LyricLine(text=text, translation="[tr:zh]…") for text in (*SUNG, "朝 - 某人"))
    misread = read_bytes(LRC.encode(), "a").model_copy(update={"lines": lines, "reader_version": 1})
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(submission, "read_file", lambda *_, **__: misread)
        old = backline.json("song", path).item
    backline("correct", old["id"], 2, "--translation", "At dawn")
    model.requests.clear()
    if is_moved:
        (backline.folder / "moved").mkdir()
        path = shutil.move(path, backline.folder / "moved")

    new = backline.json("song", path).item

    assert new["id"] != old["id"] and old["id"] in new["warnings"][0]
    assert [request.line for request in model.requests] == [None]
    translations = [line["translation"] for line in new["lines"]]
    assert translations == [old["lines"][0]["translation"], "At dawn"]
    assert new["lines"][0]["file_translation"] == "打开窗户"


def test_a_song_without_a_model_gets_todays_dictionaries_and_keeps_its_corrections(
    backline, monkeypatch
):
    path = backline.write(SUNG)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(lookup, "with_meanings", lambda words, _: tuple(words))
        old = backline.json("song", path).item
    backline("correct", old["id"], 1, "--word", "窓", "--reading", "マド")

    new = backline.json("song", path).item

    before, now = (song["lines"][0]["words"][0] for song in (old, new))
    assert (new["id"], new["run_ids"]) == (old["id"], old["run_ids"])
    assert (before["meaning"], now["meaning"], now["reading"]) == (None, "window", "マド")
    assert "window" in Path(new["files"]["csv"]).read_text(encoding="utf-8")
