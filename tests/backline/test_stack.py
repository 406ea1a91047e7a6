"""`backline up`: the real daemon and webserver, with real signals."""

import signal
import socket
import sqlite3
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from dagster_graphql import DagsterGraphQLClient

from resources.processes import ProcessId
from resources.runtime.dead_runs import WORKER_TAG
from tests.driver import eventually, lines_in, moves, verses
from tests.fakes.model_server import KEY, error

pytestmark = pytest.mark.timeout(600)


def reaches(backline, song_id, state):
    return eventually(lambda: (song := backline.show(song_id))["state"] == state and song, 180)


def all_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


def kill_the_worker(backline):
    process = backline.runs()[-1].tags[WORKER_TAG].partition(" ")[2]
    psutil.Process(ProcessId.model_validate_json(process).pid).kill()


def test_a_busy_port_is_named(backline):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        done = backline("up", "--port", port)

    assert done.code == 2
    assert f"Port {port}" in done.err


def test_the_stack_serves_the_inbox_the_queue_and_graphql_and_stops_whole(backline, model, home):
    (backline.folder / "resources").mkdir()
    (backline.folder / "resources" / "__init__.py").write_text("raise SystemExit('not ours')")
    model.script = lambda request: (
        error(400, f"No, {KEY}") if "fault" in str(request.line) else None
    )
    partial = backline.json("song", backline.write(["All is well", "A fault"], "partial.lrc")).item
    model.behave()
    stack = backline.up()
    client = DagsterGraphQLClient("127.0.0.1", stack.port)

    second = backline("up", "--port", 0)
    assert (second.code, f":{stack.port}" in second.err) == (2, True)

    (home.inbox / "songs" / "dropped.txt").write_text("A line from the inbox")
    backline("song", backline.write(["A line from the queue"]), "--detach")
    backline.write(["A line from the launchpad"], "launched.lrc")
    client.submit_job_execution("submit_song", run_config={"path": "launched.lrc", "from": "en"})
    answer = client._execute(
        """mutation ($run: String!) { launchRunReexecution(reexecutionParams:
        {parentRunId: $run, strategy: FROM_FAILURE}) { __typename } }""",
        {"run": partial["run_ids"][0]},
    )
    assert answer["launchRunReexecution"]["__typename"] == "LaunchRunSuccess"
    eventually(lambda: len(backline.json("list", "--state", "succeeded").items) == 4, 180)
    sources = [f"A line from the {place}" for place in ("inbox", "queue", "launchpad")]
    assert Counter(model.asked) == Counter([*sources, "A fault", *[None] * 4])

    states = client._execute(
        """{ repositoriesOrError { ... on RepositoryConnection { nodes {
        sensors { sensorState { status } } schedules { scheduleState { status } } } } } }"""
    )
    assert (str(states).count("RUNNING"), "STOPPED" in str(states)) == (9, False)

    children = psutil.Process(stack.pid).children(recursive=True)
    listening = [c.laddr.ip for p in children for c in _connections(p) if c.status == "LISTEN"]
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    stack.send_signal(signal.SIGINT)
    assert stack.finish().code == 0
    assert all_gone(children)

    for path in filter(lambda path: path.is_file(), home.path.rglob("*")):
        assert KEY.encode() not in path.read_bytes(), path
    with sqlite3.connect(home.dagster / "storage" / "runs.db") as runs:  # Snapshots are compressed.
        assert KEY not in str(runs.execute("SELECT run_body FROM runs").fetchall())


def _connections(process):
    with suppress(psutil.Error):
        return process.net_connections()
    return []


def test_a_song_outlives_a_shutdown_a_killed_stack_and_a_quota(backline, model, later):
    lines = verses(40)
    song_id = backline.json("song", backline.write(lines), "--detach").item["id"]

    def five_more_lines():
        done = lines_in(backline.show(song_id), "succeeded")
        model.behave()
        model.hold(lambda request: request.number > 5)
        stack = backline.up()
        eventually(lambda: len(lines_in(backline.show(song_id), "succeeded")) == len(done) + 5, 180)
        assert set(model.asked).isdisjoint(done)
        return stack, psutil.Process(stack.pid).children(recursive=True)

    stack, children = five_more_lines()
    stack.terminate()
    assert stack.finish().code == 0
    assert all_gone(children)
    song = backline.show(song_id)
    assert (song["state"], song["reason"]) == ("running", None)

    stack, children = five_more_lines()
    for process in (stack, *children):
        process.kill()
    stack.wait()
    done = lines_in(backline.show(song_id), "succeeded")
    model.behave()
    model.script = lambda request: error(429, headers={"retry-after": "7200"})

    stack = backline.up()
    eventually(lambda: backline.show(song_id)["reason"] == "waiting_for_quota", 180)
    eventually(lambda: all(run.is_finished for run in backline.runs()))
    model.behave()
    later(hours=2)

    song = reaches(backline, song_id, "succeeded")
    assert Counter(model.asked) == Counter([*(set(lines) - set(done)), None])
    assert moves(song, "usage_limit_wait")[-1] == ("waiting_for_quota", "running")

    children = psutil.Process(stack.pid).children(recursive=True)
    stack.kill()
    eventually(lambda: all_gone(children))


def test_a_song_that_kills_its_worker_three_times_stops_and_says_so(backline, model):
    model.hold(lambda request: True)
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    stack = backline.up()

    for deaths in (1, 2, 3):
        eventually(lambda wanted=deaths: len(model.requests) == wanted, 180)
        kill_the_worker(backline)

    song = reaches(backline, song_id, "failed")
    assert (song["reason"], "3 times" in song["message"]) == ("worker_crashed", True)
    model.behave()
    model.hold(lambda request: True)
    client = DagsterGraphQLClient("127.0.0.1", stack.port)
    client.submit_job_execution("retry_item", run_config={"id": song_id})
    eventually(lambda: model.requests, 180)

    client.terminate_run(backline.show(song_id)["run_ids"][-1])

    reaches(backline, song_id, "canceled")
    eventually(lambda: all(run.is_finished for run in backline.runs()))
