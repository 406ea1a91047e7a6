"""`--subtitles` and `--burn`, with Whisper on the first half minute of a public song."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import numpy as np
import pysubs2
import pytest
from dagster._core.asset_graph_view.asset_graph_view import AssetGraphView

from backline.definitions import defs
from pipelines.song_analysis import commands as song_commands
from pipelines.song_analysis.item_requests import CorrectRequest
from pipelines.stream_clips.kind import STREAMS
from resources import alignment
from resources.home import open_home
from resources.media.identity import content_id
from tests.pipelines.stream_clips.stream_json import starts, states
from tests.support.driver import launch_in_dagster, moves
from tests.support.fakes.model_server import error
from tests.support.recordings import (
    H264,
    decoding_errors,
    ffmpeg,
    finished_a_minute_ago,
    frames_with_text,
    sound_in,
)
from tests.support.shared_data import shared_data

pytestmark = pytest.mark.usefixtures("endpoint")
SECONDS, TALK = 28, 3
CUT = "0:03 - 0:31 Lobster\n"


@pytest.fixture(scope="session")
def sung(tmp_path_factory):
    """A recording that is silent for three seconds and then has the song, and its lyrics."""
    songs, folder = shared_data("data/audio/song"), tmp_path_factory.mktemp("sung")
    with (songs / "furry_old_lobster.lines.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["end_time"]) < SECONDS]
    picture = ("-f", "lavfi", "-i", "color=teal:s=320x180:r=5", "-t", str(SECONDS + 2 * TALK))
    sound = ("-map", "0:a", "-af", f"atrim=0:{SECONDS},adelay={TALK}s:all=1,apad", "-ac", "1")
    recording = folder / "concert.mp4"
    ffmpeg("-i", songs / "furry_old_lobster.mp3", *picture, "-map", "1", *sound, *H264, recording)
    finished_a_minute_ago(recording)
    lines = [row["lyrics_line"] for row in rows]
    times = [float(row["start_time"]) * 1000 for row in rows]
    return SimpleNamespace(recording=recording, lines=lines, starts=times, aligned={})


@pytest.fixture(autouse=True)
def aligned(sung, monkeypatch):
    """The clips that the aligner was asked about. It listens to each once for all tests."""
    real, asked = alignment.align, []

    def align(media, lines, *others):
        asked.append(media)
        key = media.name, tuple(line.text for line in lines)
        if key not in sung.aligned:
            sung.aligned[key] = real(media, lines, *others)
        return sung.aligned[key]

    monkeypatch.setattr(alignment, "align", align)
    return asked


@pytest.fixture
def songbook(backline, sung):
    (folder := backline.folder / "song book").mkdir()
    (folder / "Lobster.txt").write_text("\n".join(sung.lines))
    return folder


@pytest.fixture
def cut(backline, sung, songbook):
    """Give a recording its set list, and return the command that goes on from there."""

    def cut(set_list=CUT, recording=sung.recording):
        stream = backline.json("stream", recording, "--until", "song_detect").item
        Path(stream["files"]["songs_txt"]).write_text(set_list)
        return "stream", recording, "--songbook", songbook

    return cut


def filed(stream, suffix):
    return Path(stream["files"]["library"], f"01 Lobster{suffix}")


def cue_starts(path):
    return [event.start for event in pysubs2.load(str(path))]


def test_one_command_gives_a_clip_timed_and_translated_subtitles(backline, model, cut, sung, home):
    command = (*cut(f"{CUT}0:31 - 0:33 Not in the book\n"), "--subtitles", "--to", "de")

    done = backline.json(*command)

    stream = done.item
    song, other = stream["songs"]
    analysed = backline.show(song["song_id"])
    assert (done.code, stream["state"], analysed["state"]) == (0, "collection_synced", "succeeded")
    assert set(states(stream).values()) == {"succeeded"}
    assert (analysed["title"], analysed["to"], song["doubts"]) == ("Lobster", "de", [])
    assert song["subtitles"] == {
        format: str(Path(song["clip"]).with_suffix(f".{format}"))
        for format in ("ass", "srt", "lrc")
    }
    assert cue_starts(filed(stream, ".srt")) == pytest.approx(sung.starts, abs=500)
    for suffix in (".ass", ".srt", ".lrc"):
        assert analysed["lines"][0]["translation"][1:] in filed(stream, suffix).read_text()
    assert r"\kf" in filed(stream, ".ass").read_text()
    assert not song["burnt"] and not frames_with_text(filed(stream, ".mp4"))
    assert (other["song_id"], other["subtitles"]) == (None, {})
    assert "Song 2: The songbook has no lyrics for it." in backline("show", stream["id"]).out
    assert json.loads(Path(stream["files"]["songs_json"]).read_text())["songs"] == stream["songs"]
    assert {run.status.value for run in backline.runs()} == {"SUCCESS"}

    model.behave()
    assert backline.json(*command).item["history"] == stream["history"]
    launch_in_dagster(home, stream["id"], {"dagster/backfill": "all"})
    assert backline.show(stream["id"])["history"] == stream["history"]
    alone = backline.json("song", command[3] / "Lobster.txt", "--to", "de").item
    assert (alone["id"], model.requests) == (song["song_id"], [])


def test_two_streams_share_one_translation_and_both_get_a_correction(
    backline, model, cut, sung, aligned
):
    again = backline.folder / "again.mkv"
    ffmpeg("-i", sung.recording, "-c", "copy", again)
    finished_a_minute_ago(again)
    first = backline.json(*cut(), "--subtitles", "--to", "de").item
    command = cut(recording=again)
    model.behave()

    second = backline.json(*command, "--to", "de").item

    song_id = first["songs"][0]["song_id"]
    assert (second["songs"][0]["song_id"], model.requests, len(aligned)) == (song_id, [], 2)
    clip = filed(first, ".mp4").stat()

    corrected = backline("correct", song_id, 2, "--translation", "Mein {Hummer}")

    assert (corrected.code, model.requests, len(aligned)) == (0, [], 2)
    for stream in (first, second):
        assert f"({stream['id']}) uses it, and is up to date." in corrected.err
        assert "Mein ｛Hummer｝" in filed(stream, ".ass").read_text()
        assert "Mein {Hummer}" in filed(stream, ".lrc").read_text()
    assert filed(first, ".mp4").stat().st_mtime_ns == clip.st_mtime_ns


def test_a_new_cut_is_aligned_again_and_a_new_title_is_not(backline, cut, sung, songbook, aligned):
    stream = backline.json(*cut(), "--subtitles").item
    set_list = Path(stream["files"]["songs_txt"])
    assert cue_starts(filed(stream, ".srt")) == pytest.approx(sung.starts, abs=500)

    set_list.write_text("0:00 - 0:31 Lobster\n")
    backline("resume", stream["id"])

    later = [start + TALK * 1000 for start in sung.starts]
    assert cue_starts(filed(stream, ".srt")) == pytest.approx(later, abs=500)

    set_list.write_text("0:00 - 0:31 Crab\n")
    (song,) = backline.json("resume", stream["id"]).item["songs"]

    assert (song["song_id"], song["subtitles"]) == (None, {})
    folders = Path(song["clip"]).parent, Path(stream["files"]["library"])
    assert [path for folder in folders for path in folder.glob("*.srt")] == []

    (songbook / "Lobster.txt").rename(songbook / "Crab.txt")
    backline("stream", sung.recording)

    assert cue_starts(folders[1] / "01 Crab.srt") == pytest.approx(later, abs=500)
    assert len(aligned) == 2


def test_burning_changes_only_the_picture_and_can_be_undone(backline, cut, sung):
    command = cut()
    plain = backline.json(*command).item
    sound = sound_in(filed(plain, ".mp4"))
    assert "subtitles" not in states(plain)

    stream = backline.json(*command, "--burn").item

    assert (stream["state"], stream["songs"][0]["burnt"]) == ("collection_synced", True)
    assert (starts(stream, "transcribe"), starts(stream, "split")) == (1, 1)
    for video in (filed(stream, ".mp4"), Path(stream["files"]["published"])):
        assert frames_with_text(video)[0] == pytest.approx(sung.starts[0] / 1000, abs=0.7)
        assert decoding_errors(video) == ""
    assert np.array_equal(sound_in(filed(stream, ".mp4")), sound)

    burnt = content_id(filed(stream, ".mp4"))
    backline("correct", stream["songs"][0]["song_id"], 1, "--translation", "Hummer")
    assert content_id(filed(stream, ".mp4")) != burnt

    undone = backline.json(*command, "--no-burn").item

    assert not undone["songs"][0]["burnt"] and filed(undone, ".ass").exists()
    assert not frames_with_text(filed(undone, ".mp4"))
    assert not frames_with_text(Path(undone["files"]["published"]))


def test_a_poor_alignment_is_a_doubt_and_is_burnt_in_only_once_approved(backline, cut, monkeypatch):
    heard = alignment.align

    def barely_heard(*arguments):
        found = heard(*arguments)
        lines = [
            line.model_copy(update={"timing": "estimated", "words": ()}) for line in found.lines
        ]
        return found.model_copy(update={"lines": tuple(lines), "quality": 0})

    monkeypatch.setattr(alignment, "align", barely_heard)
    command = cut()

    held = backline.json(*command, "--burn")

    (song,) = held.item["songs"]
    assert (held.code, held.item["state"], held.item["reason"]) == (3, "split_done", "review")
    assert (song["doubts"], song["burnt"]) == (["poor_alignment"], False)
    assert "library" not in held.item["files"] and Path(song["subtitles"]["ass"]).exists()
    assert backline.json(*command, "--burn").item["reason"] == "review"

    approved = backline.json("resume", held.item["id"]).item

    assert frames_with_text(filed(approved, ".mp4"))


def test_another_songs_lyrics_are_a_doubt_and_give_no_subtitles(backline, cut, songbook):
    (songbook / "Lobster.txt").write_text(
        "Amazing grace, how sweet the sound\nThat saved a wretch like me\n"
        "I once was lost, but now am found\nWas blind, but now I see\n"
    )

    stream = backline.json(*cut(), "--subtitles").item

    (song,) = stream["songs"]
    assert (song["doubts"], song["subtitles"]) == (["lyrics_not_heard"], {})
    assert filed(stream, ".mp4").exists()


def test_a_clip_too_long_to_align_is_published_without_subtitles(backline, cut, monkeypatch):
    monkeypatch.setattr(alignment, "MAX_MINUTES", 0)
    outcome = backline.json(*cut(), "--subtitles")
    (song,) = outcome.item["songs"]
    assert (outcome.code, song["subtitles"], song["doubts"]) == (0, {}, ["lyrics_not_heard"])


def test_a_failed_song_leaves_the_clip_without_subtitles_until_it_is_retried(backline, model, cut):
    command = cut()
    model.script = lambda request: error(401, "Incorrect API key provided.")

    done = backline.json(*command, "--to", "de")

    (song,) = done.item["songs"]
    assert (done.code, done.item["state"], song["subtitles"]) == (0, "collection_synced", {})
    assert f"({song['song_id']}) has stopped" in song["subtitles_note"]
    assert filed(done.item, ".mp4").exists()

    model.behave()
    backline("retry", song["song_id"])

    assert filed(done.item, ".ass").exists()


def test_nothing_is_posted_until_the_song_that_is_to_be_burnt_in_is_done(
    backline, model, cut, site
):
    command, videos = cut(), len(site.archives)
    backline("budget", "--tokens", 1)

    waits = backline.json(*command, "--burn", "--to", "de", "--publish", "bilibili")

    assert (waits.code, waits.item["reason"], waits.item["bvid"]) == (3, "song_stopped", None)
    assert len(site.archives) == videos

    backline("budget", "--clear")
    site.review_polls = 0
    stream = backline.json("retry", waits.item["id"]).item

    assert stream["bvid"] and frames_with_text(Path(stream["files"]["songs_only"]))
    (posted,) = (each for each in site.archives if each.fields)
    assert posted.parts[0].content == Path(stream["files"]["songs_only"]).read_bytes()


def test_a_clip_to_be_burnt_waits_out_its_songs_quota_by_itself(backline, model, cut, later):
    command = cut()
    model.script = lambda request: error(429, headers={"retry-after": "3600"})

    waits = backline.json(*command, "--burn", "--to", "de").item

    assert (waits["state"], waits["reason"]) == ("split_done", "song_waits")
    assert not waits["needs_person"] and "library" not in waits["files"]

    model.behave()
    later(minutes=62)
    backline.run_what_is_due("quota_wait")
    backline.tick("clip_subtitles")
    backline.run_what_is_due("dispatch")

    assert frames_with_text(filed(backline.show(waits["id"]), ".mp4"))


def test_a_line_that_failed_is_a_doubt_until_a_person_translates_it(backline, model, cut, sung):
    command = cut()
    model.script = lambda request: error(400) if request.line == sung.lines[1] else None

    stream = backline.json(*command, "--to", "de").item

    (song,) = stream["songs"]
    assert song["doubts"] == ["untranslated_lines"]
    assert sung.lines[1] in filed(stream, ".srt").read_text()

    backline("correct", song["song_id"], 2, "--translation", "Ich folgte dem Pfad")

    assert backline.show(stream["id"])["songs"][0]["doubts"] == []


def test_sensors_join_a_profiles_stream_to_its_song(backline, model, sung, songbook, monkeypatch):
    profile = {"Miku": {"songbook": str(songbook), "subtitles": True, "to": "de"}}
    monkeypatch.setenv("BACKLINE_STREAMERS", json.dumps(profile))
    command = ("stream", sung.recording, "--streamer", "Miku")
    stream = backline.json(*command, "--until", "song_detect").item
    Path(stream["files"]["songs_txt"]).write_text(CUT)
    backline("resume", stream["id"], "--detach")

    assert backline.run_what_is_due("dispatch") == [stream["id"]]
    waiting = backline.show(stream["id"])
    song_id = waiting["songs"][0]["song_id"]
    assert (waiting["state"], waiting["reason"]) == ("split_done", "analysing_songs")
    assert not waiting["needs_person"]
    assert backline.tick("clip_subtitles").skip_message == "No song has changed."
    assert backline.run_what_is_due("dispatch") == [song_id]
    assert stream["id"] in backline.tick("clip_subtitles").skip_message
    assert backline.run_what_is_due("dispatch") == [stream["id"]]
    done = backline.show(stream["id"])
    assert filed(done, ".ass").exists()

    backline("export", song_id)
    assert backline.tick("clip_subtitles").skip_message == "No song has changed."
    song_commands.correct(open_home(), CorrectRequest(id=song_id, line=1, translation="Hummer"))
    backline.tick("clip_subtitles")
    assert backline.run_what_is_due("dispatch") == [stream["id"]]
    assert "Hummer" in filed(done, ".srt").read_text()
    assert moves(backline.show(stream["id"]), "stream_task")[-1][1] == "collection_synced"


def test_a_canceled_stream_is_not_woken_by_its_song(backline, cut):
    stream = backline.json(*cut(), "--subtitles", "--detach").item
    backline.run_what_is_due("dispatch")
    backline("cancel", stream["id"])
    backline.run_what_is_due("dispatch")

    backline.tick("clip_subtitles")

    assert backline.run_what_is_due("dispatch") == []
    assert filed(backline.json("retry", stream["id"]).item, ".ass").exists()


def test_a_stream_and_its_song_are_deleted_separately(backline, model, cut):
    command = cut()
    backline("budget", "--tokens", 1)
    waits = backline.json(*command, "--burn", "--to", "de").item
    song_id = waits["songs"][0]["song_id"]

    assert backline("delete", song_id, "--yes").code == 0

    backline("budget", "--clear")
    backline.tick("clip_subtitles")
    assert backline.run_what_is_due("dispatch") == []
    assert backline.only_item()["reason"] == "song_stopped"
    assert backline.json("retry", waits["id"]).item["songs"][0]["burnt"]
    backline("delete", waits["id"], "--yes")
    assert (backline.only_item()["id"], backline.only_item()["state"]) == (song_id, "succeeded")


def test_subtitles_without_a_songbook_are_refused(backline, sung):
    refused = backline("stream", sung.recording, "--burn")

    assert (refused.code, backline.only_item()) == (2, {})
    assert "--songbook" in refused.err


def test_the_lineage_joins_the_split_and_the_song_analysis():
    graph = defs.resolve_asset_graph()

    parents = graph.get(dg.AssetKey("stream_subtitles")).parent_keys

    assert parents == {dg.AssetKey("stream_split"), dg.AssetKey("song_analysis")}


def test_a_backfill_of_a_stream_needs_no_song_with_the_streams_id():
    subtitles, songs = dg.AssetKey("stream_subtitles"), dg.AssetKey("song_analysis")
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions(STREAMS.partitions, ["stream-1"])
        view = AssetGraphView.for_test(defs, instance)
        chosen = view.get_full_subset(key=subtitles)

        # Dagster refuses a backfill if any are missing.
        _, missing = view.compute_parent_subset_and_required_but_nonexistent_subset(songs, chosen)

        assert (chosen.size, missing.size) == (1, 0)
