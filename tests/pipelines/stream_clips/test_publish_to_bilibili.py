"""Publishing from the command line to a loopback Bilibili, with real runs and real kills."""

import json
import re
import signal
import time
from pathlib import Path

from pipelines.core import draining
from pipelines.stream_clips.commands import submit_broadcast
from resources.runtime.control import control_of
from tests.support.driver import eventually, moves
from tests.support.fakes.bilibili_server import WRITES
from tests.support.recordings import ffmpeg

# The second episode is collection A's.
EVERY_WRITE = (*WRITES, "episode")


def publish(backline, tones, *flags):
    assert backline("stream", tones, "--publish", "bilibili", "--detach", *flags).code == 0


def steps(stream):
    return {step["name"]: step for step in stream["steps"]}


def assert_published_once(site, stream):
    (video,) = (archive for archive in site.archives if archive.fields)
    (comment,) = site.comments
    assert (stream["state"], stream["bvid"]) == ("collection_synced", video.bvid)
    assert {step["state"] for step in stream["steps"]} == {"succeeded"}
    assert video.parts[0].content == Path(stream["files"]["songs_only"]).read_bytes()
    assert list(site.pinned) == [video.aid]
    assert re.fullmatch("00:00 故郷\n00:0[56] Second", comment.message)
    assert (site.episodes("Songs"), site.episodes("Streams")) == ([video.aid], [site.full.aid])


def test_the_whole_run_waits_for_review_without_a_process(
    backline, home, site, tones, stream, settle
):
    site.review_polls = 8
    publish(backline, tones)

    backline.run_what_is_due("dispatch")

    waiting = backline.only_item()
    assert (waiting["state"], waiting["reason"]) == ("published", "in_review")
    assert (steps(waiting)["comment"]["state"], waiting["needs_person"]) == ("pending", False)
    assert all(run.is_finished for run in backline.runs())
    assert_published_once(site, done := settle())
    assert {step["retries"] for step in done["steps"]} == {0}
    assert not [move for move in done["history"] if move["to"].startswith("failed")]
    for path in filter(Path.is_file, home.path.rglob("*")):
        for secret in (site.cookies["SESSDATA"], site.cookies["bili_jct"]):
            assert secret.encode() not in path.read_bytes(), path


def test_a_lost_reply_at_every_write_repeats_nothing(backline, site, tones, stream, settle):
    to_lose, site.listing_delay = list(EVERY_WRITE), 2

    def lose(name):
        return (to_lose.remove(name) or "drop") if name in to_lose else None

    site.after_write = lose
    publish(backline, tones)

    assert_published_once(site, settle())
    assert to_lose == []


def test_a_kill_at_every_write_repeats_nothing(backline, site, tones, stream, later):
    to_kill, site.review_polls, workers = list(EVERY_WRITE), 0, []

    def kill(name):
        if name in to_kill and workers[-1].poll() is None:
            to_kill.remove(name)
            workers[-1].kill()

    site.after_write = kill
    publish(backline, tones)

    while not workers or workers[-1].returncode == -signal.SIGKILL:
        workers.append(backline.start("retry", stream["id"]))
        eventually(lambda: later(seconds=1) or workers[-1].poll() is not None, 120)

    assert (to_kill, workers[-1].returncode) == ([], 0)
    assert_published_once(site, backline.only_item())


def test_renewed_cookies_resume_from_the_failed_step(
    backline, site, tones, stream, settle, tmp_path
):
    site.after_write = lambda name: name == "submit" and site.expire_cookies()
    publish(backline, tones)

    stopped = settle()

    assert (stopped["state"], steps(stopped)["comment"]["state"]) == ("failed_manual",) * 2
    assert "BACKLINE_BILIBILI_COOKIES" in stopped["message"]
    site.write_cookies(tmp_path / "c.json")
    backline("retry", stream["id"], "--detach")
    assert_published_once(site, settle())
    assert len(site.uploads) == 1


def test_a_rejected_video_needs_a_person_and_gives_the_reason(
    backline, site, tones, stream, settle
):
    site.reject_reason = "音画不同步"
    publish(backline, tones)

    stopped = settle()

    assert (stopped["state"], "音画不同步" in stopped["message"]) == ("failed_manual", True)


def test_throttling_waits_by_itself_and_no_finished_part_is_sent_again(
    backline, site, tones, stream, settle, monkeypatch
):
    monkeypatch.setenv("BACKLINE_BILIBILI", '{"parts": true}')
    site.after_write = lambda name: (
        site.writes["complete"] == 1
        and name == "complete"
        and site.refuse("preupload", 601, status=406)
    )
    publish(backline, tones)

    done = settle()

    assert (done["state"], site.requests.count("preupload"), len(site.uploads)) == (
        "collection_synced",
        3,
        2,
    )
    assert "2#00:00 Second" in site.comments[0].message
    assert {steps(done)[f"collection_{each}"]["state"] for each in "ab"} == {"skipped"}

    monkeypatch.setenv("BACKLINE_BILIBILI", '{"parts": true, "collection_b": "Songs"}')
    publish(backline, tones)
    assert (settle()["state"], len(site.episodes("Songs")), len(site.uploads)) == (
        "collection_synced",
        1,
        2,
    )


def test_no_full_video_never_holds_the_task_back(backline, site, tones, stream, settle):
    site.full.title = "Something else"
    site.full.ctime -= 90 * 86400
    publish(backline, tones)

    done = settle()

    assert (done["state"], steps(done)["collection_a"]["state"]) == (
        "collection_synced",
        "failed_manual",
    )
    assert "--full-video" in done["message"]
    assert backline.json("report").item["needs_a_person"][0]["id"] == done["id"]
    publish(backline, tones, "--full-video", f"https://www.bilibili.com/video/{site.full.bvid}/")
    retried = settle()
    assert_published_once(site, retried)
    assert (moves(retried, "stream_task"), retried["message"]) == (moves(done, "stream_task"), None)


def test_a_dry_run_shows_what_is_then_posted_and_touches_nothing(
    backline, site, tones, stream, settle
):
    done = backline.json("stream", tones, "--publish", "bilibili", "--dry-run")

    assert (done.code, done.item["state"], site.requests) == (0, "split_done", [])
    assert backline.json("resume", stream["id"]).item["publisher"] == "folder"
    assert site.requests == []
    publish(backline, tones)
    assert_published_once(site, settle())
    shown = json.dumps(done.item["dry_run"], ensure_ascii=False)
    for posted in (site.archives[-1].title, site.comments[0].message):
        assert json.dumps(posted, ensure_ascii=False) in shown


def test_new_cuts_never_replace_what_is_on_bilibili(backline, site, tones, stream, settle):
    publish(backline, tones)
    settle()
    writes = site.writes.copy()

    Path(stream["files"]["songs_txt"]).write_text("0:02 - 0:09 Other\n")
    backline("resume", stream["id"], "--detach")

    done = settle()
    assert (done["state"], site.writes) == ("collection_synced", writes)
    assert "stays as it is" in steps(done)["publish"]["message"]


def test_a_missing_login_is_refused_before_any_work(backline, site, tones, monkeypatch):
    monkeypatch.delenv("BACKLINE_BILIBILI_COOKIES")

    done = backline("stream", tones, "--publish", "bilibili")

    assert (done.code, backline.json("list").items, site.requests) == (2, [], [])
    assert "BACKLINE_BILIBILI_COOKIES" in done.err


def test_a_drain_waits_for_each_request_in_flight(
    backline, home, site, tones, stream, settle, later
):
    unmet = ["chunk", "submit", "comment"]

    def drain(name):
        if name in unmet:
            unmet.remove(name)
            draining.begin(home, 86_400)
            eventually(lambda: control_of(backline.runs()[-1].run_id).stop_reason)
            time.sleep(0.6)  # The step is asked twice meanwhile whether to give up.

    def until_drained():
        before = len(unmet)
        for _ in range(10):
            backline.run_what_is_due("dispatch")
            if len(unmet) < before:
                break
            later(minutes=11)
        return backline.only_item()

    site.before = drain
    publish(backline, tones)

    for step, state in [
        ("publish", "failed_retryable"),
        ("publish", "succeeded"),
        ("comment", "succeeded"),
    ]:
        assert steps(until_drained())[step]["state"] == state
        draining.end(home)

    assert_published_once(site, settle())
    assert all(run.is_success for run in backline.runs())


def delete_and_submit_again(backline, tones, stream):
    set_list = Path(stream["files"]["songs_txt"]).read_text()
    assert backline("delete", stream["id"], "--yes").code == 0
    again = backline.json("stream", tones, "--until", "song_detect").item
    assert (again["id"], again["songs"]) == (stream["id"], [])
    Path(again["files"]["songs_txt"]).write_text(set_list)
    publish(backline, tones)


def test_a_deleted_stream_is_not_posted_again_and_its_library_stays(
    backline, site, tones, stream, settle
):
    backline("stream", tones, "--publish", "folder", "--publish", "bilibili", "--detach")
    done, writes = settle(), []
    filed = {path: path.read_bytes() for path in Path(done["files"]["library"]).iterdir()}
    site.after_write = writes.append

    delete_and_submit_again(backline, tones, done)

    assert filed and filed == {path: path.read_bytes() for path in filed}
    assert_published_once(site, settle())
    assert writes == []


def test_an_unclear_upload_is_still_unclear_after_a_delete(backline, site, tones, stream, settle):
    site.listing_delay = 10**6
    site.after_write = lambda name: "drop" if name == "submit" else None
    publish(backline, tones)
    assert settle()["reason"] == "unclear_result"

    delete_and_submit_again(backline, tones, stream)
    # A retry of another failure does not say that the video is absent.
    tones.rename(moved := tones.with_name("moved"))
    assert settle()["reason"] == "recording_missing"
    moved.rename(tones)
    backline("retry", stream["id"], "--detach")

    assert settle()["reason"] == "unclear_result"
    assert len([archive for archive in site.archives if archive.fields]) == 1


def test_a_copy_of_a_deleted_posted_recording_waits_for_review(
    backline, home, site, tones, stream, settle
):
    publish(backline, tones)
    backline("delete", settle()["id"], "--yes")
    ffmpeg("-i", tones, "-c", "copy", copy := tones.with_suffix(".mp4"))

    assert backline.show(submit_broadcast(home, copy).id)["hold"] == "always"
    assert backline.show(submit_broadcast(home, tones).id)["id"] == stream["id"]
