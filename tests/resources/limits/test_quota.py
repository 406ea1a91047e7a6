"""Quota waits, with the real sensors and a clock that the test puts forward."""

from collections import Counter
from datetime import datetime

import pytest
import sqlalchemy as sa

from pipelines.song_analysis.tables import analysis_tasks
from resources import clock
from resources.limits.quota import WAIT
from tests.support.driver import eventually, lines_in, moves, verses
from tests.support.fakes.model_server import error


def used_up(seconds):
    return error(429, "Usage limit reached", headers={"retry-after": str(seconds)})


def minutes_to_go(song):
    return round((datetime.fromisoformat(song["available_at"]) - clock.now()).total_seconds() / 60)


def queue(backline, name, count=3):
    path = backline.write(verses(count, of=name), f"{name}.lrc")
    return backline.json("song", path, "--detach").item["id"]


def test_a_used_up_window_parks_the_song_with_no_run_and_no_attempt(backline, model, home):
    model.script = lambda request: used_up(3600) if request.number > 2 else None

    done = backline.json("song", backline.write(verses(40)))

    song = done.item
    assert (done.code, song["state"], song["reason"]) == (3, "running", "waiting_for_quota")
    assert (minutes_to_go(song), song["needs_person"]) == (60, False)
    assert "session quota until" in song["message"]
    assert (len(lines_in(song, "succeeded")), len(lines_in(song, "retry_wait"))) == (2, 38)
    (run,) = backline.runs()
    assert (run.status.value, run.tags["backline/state"]) == ("SUCCESS", "running")
    with home.store.read() as tx:
        assert tx.scalar(sa.select(sa.func.max(analysis_tasks.c.attempts))) == 0


def test_a_slow_reply_that_is_in_flight_when_the_quota_ends_is_kept(backline, model):
    model.delay = 3.5
    model.script = lambda request: used_up(3600) if request.number > 1 else None

    song = backline.json("song", backline.write(verses(2))).item

    assert lines_in(song, "succeeded") == model.asked[:1]


def test_one_probe_at_the_reset_time_releases_everything_that_waited(backline, model, later):
    model.script = lambda request: used_up(3600)
    songs = [queue(backline, name) for name in ("dawn", "noon", "dusk")]
    backline.run_what_is_due("dispatch")
    assert {line.split()[-1] for line in model.asked} == {"dawn"}  # The others met a closed gate.
    model.behave()

    later(minutes=59)
    assert backline.run_what_is_due("quota_wait") == []
    later(minutes=2)
    assert backline.run_what_is_due("dispatch") == []
    assert backline.run_what_is_due("quota_wait") == songs[:1]
    assert backline.run_what_is_due("dispatch") == songs[1:]

    for song in map(backline.show, songs):
        assert song["state"] == "succeeded"
        assert [to for _, to in moves(song, WAIT.name)] == ["waiting_for_quota", "running"]
    assert len(model.requests) == 3 * 4


def test_without_a_reset_time_probes_back_off_and_then_block(backline, model, later):
    model.script = lambda request: error(429)
    song_id = queue(backline, "dawn", 20)
    backline.run_what_is_due("dispatch")

    for minutes in (5, 10, 20, 30, 30):
        assert minutes_to_go(backline.show(song_id)) == minutes
        asked = len(model.requests)
        later(minutes=minutes)
        assert backline.run_what_is_due("quota_wait") == [song_id]
        assert len(model.requests) == asked + 1

    later(hours=7)
    assert backline.run_what_is_due("quota_wait") == [song_id]  # A due probe goes first.
    assert backline.run_what_is_due("quota_wait") == []
    song = backline.show(song_id)
    assert (song["state"], song["reason"]) == ("running", "usage_limit_wait_timeout")
    later(hours=1)
    assert backline.run_what_is_due("quota_wait") == []

    model.behave()
    song = backline.json("resume", song_id).item
    assert song["state"] == "succeeded"
    assert moves(song, WAIT.name) == [
        ("running", "waiting_for_quota"),
        ("waiting_for_quota", "blocked_pending_human"),
        ("blocked_pending_human", "running"),
    ]


def test_a_weekly_window_is_waited_for_nine_days(backline, model, later):
    model.script = lambda request: used_up(20 * 86400)
    song = backline.json("song", backline.write(verses(1))).item
    assert "weekly" in song["message"]

    for days, reason in ((8.9, "waiting_for_quota"), (0.2, "usage_limit_wait_timeout")):
        later(days=days)
        backline.tick("quota_wait")
        assert backline.show(song["id"])["reason"] == reason


@pytest.mark.parametrize("reply", [error(402), error(429, kind="insufficient_quota")])
def test_no_credit_waits_for_a_person_and_is_never_probed(backline, model, later, reply):
    lines = verses(30)
    model.script = lambda request: reply

    done = backline.json("song", backline.write(lines))

    assert (done.code, done.item["state"]) == (3, "running")
    assert (done.item["reason"], done.item["needs_person"]) == ("platform_quota_exhausted", True)
    later(days=1)
    assert backline.run_what_is_due("quota_wait") == backline.run_what_is_due("dispatch") == []
    model.behave()
    assert backline("resume", done.item["id"]).code == 0
    assert Counter(model.asked) == Counter([*lines, None])


def test_a_short_rate_limit_is_a_plain_retry(backline, model):
    model.script = lambda request: used_up(1) if request.number == 1 else None

    song = backline.json("song", backline.write(verses(2))).item

    assert (song["state"], moves(song, WAIT.name), len(song["run_ids"])) == ("succeeded", [], 1)


def test_a_foreground_command_says_until_when_and_sleeps_through_a_short_wait(
    backline, model, later
):
    model.script = lambda request: used_up(300) if request.number == 1 else None
    command = backline.start("song", backline.write(verses(1)), "--json")
    eventually(lambda: "quota until" in command.printed)

    later(minutes=5)

    done = command.finish()
    assert (done.code, len(done.item["run_ids"])) == (0, 2)


def test_other_work_continues_during_a_wait(backline, model, monkeypatch):
    model.script = lambda request: used_up(3600)
    waiting = backline.json("song", backline.write(verses(1))).item
    model.behave()
    monkeypatch.delenv("OPENAI_API_KEY")  # Another account at the same provider.

    assert backline("song", backline.write(verses(2), "other.lrc")).code == 0
    assert backline.show(waiting["id"])["reason"] == "waiting_for_quota"


def test_a_waiting_song_can_be_canceled_and_is_then_not_probed(backline, model, later):
    model.script = lambda request: used_up(3600)
    song_id = backline.json("song", backline.write(verses(2))).item["id"]

    song = backline.json("cancel", song_id).item

    assert (song["state"], lines_in(song, "canceled")) == ("canceled", verses(2))
    later(hours=2)
    assert backline.run_what_is_due("quota_wait") == []


@pytest.mark.parametrize(("limited", "code"), [({"test-model"}, 0), ({"test-model", "spare"}, 3)])
def test_the_fallback_model_is_used_when_one_model_alone_is_limited(
    backline, model, monkeypatch, limited, code
):
    monkeypatch.setenv("BACKLINE_FALLBACK_MODEL", "spare")
    model.script = lambda request: used_up(3600) if request.body["model"] in limited else None

    assert backline("song", backline.write(verses(1))).code == code
    assert [request.body["model"] for request in model.requests][:2] == ["test-model", "spare"]


def test_with_both_models_limited_the_wait_is_for_the_one_that_is_back_first(
    backline, model, monkeypatch
):
    monkeypatch.setenv("BACKLINE_FALLBACK_MODEL", "spare")
    model.script = lambda request: used_up(6 * 86400 if request.body["model"] == "spare" else 900)

    assert minutes_to_go(backline.json("song", backline.write(verses(1))).item) == 15


def test_a_probe_that_is_asked_to_wait_a_second_just_does(backline, model, later):
    model.script = lambda request: {1: used_up(3600), 2: used_up(1)}.get(request.number)
    song_id = backline.json("song", backline.write(verses(1))).item["id"]
    later(hours=1)

    backline.run_what_is_due("quota_wait")

    assert backline.show(song_id)["state"] == "succeeded"


def test_a_song_that_fails_as_a_probe_waits_no_longer(backline, model, later):
    model.script = lambda request: used_up(3600) if request.number == 1 else error(400)
    song_id = backline.json("song", backline.write(verses(1))).item["id"]
    later(hours=1)

    backline.run_what_is_due("quota_wait")

    song = backline.show(song_id)
    assert (song["state"], moves(song, WAIT.name)[-1][1]) == ("failed", "running")
