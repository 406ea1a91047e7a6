"""A recording from the command to the library, with real ffmpeg, Whisper and Dagster runs."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import av
import pytest
import sqlalchemy as sa
from filelock import FileLock

from pipelines.stream_clips.states import ACTIVE, STREAM, STREAM_STEP, USUAL_STEPS
from resources.store.tables import events
from tests.pipelines.stream_clips.stream_json import recut, starts, states
from tests.support.driver import eventually, moves
from tests.support.fakes import whisper_server
from tests.support.fakes.model_server import completion, error
from tests.support.fakes.whisper_server import refusal
from tests.support.recordings import ffmpeg, make_recording, record_sound, seen
from tests.support.shared_data import shared_data

pytestmark = pytest.mark.usefixtures("whisper")


@pytest.fixture(scope="session")
def concert(tmp_path_factory):
    """Talk for 14 s, a song of 79 s, and talk again."""
    audio, folder = shared_data("data/audio"), tmp_path_factory.mktemp("concert")
    parts = (
        "speech/libri_198-209-0000.ogg",
        "song/mr_fancy_pants.mp3",
        "speech/libri_3436-172162-0000.ogg",
    )
    inputs = [word for part in parts for word in ("-i", audio / part)]
    ffmpeg(
        *inputs,
        "-filter_complex",
        "concat=3:v=0:a=1",
        "-ar",
        "22050",
        "-ac",
        "1",
        folder / "all.wav",
    )
    return record_sound(folder / "concert.mp4", folder / "all.wav")


def test_one_command_finds_names_cuts_and_publishes_a_song(backline, concert):
    before = concert.read_bytes()

    done = backline.json("stream", concert, "--songbook", shared_data("data/audio/song"))

    stream = done.item
    (song,) = stream["songs"]
    assert (done.code, stream["state"], stream["bvid"]) == (0, "collection_synced", None)
    assert states(stream) == dict.fromkeys(USUAL_STEPS, "succeeded")
    assert all(step["started_at"] <= step["ended_at"] for step in stream["steps"])
    assert [to for _, to in moves(stream, "stream_task") if to != "running"] == [
        "transcribed",
        "songs_detected",
        "split_done",
        "published",
        "commented",
        "collection_synced",
    ]
    assert (song["start_ms"], song["end_ms"]) == pytest.approx((14_000, 93_000), abs=5000)
    assert (song["title"], song["named_by"]) == ("mr_fancy_pants", "songbook")
    assert "-->" in Path(stream["files"]["transcript"]).read_text()
    assert json.loads(Path(stream["files"]["songs_json"]).read_text())["songs"] == [song]
    with av.open(str(Path(stream["files"]["library"], "01 mr_fancy_pants.mp4"))) as clip:
        assert (clip.metadata["title"], len(clip.streams.video)) == ("mr_fancy_pants", 2)
    assert concert.read_bytes() == before
    assert "transcribe" in done.err
    (run,) = backline.runs()
    assert (run.status.value, run.tags["backline/kind"]) == ("SUCCESS", "stream")
    assert "mr_fancy_pants" in backline("show", stream["id"]).out


def test_the_model_names_a_song_once_within_budget_and_quota(backline, concert, model, later):
    def name_it(request):
        evidence = max(request.data["song"], key=len)
        return completion({"evidence": evidence, "title": "Its Name", "artist": "", "sure": True})

    backline("budget", "--tokens", 1)
    paused = backline.json("stream", concert)
    assert (paused.code, paused.item["state"]) == (3, "failed_manual")
    assert paused.item["reason"] == "budget_exceeded"

    backline("budget", "--clear")
    model.script = lambda request: error(429, headers={"retry-after": "3600"})
    waiting = backline.json("resume", paused.item["id"]).item
    assert (waiting["state"], waiting["reason"]) == ("failed_retryable", "waiting_for_quota")

    model.script = name_it
    later(seconds=5)
    stream = backline.json("resume", waiting["id"]).item
    assert [(song["title"], song["named_by"]) for song in stream["songs"]] == [
        ("Its Name", "model")
    ]
    assert (len(model.requests), starts(stream, "transcribe")) == (2, 1)


def test_a_recording_without_songs_skips_the_rest_and_says_so(backline, tones):
    done = backline.json("stream", tones)

    stream = done.item
    assert (done.code, stream["state"], stream["reason"]) == (0, "collection_synced", "no_songs")
    assert list(states(stream).values()) == ["succeeded"] * 3 + ["skipped"] * 5
    assert (stream["streamer"], stream["title"]) == ("Miku", "歌回")
    assert stream["streamed_at"].startswith("2026-12-24T21:00")


def test_a_renamed_recording_is_not_done_twice(backline, tones, endpoint):
    first = backline.json("stream", tones).item

    again = backline.json("stream", tones.rename(tones.with_name("other.flv"))).item

    assert (again["id"], again["history"]) == (first["id"], first["history"])
    assert (len(endpoint.uploads), Path(again["sources"][0]).name) == (1, "other.flv")


def test_fragments_are_joined_in_the_order_of_their_names(backline, endpoint, tmp_path):
    late = make_recording(tmp_path / "Miku2026-12-25T00_00_04.flv", 6, since=6)
    early = make_recording(tmp_path / "Miku2026-12-24T23_59_58.flv", 6)

    stream = backline.json("stream", late, early, "--join").item
    stream = recut(backline, stream, "0:04 - 0:09 Across").item

    frames = seen(Path(stream["songs"][0]["clip"]))
    assert (frames[0][1], frames[-1][1]) == pytest.approx((4, 9), abs=0.3)


def test_sound_alone_gives_sound_clips(backline, endpoint, tmp_path):
    stream = backline.json("stream", make_recording(tmp_path / "radio.m4a", 8, video=None)).item

    stream = recut(backline, stream, "0:01 - 0:05 One").item

    assert (stream["state"], Path(stream["songs"][0]["clip"]).suffix) == (
        "collection_synced",
        ".m4a",
    )


@pytest.mark.parametrize("reason", ["corrupt_recording", "no_sound"])
def test_an_unusable_recording_needs_a_person_and_says_why(backline, tmp_path, reason):
    path = tmp_path / "bad.mp4"
    if reason == "no_sound":
        make_recording(path, 2, audio=None)
    else:
        path.write_bytes(bytes(range(256)) * 64)

    done = backline.json("stream", path)

    assert (done.code, done.item["state"], done.item["reason"]) == (1, "failed_manual", reason)
    assert (states(done.item)["ingest"], "bad.mp4" in done.item["message"]) == (
        "failed_manual",
        True,
    )
    assert [run.status.value for run in backline.runs()] == ["FAILURE"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["nowhere.flv"],
        ["."],
        ["x" * 300],
        [__file__, "--songbook", "~nobody-at-all/x"],
        [__file__, "--until", "lunch"],
        [__file__, "--songbook", "nowhere"],
    ],
)
def test_what_cannot_work_is_refused_before_an_item_is_made(backline, arguments):
    done = backline("stream", *arguments)

    assert (done.code, len(done.err.splitlines()), backline.json("list").items) == (2, 1, [])


def test_without_the_extra_songs_work_and_streams_say_what_to_install(tmp_path):
    script = (
        "import sys\n"
        "sys.modules |= dict.fromkeys(['av', 'ctranslate2', 'faster_whisper', 'rapidfuzz'])\n"
        "import backline.definitions, backline.cli; backline.cli.main()"
    )
    (tmp_path / "song.txt").write_text("A line to sing")

    def run(*arguments):
        command = [sys.executable, "-c", script, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run("song", "song.txt").returncode == 0
    assert "pip install '.[streams]'" in run("stream", "song.txt").stderr


def test_a_kill_loses_one_chunk_at_most_and_cancel_keeps_the_rest(backline, endpoint, tmp_path):
    path = tmp_path / "long.flac"
    ffmpeg("-f", "lavfi", "-i", "anoisesrc=d=250:r=8000:a=0.2:seed=1", path)
    stuck = whisper_server.Reply(endless=True)
    endpoint.replies = [whisper_server.transcript(), stuck, whisper_server.transcript(), stuck]

    worker = backline.start("stream", path)
    eventually(lambda: len(endpoint.uploads) == 2, 180)
    worker.kill()
    worker.wait()
    worker = backline.start("retry", backline.only_item()["id"], "--json")
    eventually(lambda: len(endpoint.uploads) == 4, 180)
    worker.send_signal(signal.SIGINT)
    canceled = worker.finish()

    assert (canceled.code, canceled.item["state"], canceled.item["reason"]) == (
        130,
        "failed_manual",
        "canceled",
    )
    stream = backline.json("retry", canceled.item["id"]).item
    assert [round(upload.seconds, -1) for upload in endpoint.uploads] == [120, 120, 120, 10, 10]
    assert (stream["state"], stream["steps"][1]["retries"]) == ("collection_synced", 2)
    assert [run.status.value for run in backline.runs()] == ["FAILURE", "CANCELED", "SUCCESS"]


def test_the_inbox_waits_for_a_recording_that_is_still_open(backline, home, tones, later):
    backline.tick("inbox")
    (home.inbox / "streams" / "chat.xml").write_text("<i/>")

    def look():
        for _ in range(2):
            backline.tick("inbox")
            later(minutes=1)
        return backline.run_what_is_due("dispatch")

    with (home.inbox / "streams" / "live.flv").open("wb") as recorder:
        recorder.write(tones.read_bytes())
        recorder.flush()
        assert look() == []

    (stream_id,) = look()
    assert backline.show(stream_id)["state"] == "collection_synced"


def test_real_work_reaches_every_edge_of_both_machines(backline, home, tones, endpoint, later):
    endpoint.replies = [refusal(500, "Busy"), refusal(429, "Slow", **{"retry-after": "3600"})]
    waiting = backline.json("stream", tones)
    assert (waiting.code, waiting.item["state"]) == (3, "failed_retryable")
    assert (waiting.item["needs_person"], backline.run_what_is_due("dispatch")) == (False, [])

    later(hours=1)
    endpoint.replies = [refusal(500, "Busy")] * 5
    (stream_id,) = backline.run_what_is_due("dispatch")
    assert backline.show(stream_id)["state"] == "failed_manual"  # Its retries are used up.
    endpoint.replies = []
    stream = backline.json("retry", stream_id).item

    (home.path / "library").write_text("in the way")
    assert recut(backline, stream, "0:01 - 0:04 One").item["reason"] == "write_failed"
    (home.path / "library").unlink()
    assert recut(backline, stream, "0:01 - 0:05 One").item["state"] == "collection_synced"
    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:05")
    assert backline.json("stream", tones, "--hold", "doubtful").item["reason"] == "review"

    with home.store.read() as tx:
        for machine in (STREAM, STREAM_STEP):
            pairs = sa.select(events.c.from_state, events.c.to_state).filter_by(
                machine=machine.name
            )
            # A cancel takes these from any state between two steps.
            cancels = {(old, "failed_manual") for old in ACTIVE - {"running"} if machine is STREAM}
            assert {tuple(pair) for pair in tx.execute(pairs)} == set(machine.edges) - cancels


def test_collection_a_fails_by_itself_and_leaves_the_task_as_it_is(backline, home, tones):
    blocker = home.path / "library" / "Miku" / "Full streams.m3u8"
    blocker.mkdir(parents=True)

    stream = recut(backline, backline.json("stream", tones).item, "0:01 - 0:04 One").item

    assert (stream["state"], states(stream)["collection_a"]) == (
        "collection_synced",
        "failed_manual",
    )
    blocker.rmdir()
    retried = backline.json("retry", stream["id"]).item
    assert states(retried)["collection_a"] == "succeeded"
    assert moves(retried, "stream_task") == moves(stream, "stream_task")


def test_a_cancel_during_the_last_step_does_not_strand_the_task(backline, home, tones):
    stream = backline.json("stream", tones).item
    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:04 One")
    (home.path / "library" / "Miku").mkdir(parents=True)

    with FileLock(home.path / "library" / "Miku" / ".playlists.lock"):
        worker = backline.start("resume", stream["id"])
        eventually(lambda: states(backline.only_item())["collection_b"] == "running")
        backline("cancel", stream["id"])
    worker.finish()

    assert backline.json("retry", stream["id"]).item["state"] == "collection_synced"


def test_a_recording_that_breaks_off_is_used_as_far_as_it_goes_and_says_so(backline, tones):
    whole = tones.read_bytes()
    tones.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))

    stream = backline.json("stream", tones, "--until", "ingest").item

    assert stream["duration_ms"] == pytest.approx(10_000, abs=2000)
    assert "cannot be read" in stream["steps"][0]["message"]
