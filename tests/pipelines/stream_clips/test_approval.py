"""Nothing reaches a destination without the approval that was asked for."""

import json
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from backline.console.app import create_app
from pipelines.stream_clips import lifecycle, review
from pipelines.stream_clips.records import FoundSong, Stream
from pipelines.stream_clips.tables import stream_tasks
from tests.pipelines.stream_clips.stream_json import recut
from tests.support.driver import launch_in_dagster
from tests.support.fakes.webhook import Webhook

BOTH = ("--publish", "folder", "--publish", "bilibili")


@pytest.fixture(autouse=True)
def _quick_site(site, monkeypatch):
    site.review_polls = 0
    monkeypatch.delenv("BACKLINE_BILIBILI")


def videos(site):
    return [archive for archive in site.archives if archive.fields]


def filed(stream):
    return sorted(path.name for path in Path(stream["files"]["library"]).glob("*.mp4"))


def stored(home, stream):
    with home.store.read() as tx:
        return Stream.load(tx, stream["id"])


def test_approving_the_library_is_not_approving_bilibili(backline, home, site, tones, stream):
    assert backline.json("stream", tones, "--review").item["reason"] == "review"
    seen_before = review.current_set_list(stored(home, stream))
    assert backline.json("resume", stream["id"]).item["state"] == "collection_synced"

    held = backline.json("stream", tones, "--publish", "bilibili", "--review")

    assert (held.code, held.item["state"], held.item["reason"]) == (3, "split_done", "review")
    assert (held.item["awaiting_approval"], site.requests) == (["bilibili"], [])
    assert "visible to everyone" in held.item["message"]
    (planned,) = held.item["posts"]
    console, page = TestClient(create_app(home, "")), f"/items/{stream['id']}"
    for shown in (backline("show", stream["id"]).out, console.get(page).text):
        assert all(each in shown for each in (planned["title"], "everyone", "00:00 故郷"))
    songs = json.dumps([song.model_dump() for song in seen_before.songs])
    stale = console.post(f"{page}/approve", data={"songs": songs, "version": seen_before.version})
    assert (stale.status_code, backline.json("stream", tones).code, site.requests) == (400, 3, [])

    done = backline.json("resume", stream["id"]).item

    (video,) = videos(site)
    link = f"https://www.bilibili.com/video/{video.bvid}"
    assert done["posts"] == [planned | {"url": link}]
    assert (video.title, site.comments[0].message) == (planned["title"], planned["comments"][0])
    assert link in backline("show", stream["id"]).out
    assert f'href="{link}"' in console.get(page).text

    done = recut(backline, done, "0:01 - 0:06 Renamed").item

    assert (done["state"], done["destinations"]) == ("collection_synced", ["folder", "bilibili"])
    assert (filed(done), len(videos(site))) == (["01 Renamed.mp4", "Songs only.mp4"], 1)
    moved = backline.json("stream", tones.rename(tones.with_name("moved.flv"))).item
    assert (moved["destinations"], moved["history"]) == (done["destinations"], done["history"])


def test_a_list_that_changed_after_its_approval_waits_again(backline, site, tones, stream):
    backline("stream", tones, "--publish", "bilibili", "--review")
    site.refuse("submit", 21005)
    assert backline.json("resume", stream["id"]).item["reason"] == "bad_settings"

    held = recut(backline, stream, "0:02 - 0:09 Other").item

    assert (held["reason"], site.requests.count("submit")) == ("review", 1)
    backline("cancel", stream["id"])
    assert backline.json("retry", stream["id"]).item["reason"] == "review"
    given_up = backline.json("stream", tones, "--publish", "folder", "--hold", "never").item
    assert (given_up["state"], videos(site)) == ("collection_synced", [])


def test_doubts_hold_their_songs_from_the_library_and_all_from_bilibili(
    backline, site, tones, stream, monkeypatch
):
    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:06\n0:10 - 0:15 Second\n")
    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        for _ in range(2):
            held = backline.json("stream", tones, *BOTH, "--hold", "doubtful")

        assert (held.code, held.item["reason"], site.requests) == (3, "review", [])
        assert filed(held.item) == ["02 Second.mp4"]
        (told,) = webhook.received
        assert (told["needs_person"], "doubts about song 1." in told["text"]) == (True, True)
        assert backline.run_what_is_due("dispatch") == []

        done = backline.json("resume", stream["id"]).item

    assert filed(done) == ["01 Untitled.mp4", "02 Second.mp4", "Songs only.mp4"]
    assert (len(videos(site)), site.comments[0].message[:12]) == (1, "00:00 未知歌曲 1")
    assert {step["retries"] for step in done["steps"]} == {0}


def test_an_older_releases_approval_counts_for_the_library_alone(
    backline, home, site, tones, stream
):
    backline("resume", stream["id"])
    backline("stream", tones, "--publish", "bilibili", "--detach")
    request = stored(home, stream).request.model_dump(mode="json", exclude={"hold", "destinations"})
    with home.store.write() as tx:
        as_it_stored = {"request": request | {"review": True}, "approved": True, "approvals": None}
        tx.execute(stream_tasks.update(), as_it_stored)

    backline.run_what_is_due("dispatch")

    held = backline.only_item()
    assert (held["destinations"], held["awaiting_approval"]) == (
        ["folder", "bilibili"],
        ["bilibili"],
    )
    assert (held["reason"], site.requests) == ("review", [])


def test_a_profile_fills_in_what_a_new_recording_leaves_unset(backline, home, tones):
    def submit(profile, *flags):
        (home.path / "backline.toml").write_text(profile)
        return backline.json("stream", tones, "--detach", *flags)

    for wrong in ('hold = "sometimes"', 'songbook = "nowhere"', "colour = 1", "join = true"):
        refused = submit(f"[streamers.123]\n{wrong}")
        assert (refused.code, wrong.split()[0] in refused.err) == (2, True)
    assert submit("", "--review", "--hold", "never").code == 2

    profile = '[streamers.miku]\npublish = "bilibili"\nlanguage = "zh"\nsound_track = 2'
    item = submit(profile, "--language", "ja").item

    request = stored(home, item).request
    assert (item["destinations"], item["hold"]) == (["bilibili"], "doubtful")
    assert (request.language, request.sound_track) == ("ja", 2)
    assert submit('[streamers.Miku]\npublish = "folder"').item["destinations"] == ["bilibili"]


def test_videos_of_single_songs_survive_a_cancel_and_an_added_song_waits(
    backline, home, site, tones, stream, settle, monkeypatch
):
    monkeypatch.setenv("BACKLINE_BILIBILI", '{"per_song": true, "title": "{song}"}')
    assert "2 videos" in backline.json("stream", tones, *BOTH, "--review").item["message"]
    assert backline.run_what_is_due("dispatch") == []
    backline("resume", stream["id"], "--detach")
    backline.run_what_is_due("dispatch")
    assert (backline.only_item()["reason"], len(videos(site))) == ("pacing", 1)
    backline("cancel", stream["id"])
    backline("retry", stream["id"], "--detach")
    assert settle()["state"] == "collection_synced"

    held = recut(backline, stream, "0:02 - 0:06 故郷\n0:07 - 0:09 Added\n0:10 - 0:15 Second").item
    launch_in_dagster(home, stream["id"], {})

    assert (backline.only_item()["reason"], len(videos(site))) == ("review", 2)
    assert [post["title"] for post in held["posts"] if not post["url"]] == ["Added"]
    backline("resume", stream["id"], "--detach")
    assert [post["title"] for post in settle()["posts"]] == ["故郷", "Second", "Added"]
    assert [video.title for video in videos(site)] == ["故郷", "Second", "Added"]


def test_dropping_the_only_doubtful_song_ends_the_stream(backline, site, tones, stream):
    Path(stream["files"]["songs_txt"]).write_text("0:01 - 0:03")
    assert backline.json("stream", tones, *BOTH, "--hold", "doubtful").item["reason"] == "review"

    done = recut(backline, stream, "")

    assert (done.code, done.item["reason"], site.requests) == (0, "no_songs", [])


def test_an_edit_that_settles_the_doubts_is_not_an_approval(backline, home, site, tones, stream):
    songs_txt = Path(stream["files"]["songs_txt"])
    songs_txt.write_text("0:01 - 0:06")
    assert backline.json("stream", tones, *BOTH, "--hold", "doubtful").item["reason"] == "review"
    songs_txt.write_text("0:01 - 0:06 Half typed")

    held = backline.json("stream", tones).item
    launch_in_dagster(home, stream["id"], {})
    backline("retry", "--failed")

    assert (held["reason"], held["awaiting_approval"], site.requests) == (
        "review",
        ["bilibili"],
        [],
    )
    assert backline.json("resume", stream["id"]).item["state"] == "collection_synced"
    assert len(videos(site)) == 1


def test_more_of_the_recording_in_a_clip_needs_a_new_approval(backline, site, tones, stream):
    backline("stream", tones, "--publish", "bilibili", "--review")
    backline("resume", stream["id"], "--detach")

    held = backline.json("stream", tones, "--padding", "2").item

    assert (held["reason"], site.requests) == ("review", [])


def test_a_profiles_hold_applies_when_a_known_recording_goes_to_bilibili(
    backline, home, site, tones, stream
):
    (home.path / "backline.toml").write_text('[streamers.Miku]\nhold = "always"')

    held = backline.json("stream", tones, "--publish", "bilibili").item

    assert (held["reason"], held["hold"], site.requests) == ("review", "always", [])


def test_a_title_from_the_chat_is_stored_as_the_first_release_can_read_it(backline, home, stream):
    song = FoundSong(start_ms=0, end_ms=9000, confidence=1, title="晴天", named_by="chat")
    with home.store.write() as tx:
        lifecycle.save(tx, stream["id"], songs=[song])
        (row,) = tx.execute(stream_tasks.select()).one().songs

    assert row["named_by"] in ("songbook", "streamer", "model", "person")
    assert backline.only_item()["songs"][0]["named_by"] == "chat"
