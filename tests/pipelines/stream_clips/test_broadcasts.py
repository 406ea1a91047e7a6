"""A recorder's files become one stream for each broadcast, through the inbox and the webhooks."""

import os
import threading
import time
import uuid
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from backline.console.app import create_app
from backline.server.middleware import guarded
from pipelines.core import inbox as inboxes
from pipelines.stream_clips import commands
from pipelines.stream_clips.kind import STREAMS
from pipelines.stream_clips.request import StreamRequest
from resources.home import open_home
from tests.support.fakes.recorders import bililive_event, blrec_event
from tests.support.recordings import ffmpeg, finished_a_minute_ago, make_recording


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return make_recording(tmp_path_factory.mktemp("short") / "short.flv", 2).read_bytes()


@pytest.fixture
def write(short):
    def write(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(short + uuid.uuid4().bytes)
        finished_a_minute_ago(path)
        return path

    return write


@pytest.fixture
def inbox(home):
    return home.inbox / "streams" / "123-Miku"


@pytest.fixture
def look(backline, later):
    """Notice what has changed, let time pass, and return each stream's file names."""

    def look(**span):
        for wait in (span, {}):
            inboxes.take_new_files(open_home(), STREAMS.inbox)
            later(**wait)
        items = backline.json("list").items
        return sorted([Path(source).name for source in item["sources"]] for item in items)

    return look


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BACKLINE_RECORDER_FOLDERS", str(tmp_path / "recorder"))
    return tmp_path / "recorder"


@pytest.fixture
def console(home):
    return TestClient(create_app(home, ""))


def named(time, room=123):
    return f"录制-{room}-{time}-001-歌回.flv"


def test_fragments_wait_for_the_end_of_their_broadcast_and_are_joined(inbox, write, look):
    night = [named(time) for time in ("20261224-235800", "20261224-235900", "20261225-000300")]
    morning, other_room = named("20261225-090000"), named("20261224-235900", room=456)
    write(inbox / other_room)
    for name in night[:2]:
        write(inbox / name)
        assert look(minutes=4) == []
    write(inbox / night[2])
    (inbox / named("20261225-000200")).touch()
    write(inbox / morning)

    assert look(minutes=4) == [[other_room]]
    assert look(minutes=7) == [night, [morning], [other_room]]


def test_a_long_fragment_bridges_the_time_to_the_next(inbox, write, look):
    names = [f"Miku2026-12-24T21_{minute}_00.flv" for minute in ("00", "20", "40")]
    for name in names:
        write(inbox / name)
    ffmpeg(
        "-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono:d=900", "-c:a", "pcm_alaw", inbox / names[0]
    )

    assert look(minutes=11) == [names[:2], names[2:]]


def test_a_part_file_keeps_its_broadcast_open(inbox, write, look, monkeypatch):
    monkeypatch.setenv("BACKLINE_BROADCAST_END_SECONDS", "60")
    write(inbox / "Miku2026-12-24T21_00_00.flv")
    growing = write(inbox / "Miku2026-12-24T21_00_02.flv.part")
    os.utime(growing, (time.time() + 120,) * 2)

    assert look(minutes=2) == []
    growing.rename(growing.with_suffix(""))
    assert [len(names) for names in look(minutes=2)] == [2]


def test_no_fragment_goes_into_a_second_stream_unasked(backline, inbox, write, look):
    paths = [write(inbox / named(time)) for time in ("20261224-210000", "20261224-210100")]
    (taken,) = look(minutes=11)

    paths[1].touch()
    assert look(minutes=11) == [taken]
    write(inbox / "converted" / paths[0].with_suffix(".mp4").name)
    look(minutes=11)
    assert [item["hold"] for item in backline.json("list").items] == ["always", "never"]


def test_a_fragment_and_its_conversion_are_not_joined(inbox, write, look):
    first, second = (write(inbox / named(time)) for time in ("20261224-210000", "20261224-210100"))
    ffmpeg("-i", first, "-c", "copy", first.with_suffix(".mp4"))

    (taken,) = look(minutes=11)

    assert [Path(name).stem for name in taken] == [first.stem, second.stem]


def test_the_command_hints_at_join_and_the_job_joins(backline, home, tmp_path, write):
    times = ("20261224-210000", "20261224-210100", "20261226-210000")
    paths = [write(tmp_path / named(time)) for time in times]

    commands.submit_all(home, StreamRequest(path=paths))

    assert sorted(len(item["sources"]) for item in backline.json("list").items) == [1, 2]
    assert "2 of these files" in backline("stream", *paths, "--detach").err
    assert backline("stream", *paths[1:], "--detach").err == ""


def test_the_command_waits_for_a_growing_file(backline, console, tmp_path, short):
    path, is_refused = tmp_path / "live.flv", threading.Event()

    def record():
        with path.open("wb", buffering=0) as file:
            file.write(short[:2000])
            is_refused.wait(60)
            time.sleep(1)
            file.write(short[2000:])

    path.touch()
    (recorder := threading.Thread(target=record)).start()
    assert "still being written" in console.post("/streams", data={"path": str(path)}).text
    is_refused.set()
    done = backline.json("stream", path, "--detach")
    recorder.join()

    assert backline.json("stream", path, "--detach").item["id"] == done.item["id"]


def test_bililive_recorders_events_end_the_wait_in_any_order(
    backline, console, folder, write, look
):
    def send(event, second, **data):
        body = bililive_event(event, second, **data)
        assert console.post("/webhooks/bililiverecorder", json=body).status_code == 204

    write(folder / "123-Miku" / named("20261101-210000"))  # No event names this one.
    send("FileOpening", 0, file="123\\b.flv")
    write(folder / "123" / "b.flv")
    send("FileClosed", 2, file="123\\b.flv")
    send("SessionEnded", 3)
    assert look(minutes=1) == []

    write(folder / "123" / "a.flv")
    send("StreamEnded", 9, Streaming=False)
    send("FileOpening", 5, file="123/a.flv")
    assert look(minutes=1) == []
    for _ in range(2):
        send("FileClosed", 8, file="123/a.flv")
    send("SomethingNew", 10, Streaming=False)

    assert look(minutes=1) == [["b.flv", "a.flv"]]
    stream = backline.only_item()
    assert (stream["streamer"], stream["room"], stream["title"]) == ("Miku", "123", "歌回")


def test_blrecs_converted_file_replaces_the_original(backline, console, folder, write, look):
    def send(event, second, path=None):
        body = blrec_event(event, second, path)
        assert console.post("/webhooks/blrec", json=body).status_code == 204

    flv = write(folder / "123 - Miku" / "blive_123_2026-12-24-210000.flv")
    send("LiveBeganEvent", 0)
    send("VideoFileCreatedEvent", 1, flv)
    send("DanmakuFileCompletedEvent", 3, flv.with_suffix(".xml"))
    send("VideoFileCompletedEvent", 3, flv)
    send("LiveEndedEvent", 4)
    assert look(minutes=1) == []

    send("VideoPostprocessingCompletedEvent", 6, write(flv.with_suffix(".mp4")))
    send("VideoFileCompletedEvent", 3, flv)

    assert look(minutes=1) == [["blive_123_2026-12-24-210000.mp4"]]
    assert backline.only_item()["title"] == "歌回"


def test_a_webhook_names_only_files_in_the_configured_folders(
    console, folder, tmp_path, write, look
):
    secret = write(tmp_path / "recorder-2" / "private.flv")
    folder.mkdir()
    (folder / "link.flv").symlink_to(secret)

    for name in (str(secret), "../recorder-2/private.flv", "link.flv", "..", "a\0b"):
        for route, body in (
            ("bililiverecorder", bililive_event("FileClosed", 0, file=name)),
            ("blrec", blrec_event("VideoFileCompletedEvent", 0, name)),
        ):
            assert console.post(f"/webhooks/{route}", json=body).status_code == 403
    console.post("/webhooks/blrec", json=blrec_event("VideoFileCreatedEvent", 0, "later.flv"))
    (folder / "later.flv").symlink_to(secret)
    for body in (b"", b"[]", b'{"EventRandomId": "1", "RoomId": 1}'):
        assert console.post("/webhooks/bililiverecorder", content=body).status_code == 400

    assert look(minutes=11) == []


def test_a_deleted_stream_stays_deleted_when_the_recorders_disk_comes_back(
    console, backline, folder, write, look
):
    name = write(folder / named("20261224-210000")).name
    console.post("/webhooks/bililiverecorder", json=bililive_event("FileClosed", 0, file=name))
    assert look(minutes=11) == [[name]]
    backline("delete", backline.json("list").item["id"], "--yes")

    folder.rename(away := folder.with_name("away"))
    assert look(minutes=11) == []
    away.rename(folder)
    assert look(minutes=11) == []


def test_only_a_webhook_takes_the_token_in_its_address(home):
    token, body = "a-token-of-16-letters", blrec_event("LiveBeganEvent", 0)
    console = TestClient(guarded(create_app(home, ""), token=token))

    assert console.post("/webhooks/blrec?token=wrong", json=body).status_code == 401
    assert console.post(f"/webhooks/blrec?token={token}", json=body).status_code == 204
    assert console.get(f"/?token={token}").status_code == 401
