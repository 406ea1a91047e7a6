"""The real `backline up` keeps working through faults of its own, and says what is wrong."""

import signal
from contextlib import suppress

import httpx2
import psutil
import pytest

from backline.server.health import HTTP2_GREETING, WEBSERVER_GREETING, replies
from resources.runtime import DAEMON_MODULE, run_server
from tests.support.driver import eventually
from tests.support.fakes.webhook import Webhook
from tests.support.frozen_worker import frozen_in_a_write

pytestmark = pytest.mark.timeout(600)


def child(stack, word, other_than=None):
    def find():
        for each in psutil.Process(stack.pid).children():
            with suppress(psutil.NoSuchProcess):
                if each != other_than and word in each.cmdline():
                    return each
        return None

    return eventually(find)


def console_page(stack):
    return httpx2.get(f"http://127.0.0.1:{stack.console_port}/", trust_env=False, timeout=60).text


def told(webhook):
    return [(n["title"], n["reason"]) for n in webhook.received if n["kind"] == "system"]


def test_up_outlasts_its_own_faults(backline, model, home, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME")  # As for a user.
    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        monkeypatch.delenv("BACKLINE_MODEL")
        (settings := home.path / "backline.toml").write_text('model = "first"')
        stack = backline.up()
        _only_servers_that_run_reply(stack, home)
        _a_worker_frozen_in_a_write_is_killed_while_no_sensor_ticks(stack, home)

        settings.write_text('model = "second"')
        eventually(lambda: b"second" in (home.path / ".backline.toml.good").read_bytes())
        settings.write_text('model = "third')
        eventually(lambda: told(webhook) == [("backline.toml", "settings_wrong")])
        assert backline("list").code == 2

        daemon = None
        for _ in range(6):
            (daemon := child(stack, DAEMON_MODULE, other_than=daemon)).kill()
        eventually(lambda: told(webhook)[1:] == [("daemon", "keeps_stopping")])
        page = console_page(stack)
        assert "The daemon keeps stopping" in page and "last good settings" in page

        (home.inbox / "songs" / "dropped.txt").write_text("A line from the inbox")
        eventually(lambda: "succeeded" in [each["state"] for each in webhook.received], 300)
        assert {request.body["model"] for request in model.requests} == {"second"}

        settings.write_text('model = "third"')
        eventually(lambda: told(webhook)[2:] == [("backline.toml", None)])
        assert "last good settings" not in console_page(stack)
        stack.terminate()
        done = stack.finish()

    assert (done.code, done.out.count("keeps stopping"), "froze" in done.out) == (0, 1, False)
    assert (done.out.count("last good settings"), done.out.count("good again")) == (1, 1)
    assert "Traceback" not in done.err


def _only_servers_that_run_reply(stack, home):
    code_server = child(stack, "grpc")
    code_port = int(code_server.cmdline()[code_server.cmdline().index("--port") + 1])
    eventually(lambda: replies(code_port, HTTP2_GREETING))
    eventually(lambda: replies(stack.port, WEBSERVER_GREETING))
    eventually(lambda: run_server.is_alive(home.dagster))
    code_server.suspend()
    eventually(lambda: not replies(code_port, HTTP2_GREETING))
    code_server.resume()


def _a_worker_frozen_in_a_write_is_killed_while_no_sensor_ticks(stack, home):
    (daemon := child(stack, DAEMON_MODULE)).suspend()
    with frozen_in_a_write(home.path / "backline.db") as worker:
        assert worker.wait(45) == -signal.SIGKILL
    daemon.resume()
