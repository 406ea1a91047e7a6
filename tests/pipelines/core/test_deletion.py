"""What a delete asks, keeps, and leaves to be finished later."""

import os
import pty
import subprocess
from pathlib import Path

import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from backline import definitions, registry
from pipelines.core import deletion
from pipelines.core.kind import Item
from pipelines.song_analysis import submission
from pipelines.song_analysis.kind import SONGS
from pipelines.song_analysis.request import SongRequest
from resources import fault_points
from resources.runtime import asset_events
from resources.runtime.launcher import queue_run
from tests.support.driver import COMMAND, launch_in_dagster, verses
from tests.support.fakes.webhook import Webhook
from tests.support.stored import partitions


@pytest.fixture
def song(backline):
    return backline.json("song", backline.write(verses(2))).item


def test_it_asks_first_and_refuses_where_it_cannot_ask(backline, song):
    def answer(typed):
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        try:
            command = [COMMAND, "delete", song["id"]]
            return subprocess.run(command, stdin=theirs, capture_output=True, text=True)
        finally:
            os.close(ours), os.close(theirs)

    piped = backline("delete", song["id"], stdin="y\n")
    assert piped.code == 2 and "--yes" in piped.err
    declined = answer(b"\n")
    assert declined.returncode == 2 and song["title"] in declined.stderr
    assert backline("delete", song["id"], "song-nothing", "--yes").code == 2
    assert backline.show(song["id"]) == song

    assert answer(b"y\n").stdout == f"Deleted {song['id']}.\n"
    assert backline.only_item() == {}


def test_out_folders_and_other_items_inputs_stay(backline, home, song):
    exported = Path(song["files"]["md"])
    (made := exported.with_name("mine.txt")).write_text("Words of my own")
    other = backline.json("song", made, "--out", backline.folder / "out").item

    backline("delete", song["id"], "--yes")
    assert list(exported.parent.iterdir()) == [made]
    backline("delete", other["id"], "--yes")

    assert all(Path(path).is_file() for path in (*other["files"].values(), made))
    assert (backline.folder / "song.lrc").is_file()


def test_an_upload_goes_with_the_last_song_that_plays_it(home):
    audio = submission.keep_upload(home, b"ID3", Path("a.mp3"))
    request = SongRequest(path=Path("-"), audio=audio)
    first, second = (submission.submit_text(home, t, "t", request) for t in (b"La la", b"Lo lo"))

    deletion.delete(home, first)
    assert audio.exists()
    deletion.delete(home, second)
    assert not audio.exists()


class Killed(BaseException):
    pass


@pytest.mark.parametrize("finished_by", ["sensor", "new run"])
def test_a_delete_that_stops_after_its_commit_is_finished(
    backline, home, song, monkeypatch, finished_by
):
    def stop(place):
        if place == "after commit" and not backline.only_item():
            raise Killed

    (stale := home.results / song["id"] / "stale").touch()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(fault_points, "_listener", stop)
        deletion.delete(home, Item(SONGS, song["id"]))
    assert stale.exists()

    if finished_by == "new run":
        backline("song", backline.folder / "song.lrc")
    backline.tick("item_status")

    is_back = finished_by == "new run"
    assert not stale.exists()
    assert all(Path(path).exists() == is_back for path in song["files"].values())
    assert partitions(home, "songs") == [song["id"]] * is_back


def test_runs_that_come_after_a_delete_leave_nothing(backline, home, later):
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    (request,) = backline.tick("dispatch").run_requests
    with registry.open_instance(home) as instance:
        instance.add_dynamic_partitions("songs", [song_id])
        job = definitions.defs.resolve_job_def(request.job_name)
        queue_run(instance, job, song_id, request.tags)

    backline("delete", song_id, "--yes")

    assert [run.status.value for run in backline.runs()] == ["CANCELED"]
    assert not launch_in_dagster(home, song_id, {})
    later(minutes=1)
    backline.tick("item_status")
    assert (backline.runs(), partitions(home, "songs"), backline.only_item()) == ([], [], {})
    assert not list(home.logs.iterdir())


def test_a_backfill_keeps_the_partition_until_it_has_ended(backline, home, song, later):
    backfill = PartitionBackfill(
        "abcdefgh", BulkActionStatus.REQUESTED, False, {}, 1.0, partition_names=[song["id"]]
    )
    with registry.open_instance(home) as instance:
        instance.add_backfill(backfill)
        backline("delete", song["id"], "--yes")
        assert (backline.only_item(), partitions(home, "songs")) == ({}, [song["id"]])
        instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_FAILED))
        newest = asset_events.newest_id(instance)

        later(minutes=1)
        backline.tick("item_status")

        assert partitions(home, "songs") == [] and asset_events.newest_id(instance) > newest


def test_the_webhook_hears_of_the_next_item_with_that_id(backline, monkeypatch, later):
    path = backline.write(verses(1))
    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        song_id = backline.json("song", path).item["id"]
        later(minutes=2)
        backline.tick("notify")  # Its bookmark passes all of the song's events.
        backline("delete", song_id, "--yes")
        backline("song", path)

    assert [(each["id"], each["state"]) for each in webhook.received] == [
        (song_id, "succeeded")
    ] * 2
