"""A drain lets each kind of work reach a checkpoint, and costs it nothing."""

import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from backline import registry
from backline.definitions import defs
from backline.registry import open_instance
from pipelines.core import draining
from resources.runtime.control import control_of
from resources.runtime.launcher import run_here
from resources.store import leases
from tests.support.driver import eventually, lines_in, verses
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import FILES, FIX, GOAL, TESTS, ScriptedAgents, coder_reply
from tests.support.repositories import make_repository

LINES = verses(8)
SONGS = registry.kinds()[0]


@pytest.fixture(autouse=True)
def _one_crash_is_fatal(monkeypatch):
    monkeypatch.setenv("BACKLINE_MAX_CRASHES", "1")
    monkeypatch.setenv("BACKLINE_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("BACKLINE_CONCURRENCY", "2")


def drain(backline, home):
    """Begin a drain, and wait until the worker in this process has noticed."""
    draining.begin(home, 600)
    eventually(lambda: control_of(backline.runs()[-1].run_id).stop_reason)
    assert not draining.is_drained(home, registry.kinds())


def test_a_song_saves_its_calls_in_flight_and_goes_on_afterwards(backline, model, home):
    model.hold(lambda request: request.number > 2)
    backline("song", backline.write(LINES), "--detach")
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(backline.run_what_is_due, "dispatch")
        eventually(lambda: len(model.requests) == 4)
        try:
            drain(backline, home)
        finally:
            model.released.set()
        worker.result()

    assert draining.is_drained(home, registry.kinds())
    assert sorted(lines_in(backline.only_item(), "succeeded")) == sorted(model.asked)
    assert len(model.asked) == 4
    assert not backline.run_what_is_due("dispatch")
    draining.end(home)
    backline.run_what_is_due("dispatch")
    assert backline.only_item()["state"] == "succeeded"
    assert Counter(model.asked) == Counter([*LINES, None])
    assert [run.status.value for run in backline.runs()] == ["SUCCESS", "SUCCESS"]


def test_a_foreground_command_waits_and_goes_on_also_with_a_failed_line(backline, model, home):
    def script(request):
        if request.number == 1:
            draining.begin(home, 600)
            return error(400)
        return None

    model.script = script
    command = backline.start("song", backline.write(LINES), "--json")
    eventually(lambda: model.requests and backline.runs()[0].is_finished)
    assert draining.is_drained(home, registry.kinds())
    draining.end(home)

    song = command.finish().item
    assert (song["state"], len(lines_in(song, "succeeded"))) == ("partial", len(LINES) - 1)
    assert Counter(model.asked) == Counter([*LINES, None])


def test_a_task_keeps_the_answer_that_was_on_its_way(backline, model, home, tmp_path):
    def answers_during_a_drain(_request):
        drain(backline, home)
        return coder_reply(FIX)

    (agents := ScriptedAgents(model)).script("Handover", answers_during_a_drain)
    repo = make_repository(tmp_path / "repo", FILES)
    backline("task", GOAL, "--repo", repo, "--test", TESTS, "--detach")
    while backline.run_what_is_due("dispatch"):
        pass
    assert backline.only_item()["state"] == "coding"
    assert draining.is_drained(home, registry.kinds())

    draining.end(home)
    while backline.run_what_is_due("dispatch"):
        pass
    task = backline.only_item()
    assert (task["state"], task["retry_count"], len(agents.asked("Handover"))) == ("done", 0, 1)
    assert all(run.is_success for run in backline.runs())


@pytest.mark.parametrize("fate", ["starts", "is stopped while starting"])
def test_a_run_that_was_queued_before_the_drain_costs_its_item_nothing(backline, home, fate):
    backline("song", backline.write(LINES[:1]), "--detach")
    (queued,) = backline.tick("dispatch").run_requests
    job = defs.resolve_job_def(queued.job_name)
    with open_instance(home) as instance:
        instance.add_dynamic_partitions(SONGS.partitions, [queued.partition_key])
        draining.begin(home, 600)
        if fate == "starts":
            assert run_here(instance, job, str(uuid.uuid4()), queued.partition_key, queued.tags)
            draining.end(home)
        else:
            instance.report_run_failed(instance.create_run_for_job(job, tags=queued.tags))
            draining.end(home)
            backline.tick("rescue")

    (again,) = backline.tick("dispatch").run_requests
    assert again.run_key != queued.run_key
    assert backline.only_item()["state"] == "queued"


def test_a_drain_expires_unless_it_is_renewed(backline, home, later):
    backline("song", backline.write(LINES), "--detach")
    for _ in range(2):
        draining.begin(home, 3600)
        later(minutes=40)
        assert not backline.tick("dispatch").run_requests
    later(minutes=40)
    assert backline.tick("dispatch").run_requests


def test_a_dead_worker_does_not_keep_a_drain_waiting(backline, home, later):
    song = backline.json("song", backline.write(LINES), "--detach").item
    with home.store.write() as tx:
        leases.claim(tx, SONGS.table, song["id"], "elsewhere", 600, mine=False)
    assert not draining.is_drained(home, registry.kinds())
    later(minutes=11)
    assert draining.is_drained(home, registry.kinds())
