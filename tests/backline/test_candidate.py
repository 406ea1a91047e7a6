"""A release on trial, started on a copy of the real database, and the check of its health."""

import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from backline.server.health import definitions_load
from resources.settings import load_settings
from resources.store.copies import copy_database
from resources.system.managed_process import ManagedProcess, environment_without_secrets
from tests.support.driver import verses
from tests.support.postgres import free_port


@pytest.fixture
def queued(backline, model, home, tmp_path, monkeypatch, later):
    """A song in the live queue. From here on, commands are the candidate's."""
    later(minutes=-1)
    song = backline.json("song", backline.write(verses(2), "real.lrc"), "--detach").item
    later(minutes=1)
    copy_database(str(home.path / "backline.db"), tmp_path / "trial" / "backline.db", "trial")
    monkeypatch.setenv("BACKLINE_HOME", str(tmp_path / "trial"))
    monkeypatch.setenv("BACKLINE_CANDIDATE", "1")
    return song


def test_the_settings_drop_whatever_could_spend_publish_or_notify(home, monkeypatch):
    (home.path / "backline.toml").write_text('openai_api_key = "sk-filed"\nwhisper_key = "filed"')
    for name in ("WEBHOOK_URL", "WHISPER_URL", "BILIBILI_URL", "BILIBILI_COOKIES", "LIBRARY"):
        monkeypatch.setenv(f"BACKLINE_{name}", "http://127.0.0.1:1/real")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/real")
    real = load_settings().model_dump(exclude_none=True)
    monkeypatch.setenv("BACKLINE_CANDIDATE", "true")

    kept = load_settings().model_dump(exclude_none=True)

    assert len(real.keys() - kept.keys()) == 8
    assert not load_settings().has_provider


def test_a_candidate_is_healthy_runs_its_canary_and_leaves_the_queue(backline, model, queued):
    stack = backline.up()
    assert definitions_load(stack.port, 60) is None
    canary = backline.json("song", backline.write(["A canary sings"]))
    children = psutil.Process(stack.pid).children()
    assert "dagster._daemon" not in str([child.cmdline() for child in children])
    stack.terminate()

    assert (canary.code, stack.finish().code) == (0, 0)
    assert not any(child.is_running() for child in children)
    assert all(f"{backline.folder}/trial/" in path for path in canary.item["files"].values())
    assert (backline.show(queued["id"])["state"], model.requests) == ("queued", [])


def test_a_candidate_takes_no_old_item_and_writes_no_result_elsewhere(backline, queued):
    retried = backline.start("retry", queued["id"]).finish()
    assert (retried.code, "only a new item" in retried.err) == (2, True)
    out = backline.folder / "out"
    assert backline("song", backline.write(["A canary sings"]), "--out", out).code == 2

    backline.run_what_is_due("dispatch")  # As a daemon would that was started by mistake.

    assert {song["state"] for song in backline.json("list").items} == {"queued"}
    assert not list(out.iterdir())


def test_code_that_fails_to_import_is_not_healthy(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_module")
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    port = free_port()
    command = [sys.executable, "-m", "dagster_webserver", "-f", "broken.py", "-p", str(port)]
    environment = environment_without_secrets() | {"DAGSTER_HOME": str(tmp_path)}
    with ManagedProcess(command, env=environment, cwd=tmp_path, grace_seconds=1):
        assert "no_such_module" in definitions_load(port, 200)


def test_a_server_that_never_answers_is_not_healthy():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "was not ready" in definitions_load(silent.getsockname()[1], 0.1)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("<html>", "not a Dagster"),
        ('{"data": null}', "not a Dagster"),
        ('{"data": {"workspaceOrError": {"locationEntries": []}}}', "no code location"),
    ],
)
def test_any_other_answer_is_not_healthy(body, problem):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{body}".encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        assert problem in definitions_load(server.server_port, 30)
