"""`backline up`: the real daemon and webserver, with real signals."""

import signal
import socket
import sqlite3
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx2
import psutil
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from resources.runtime.dead_runs import WORKER_TAG
from resources.runtime.tags import SLOTS_TAG
from resources.system.processes import ProcessId
from tests.support.driver import eventually, lines_in, moves, verses
from tests.support.fakes.model_server import KEY, error
from tests.support.graphql_page import QUERIES, Api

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


def test_one_stack_serves_every_way_in_and_stops_whole(backline, model, home):
    """A stack is slow to start, so each behaviour below is a function that shares this one."""
    (backline.folder / "resources").mkdir()
    (backline.folder / "resources" / "__init__.py").write_text("raise SystemExit('not ours')")
    model.script = lambda request: (
        error(400, f"No, {KEY}") if "fault" in str(request.line) else None
    )
    failed = backline.json("song", backline.write(["All is well", "A fault"], "partial.lrc")).item
    model.behave()
    stack = backline.up()
    api = Api(stack.port)

    second = backline("up", "--port", 0)
    assert (second.code, f":{stack.port}" in second.err) == (2, True)
    _both_servers_keep_other_sites_out(stack, backline)
    _every_way_in_gets_its_song_done_once(backline, model, home, api, failed)
    _a_deadly_song_stops_and_can_be_retried_terminated_and_canceled(backline, model, api)
    assert api.used == set(QUERIES)

    states = api._execute(
        """{ repositoriesOrError { ... on RepositoryConnection { nodes {
        sensors { sensorState { status } } schedules { scheduleState { status } } } } } }"""
    )
    assert (str(states).count("RUNNING"), "STOPPED" in str(states)) == (13, False)

    children = psutil.Process(stack.pid).children(recursive=True)
    connections = [c for each in (psutil.Process(stack.pid), *children) for c in _connections(each)]
    listening = {c.laddr.ip.removeprefix("::ffff:") for c in connections if c.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    stack.send_signal(signal.SIGINT)
    assert stack.finish().code == 0
    assert all_gone(children)

    for path in filter(lambda path: path.is_file(), home.path.rglob("*")):
        assert KEY.encode() not in path.read_bytes(), path
    with sqlite3.connect(home.dagster / "storage" / "runs.db") as runs:  # Snapshots are compressed.
        assert KEY not in str(runs.execute("SELECT run_body FROM runs").fetchall())


def _both_servers_keep_other_sites_out(stack, backline):
    dagster, console = (f"http://127.0.0.1:{port}" for port in (stack.port, stack.console_port))
    launch = {"query": QUERIES["Submit"], "variables": '{"config": {"path": "partial.lrc"}}'}
    link = {"sec-fetch-site": "same-site", "sec-fetch-mode": "navigate"}
    runs = len(backline.runs())
    with httpx2.Client(trust_env=False, timeout=120) as web:
        for url in (dagster, console):
            page = web.get(url, headers=link)
            assert (page.status_code, page.headers["x-frame-options"]) == (200, "DENY")
        refused = [
            web.get(dagster, headers={"host": "a.test"}),
            web.get(console, headers={"host": "a.test"}),
            web.get(f"{dagster}/graphql", params=launch, headers=link),
            web.post(f"{dagster}/graphql", params=launch, headers={"origin": console}),
            web.post(console, headers={"origin": dagster}),
        ]
        assert {answer.status_code for answer in refused} == {403}
        assert web.post(console, content=bytes(7_000_000)).status_code == 413
        recording = {"recording": ("song.mp3", bytes(7_000_000))}
        assert "song.mp3 is not audio" in web.post(f"{console}/songs", files=recording).text
    assert len(backline.runs()) == runs

    options = {"subprotocols": ["graphql-ws"], "proxy": None, "open_timeout": 120}
    logs = partial(connect, f"ws://127.0.0.1:{stack.port}/graphql", **options)
    with pytest.raises(InvalidStatus, match="403"), logs(origin=console):
        pass
    with logs(origin=dagster) as websocket:
        websocket.send('{"type": "connection_init"}')
        assert "connection_ack" in websocket.recv(120)


def _every_way_in_gets_its_song_done_once(backline, model, home, api, failed):
    (home.inbox / "songs" / "dropped.txt").write_text("A line from the inbox")
    backline("song", backline.write(["A line from the queue"]), "--detach")
    answer = api._execute(
        """mutation ($run: String!) { launchRunReexecution(reexecutionParams:
        {parentRunId: $run, strategy: FROM_FAILURE}) { __typename } }""",
        {"run": failed["run_ids"][0]},
    )
    assert answer["launchRunReexecution"]["__typename"] == "LaunchRunSuccess"
    (unknown,) = api.ask("Submit", config={"path": "a.lrc", "into": "en"})["errors"]
    assert '"into"' in unknown["message"]
    assert "path: " in api.command("Submit", path="launched.lrc")

    backline.write(["A line from the launchpad"], "launched.lrc")
    submitted = api.command("Submit", path="launched.lrc", **{"from": "en"})
    song_id = submitted["backline/id"]

    run = api.follow(song_id, "succeeded")
    assert run["tags"]["backline/title"] == "launched"
    assert submitted.get("backline/working_run", run["runId"]) == run["runId"]
    sheet = eventually(lambda: api.state("song_analysis", song_id).get("file: html"), every=0.5)
    assert "A line from the launchpad" in Path(sheet).read_text()
    assert (run["jobName"], run["tags"][SLOTS_TAG]) == ("analyse_song", "song")
    eventually(lambda: len(backline.json("list", "--state", "succeeded").items) == 4, 180)
    sources = [f"A line from the {place}" for place in ("inbox", "queue", "launchpad")]
    assert Counter(model.asked) == Counter([*sources, "A fault", *[None] * 4])
    assert sum(run.tags.get(SLOTS_TAG) == "song" for run in backline.runs()) == 5
    ticks = api._execute(
        """{ sensorOrError(sensorSelector: {repositoryLocationName: "backline",
        repositoryName: "__repository__", sensorName: "inbox"}) { ... on Sensor {
        sensorState { ticks(statuses: [SUCCESS]) { runs { jobName } } } } } }"""
    )
    assert "read_inbox" in str(ticks)


def _a_deadly_song_stops_and_can_be_retried_terminated_and_canceled(backline, model, api):
    model.behave()
    model.hold(lambda request: True)
    song_id = backline.json("song", backline.write(verses(1)), "--detach").item["id"]
    for deaths in (1, 2, 3):
        eventually(lambda wanted=deaths: len(model.requests) == wanted, 180)
        kill_the_worker(backline)
    assert api.follow(song_id, "failed")["tags"]["backline/reason"] == "worker_crashed"
    assert "3 times" in backline.show(song_id)["message"]

    api.command("Retry", id=song_id)
    eventually(lambda: len(model.requests) == 4, 180)
    api.terminate_run(api.follow(song_id, "running")["runId"])
    api.follow(song_id, "canceled")
    eventually(lambda: all(run.is_finished for run in backline.runs()))

    backline("budget", "--tokens", 1)
    backline("retry", song_id, "--detach")
    assert api.command("Cancel", id=song_id)["backline/id"] == song_id
    api.follow(song_id, "canceled")
    eventually(lambda: all(run.is_finished for run in backline.runs()))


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
