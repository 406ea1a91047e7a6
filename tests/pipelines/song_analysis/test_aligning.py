"""`--align`, with Whisper on the first half minute of a public song."""

import csv
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from resources.media.ffmpeg import find_ffmpeg
from tests.support.driver import eventually, launch_in_dagster
from tests.support.shared_data import shared_data

SECONDS = 28
NOT_SUNG = ["Purple elephants are dancing on the moon", "While my grandmother repairs the radio"]


def ffmpeg(*arguments):
    subprocess.run([find_ffmpeg(), "-v", "error", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def sung(tmp_path_factory):
    folder, songs = tmp_path_factory.mktemp("sung"), shared_data("data/audio/song")
    with (songs / "furry_old_lobster.lines.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["end_time"]) < SECONDS]
    audio, lines = folder / "recording.mp3", [row["lyrics_line"] for row in rows]
    ffmpeg("-i", songs / "furry_old_lobster.mp3", "-t", SECONDS, "-map", "0:a", audio)
    (folder / "words.txt").write_text("\n".join(lines))
    starts = [float(row["start_time"]) * 1000 for row in rows]
    command = ("song", folder / "words.txt", "--audio", audio, "--align")
    return SimpleNamespace(audio=audio, lines=lines, starts=starts, command=command)


def starts_of(song):
    return [line["start_ms"] for line in song["lines"] if line["sung"]]


def test_an_analysed_song_is_timed_once_with_no_model_call(backline, model, sung, home):
    untimed = backline.json(*sung.command[:2]).item
    assert {line["timing"] for line in untimed["lines"]} == {None}
    backline("correct", untimed["id"], 2, "--start", "0:12.4")
    model.behave()

    song = backline.json(*sung.command).item

    assert (song["id"], song["state"], model.requests) == (untimed["id"], "succeeded", [])
    assert starts_of(song) == pytest.approx(sung.starts, abs=500)
    first, second, *others = song["lines"]
    assert (second["start_ms"], second["timing"]) == (12_400, "person")
    assert {line["timing"] for line in (first, *others)} == {"heard"}
    last = others[-1]
    assert [last["text"][w["start"] : w["end"]] for w in last["word_times"]] == last["text"].split()
    assert "00:00:12,400 -->" in Path(song["files"]["srt"]).read_text()
    assert "song_analysis.song_analysis_align" in backline.steps(backline.runs()[-1])

    assert backline.json(*sung.command).item["history"] == song["history"]
    assert backline.json(*sung.command[:2]).item["lines"] == song["lines"]
    launch_in_dagster(home, song["id"], {"dagster/backfill": "all"})
    assert backline.show(song["id"])["history"] == song["history"]


def test_lyrics_in_tags_are_timed_and_lines_that_are_not_sung_leave_the_subtitles(backline, sung):
    track, lyrics = backline.folder / "track.flac", [*sung.lines[:3], *NOT_SUNG, *sung.lines[3:]]
    ffmpeg("-i", sung.audio, "-metadata", "LYRICS=" + "\n".join(lyrics), track)

    song = backline.json("song", track, "--align").item

    assert starts_of(song) == pytest.approx(sung.starts, abs=500)
    assert [line["text"] for line in song["lines"] if not line["sung"]] == NOT_SUNG
    assert "left out of subtitles: lines 4, 5" in song["warnings"][-1]
    for name in ("srt", "ass", "lrc"):
        text = Path(song["files"][name]).read_text()
        assert sung.lines[3] in text and "elephants" not in text
    assert "elephants" in Path(song["files"]["html"]).read_text()


def test_another_songs_lyrics_are_refused_and_the_analysis_is_kept(backline, model, sung):
    lyrics = backline.write(NOT_SUNG)

    refused = backline.json("song", lyrics, "--audio", sung.audio, "--align")

    song = refused.item
    assert (refused.code, song["state"], song["reason"]) == (3, "partial", "lyrics_not_heard")
    assert "another song's" in song["message"]
    assert [(line["start_ms"], line["timing"]) for line in song["lines"]] == [
        (5000, "file"),
        (10_000, "file"),
    ]
    model.behave()
    assert backline.json("song", lyrics).item["state"] == "succeeded"
    assert model.requests == []


def test_a_missing_or_broken_recording_is_refused_before_anything_is_paid(backline, model):
    lyrics, broken = backline.write(NOT_SUNG), backline.folder / "broken.mp3"
    broken.write_bytes(b"ID3" + bytes(500))

    assert "--audio FILE" in backline("song", lyrics, "--align").err
    refused = backline("song", lyrics, "--audio", broken, "--align")

    assert refused.code == 2 and "broken.mp3" in refused.err
    assert (backline.only_item(), model.requests) == ({}, [])


def test_a_recording_that_has_gone_fails_only_the_alignment(backline, sung):
    audio = backline.folder / "song.mp3"
    audio.write_bytes(sung.audio.read_bytes())
    backline("song", backline.write(sung.lines), "--align", "--detach")  # It lies beside them.
    audio.unlink()

    backline.run_what_is_due("dispatch")

    song = backline.only_item()
    assert (song["state"], song["reason"]) == ("partial", "alignment_failed")
    assert "song.mp3 is missing" in song["message"] and Path(song["files"]["html"]).exists()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_or_a_cancel_during_the_alignment_loses_nothing(backline, model, sung, stop):
    def is_aligning():
        moves = backline.only_item().get("history", ())
        return any(m["subject"].endswith("_align") and m["to"] == "running" for m in moves)

    command = backline.start(*sung.command)
    eventually(is_aligning)
    command.send_signal(stop)
    command.finish()
    assert backline.only_item()["state"] == ("canceled" if stop == signal.SIGINT else "finalizing")
    model.behave()

    song = backline.json(*sung.command).item

    assert (song["state"], model.requests) == ("succeeded", [])
    assert starts_of(song) == pytest.approx(sung.starts, abs=500)
