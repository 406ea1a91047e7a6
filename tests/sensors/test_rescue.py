"""Real workers, killed and frozen with real signals."""

import os
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import dagster as dg
import pytest

from backline.definitions import defs
from backline.registry import open_instance
from pipelines.song_analysis.kind import SONGS
from resources import clock
from resources.logs.tables import log_files
from resources.store import leases
from resources.store.tables import leases as lease_rows
from tests.support.driver import eventually, lines_in, verses
from tests.support.fakes.model_server import answer, completion, error

LINES = verses(24)


def kill(worker):
    worker.kill()
    worker.wait()


def test_retry_takes_over_at_once_from_a_worker_killed_among_the_lines(backline, model, home):
    model.hold(lambda request: request.number > 6)
    worker = backline.start("song", backline.write(LINES))
    eventually(lambda: len(lines_in(backline.only_item(), "succeeded")) == 6)
    kill(worker)
    song = backline.only_item()
    assert song["reason"] == "worker_lost"
    model.behave()

    done = backline.json("retry", song["id"])

    assert done.code == 0
    assert Counter(model.asked) == Counter([*(set(LINES) - set(lines_in(song, "succeeded"))), None])
    assert done.item["usage"]["estimated"]  # The calls in flight may have been billed.
    assert [run.status.value for run in backline.runs()] == ["FAILURE", "SUCCESS"]
    with home.store.read() as tx:
        assert [log.status for log in tx.execute(log_files.select())] == ["closed", "closed"]


@pytest.mark.parametrize(
    ("phase", "asked_again"),
    [
        ("song_analysis_start", [*LINES, None]),
        ("song_analysis_summarize", [None]),
        ("song_analysis_assemble", []),
        ("song_analysis_validate", []),
    ],
)
def test_a_kill_in_any_other_phase_repeats_no_finished_work(
    backline, model, monkeypatch, phase, asked_again
):
    hook = backline.folder / "hook"
    hook.mkdir()
    (hook / "sitecustomize.py").write_text(
        "import os\n"
        "from pipelines.song_analysis.steps import SongStepRecord\n"
        "succeed = SongStepRecord.succeed\n"
        "def die(self, tx, result):\n"
        "    succeed(self, tx, result)\n"
        f"    if self.row.type == {phase!r}: os.kill(os.getpid(), 9)\n"
        "SongStepRecord.succeed = die\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(hook))
    assert backline.start("song", backline.write(LINES)).finish().code == -signal.SIGKILL
    model.behave()

    backline.tick("rescue")
    backline.run_what_is_due("dispatch")

    assert backline.only_item()["state"] == "succeeded"
    assert Counter(model.asked) == Counter(asked_again)
    assert [run.status.value for run in backline.runs()] == ["FAILURE", "SUCCESS"]


def test_a_kill_before_the_run_exists_is_no_crash(backline, model, monkeypatch):
    monkeypatch.setenv("BACKLINE_MAX_CRASHES", "1")
    worker = backline.start("song", backline.write(LINES))
    eventually(lambda: "queued" in worker.printed)
    kill(worker)

    backline.tick("rescue")
    backline.run_what_is_due("dispatch")

    assert backline.only_item()["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*LINES, None])


def test_a_frozen_worker_cannot_write_when_it_wakes(backline, model, later):
    def stale(request):
        model.released.wait()
        return completion(answer(request, translation="stale"))

    model.script = stale
    worker = backline.start("song", backline.write(verses(2)), "--json")
    eventually(lambda: len(model.requests) == 2)
    worker.send_signal(signal.SIGSTOP)
    os.waitpid(worker.pid, os.WUNTRACED)
    assert backline.tick("rescue").run_requests == []
    model.behave()

    later(seconds=31)
    backline.tick("rescue")
    backline.run_what_is_due("dispatch")
    finished = backline.only_item()
    worker.send_signal(signal.SIGCONT)

    assert worker.finish().item == finished == backline.only_item()
    assert finished["state"] == "succeeded"
    assert "stale" not in str(finished["lines"])
    assert len(model.requests) == 3
    assert [run.status.value for run in backline.runs()] == ["FAILURE", "SUCCESS"]


def test_a_worker_that_is_frozen_inside_a_write_does_not_lock_everyone_out(
    backline, model, home, later
):
    def freezes_holding_the_lock():
        worker.send_signal(signal.SIGSTOP)
        os.waitpid(worker.pid, os.WUNTRACED)
        with closing(sqlite3.connect(home.path / "backline.db", timeout=0)) as database:
            try:
                database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return worker.send_signal(signal.SIGCONT)

    worker = backline.start("song", backline.write(verses(400)))
    eventually(lambda: model.requests)
    eventually(freezes_holding_the_lock)
    later(seconds=31)

    assert backline("retry", backline.only_item()["id"]).code == 0
    assert worker.wait() == -signal.SIGKILL


def test_a_kill_during_the_summary_of_a_song_with_a_failed_line_ends_partial(backline, model):
    def script(request):
        if request.line is None and request.nth == 1:
            kill(worker)
        return error(400) if request.line == LINES[0] else None

    model.script = script
    worker = backline.start("song", backline.write(LINES))
    eventually(lambda: None in model.asked and worker.poll())

    song = backline.json("retry", backline.only_item()["id"]).item

    assert (song["state"], len(song["run_ids"])) == ("partial", 2)


def test_cancel_does_not_wait_for_a_dead_worker(backline, model):
    model.hold(lambda request: True)
    worker = backline.start("song", backline.write(verses(2)))
    eventually(lambda: len(model.requests) == 2)
    kill(worker)

    song = backline.json("cancel", backline.only_item()["id"]).item

    assert (song["state"], lines_in(song, "canceled")) == ("canceled", verses(2))


def queue_run(home, request):
    with open_instance(home) as instance:
        return instance.create_run_for_job(
            defs.resolve_job_def(request.job_name), tags=request.tags
        )


def test_terminating_a_queued_run_cancels_its_song(backline, home):
    backline("song", backline.write(verses(1)), "--detach")
    run = queue_run(home, *backline.tick("dispatch").run_requests)
    with open_instance(home) as instance:
        instance.report_run_canceled(run)

    backline.tick("rescue")

    assert backline.only_item()["state"] == "canceled"


def test_a_worker_that_starts_too_slowly_is_no_crash(backline, home, monkeypatch):
    monkeypatch.setenv("BACKLINE_START_SECONDS", "1")
    monkeypatch.setenv("BACKLINE_MAX_CRASHES", "1")
    backline("song", backline.write(verses(1)), "--detach")
    queue_run(home, *backline.tick("dispatch").run_requests)

    eventually(lambda: backline.tick("rescue") and backline.only_item()["reason"])

    song = backline.only_item()
    assert (song["state"], song["reason"]) == ("queued", "launch_failed")
    assert "BACKLINE_START_SECONDS" in song["message"]
    assert backline("retry", song["id"]).code == 0


def test_an_item_that_cannot_be_rescued_does_not_keep_the_others_waiting(backline, home):
    songs = [
        backline.json("song", backline.write([line]), "--detach").item["id"] for line in verses(2)
    ]
    with home.store.write() as tx:
        for song in songs:
            leases.claim(tx, SONGS.table, song, f"run of {song}", -1, mine=False)
        tx.execute(SONGS.table.update().filter_by(id=songs[0]), {"crashes": "damaged"})
        tx.execute(lease_rows.update(), {"started_at": clock.now()})

    assert backline.tick("rescue").done == f"Freed {songs[1]}."


def test_rescue_frees_the_pool_slots_of_a_dead_run(backline, model, home):
    model.hold(lambda request: True)
    worker = backline.start("song", backline.write(verses(1)))
    eventually(lambda: model.requests)
    with open_instance(home) as instance:
        (run,) = instance.get_runs()
        slots = instance.event_log_storage
        slots.set_concurrency_slots("narrow", 1)
        slots.claim_concurrency_slot("narrow", run.run_id, "step")
        kill(worker)

        backline.tick("rescue")

        assert slots.get_concurrency_info("narrow").active_slot_count == 0
        assert instance.get_run_by_id(run.run_id).status is dg.DagsterRunStatus.FAILURE
