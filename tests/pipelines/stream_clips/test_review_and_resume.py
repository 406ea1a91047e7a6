"""Stopping, reviewing, changing cuts and changing flags, then resuming."""

from pathlib import Path

import av
import pytest

from pipelines.stream_clips.records import Stream
from resources.home import open_home
from tests.pipelines.stream_clips.stream_json import recut, starts, states
from tests.support.driver import eventually
from tests.support.fakes import whisper_server
from tests.support.recordings import seen


def test_a_persons_cuts_are_used_and_only_what_changed_is_done_again(backline, tones, endpoint):
    stream = backline.json("stream", tones).item

    stream = recut(backline, stream, "0:03 - 0:08 -A/B\\C 🎤\n1. ０：１１～０：１５ Second\n").item

    first, second = (Path(song["clip"]) for song in stream["songs"])
    assert (stream["state"], first.name) == ("collection_synced", "01 A_B_C 🎤.mp4")
    assert [seen(clip)[0][1] for clip in (first, second)] == pytest.approx([3, 11], abs=0.2)
    assert seen(Path(stream["files"]["songs_only"]))[-1] == pytest.approx((9, 15), abs=0.3)
    set_list = Path(stream["files"]["set_list"]).read_text()
    assert "0:00:05 Second" in set_list
    assert "0:00:11 Second" in set_list
    library = Path(stream["files"]["library"])
    assert second.samefile(library / second.name)
    assert Path(stream["files"]["songs_only"]).samefile(library / "Songs only.mp4")
    every_file = [*first.parents[1].rglob("*.mp4"), *library.glob("*.mp4")]
    assert len({path.stat().st_ino for path in every_file}) == 3
    hidden = tones.rename(tones.with_suffix(".away"))  # So nothing can be cut again.
    (first.parent / "01 my own edit.mp4").write_bytes(first.read_bytes())

    stream = recut(backline, stream, "0:11 - 0:15 Renamed\n").item

    hidden.rename(tones)
    with av.open(str(library / "01 Renamed.mp4")) as clip:
        assert (clip.metadata["title"], len(clip.streams.video)) == ("Renamed", 2)
    assert seen(library / "Songs only.mp4")[-1] == pytest.approx((4, 15), abs=0.3)
    assert {path.name for path in first.parent.iterdir()} == {
        "01 Renamed.mp4",
        "01 my own edit.mp4",
    }
    assert {path.name for path in library.glob("*.mp4")} == {"01 Renamed.mp4", "Songs only.mp4"}
    for name, wanted in (("collection_a", tones), ("collection_b", library / "Songs only.mp4")):
        playlist = Path(stream["files"][name])
        (entry,) = (line for line in playlist.read_text().splitlines() if line[0] != "#")
        assert (playlist.parent / entry).samefile(wanted)
    assert (len(endpoint.uploads), starts(stream, "song_detect")) == (1, 1)
    assert backline.json("resume", stream["id"]).item["history"] == stream["history"]


def test_a_list_that_cannot_be_read_is_refused_and_nothing_changes(backline, tones):
    stream = backline.json("stream", tones).item

    done = recut(backline, stream, "0:03 - 0:08 Fine\n0:15 - 0:11 Backwards\n")

    assert (done.code, "line 2" in done.err) == (2, True)
    assert backline.show(stream["id"]) == stream


def test_a_relative_library_is_in_the_folder_where_up_started(backline, tones, monkeypatch):
    monkeypatch.setenv("BACKLINE_START_FOLDER", str(start := backline.folder / "start"))
    monkeypatch.setenv("BACKLINE_LIBRARY", "clips")

    stream = backline.json("stream", tones, "--detach").item

    with open_home().store.read() as tx:
        assert Stream.load(tx, stream["id"]).request.library == start / "clips"


def test_another_library_reuses_the_cuts(backline, tones):
    stream = recut(backline, backline.json("stream", tones).item, "0:03 - 0:08 One").item

    again = backline.json("stream", tones, "--out", backline.folder / "shelf").item

    assert (starts(again, "split"), starts(again, "publish")) == (1, 2)
    assert Path(again["files"]["published"]).is_relative_to(backline.folder / "shelf" / "Miku")
    assert Path(stream["files"]["published"]).exists()

    (song,) = backline.json("stream", tones, "--audio-format", "m4a").item["songs"]
    audio = Path(again["files"]["library"], "Audio")
    assert (audio / "01 One.m4a").samefile(song["audio"])
    recut(backline, stream, "0:03 - 0:08 Renamed")
    assert [path.name for path in audio.iterdir()] == ["01 Renamed.m4a"]


@pytest.mark.parametrize(
    ("step", "state"), [("ingest", "created"), ("song_detect", "songs_detected")]
)
def test_until_stops_after_a_step_and_resume_continues(backline, tones, step, state):
    done = backline.json("stream", tones, "--until", step)

    assert (done.code, done.item["state"], done.item["needs_person"]) == (0, state, False)
    assert backline.run_what_is_due("dispatch") == []
    assert backline.json("stream", tones, "--until", step).item["history"] == done.item["history"]
    stream = backline.json("resume", done.item["id"]).item
    assert (stream["state"], starts(stream, step)) == ("collection_synced", 1)


def test_a_setting_holds_every_recording_for_review(backline, tones, monkeypatch):
    monkeypatch.setenv("BACKLINE_REVIEW_SONGS", "true")

    for _ in range(2):
        done = backline.json("stream", tones)
        assert (done.code, done.item["state"], done.item["reason"]) == (
            3,
            "songs_detected",
            "review",
        )

    assert backline.json("report").item["needs_a_person"][0]["id"] == done.item["id"]
    assert states(recut(backline, done.item, "0:01 0:04 One").item)["publish"] == "succeeded"


def test_a_moved_recording_is_reported_missing_and_found_again(backline, tones):
    stream = backline.json("stream", tones).item
    moved = tones.rename(backline.folder / "moved.flv")

    assert recut(backline, stream, "0:01 - 0:04 One").item["reason"] == "recording_missing"
    assert backline.json("stream", moved).item["state"] == "collection_synced"


def test_only_resume_approves_a_review(backline, tones):
    stream = backline.json("stream", tones, "--until", "song_detect").item

    assert backline.json("stream", tones, "--review").item["reason"] == "review"
    backline("cancel", stream["id"])
    assert backline.json("stream", tones).item["reason"] == "review"
    assert backline.json("resume", stream["id"]).item["reason"] == "no_songs"


def test_new_flags_apply_after_a_kill_and_are_refused_while_it_runs(backline, tones, endpoint):
    endpoint.replies = [whisper_server.Reply(endless=True)]
    worker = backline.start("stream", tones)
    eventually(lambda: endpoint.uploads)

    assert "is running" in backline("stream", tones, "--review").err
    worker.kill()
    worker.wait()
    assert backline.json("stream", tones, "--review").item["reason"] == "review"


def test_reopening_respects_no_songs_a_bad_list_and_until(backline, tones):
    stream = backline.json("stream", tones).item
    assert backline.json("stream", tones, "--out", backline.folder / "a").item == stream
    stream = recut(backline, stream, "0:01 - 0:04 One").item

    for text in ("", "no times here"):
        Path(stream["files"]["songs_txt"]).write_text(text)
        assert backline("stream", tones, "--out", backline.folder / "b").code == 2
        assert backline.show(stream["id"]) == stream

    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:04 One")
    stopped = backline.json("stream", tones, "--out", backline.folder / "b", "--until", "split")
    assert (stopped.code, states(stopped.item)["publish"]) == (0, "pending")
