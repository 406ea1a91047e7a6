"""The real `backline up` keeps working through faults of its own, and says what is wrong."""

import httpx2
import psutil
import pytest

from backline.server.health import HTTP2_GREETING, WEBSERVER_GREETING, replies
from resources.runtime import DAEMON_MODULE, run_server
from tests.support.driver import eventually, verses
from tests.support.fakes.webhook import Webhook

pytestmark = pytest.mark.timeout(600)


def child(stack, word, other_than=None):
    def find():
        children = psutil.Process(stack.pid).children()
        alive = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
        return next((c for c in alive if c != other_than and word in c.cmdline()), None)

    return eventually(find)


def console_page(stack):
    return httpx2.get(f"http://127.0.0.1:{stack.console_port}/", trust_env=False, timeout=60).text


def told(webhook):
    return [(n["title"], n["reason"]) for n in webhook.received if n["kind"] == "system"]


def test_up_outlasts_its_own_faults(backline, model, home, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME")  # As for a user.
    with Webhook() as webhook:
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", webhook.url)
        stack = backline.up()
        _only_servers_that_run_reply(stack, home)

        daemon = None
        for _ in range(6):
            (daemon := child(stack, DAEMON_MODULE, other_than=daemon)).kill()
        eventually(lambda: told(webhook) == [("daemon", "keeps_stopping")])
        assert "The daemon keeps stopping" in console_page(stack)

        song = backline.json("song", backline.write(verses(2)), "--detach").item
        eventually(lambda: backline.show(song["id"])["state"] == "succeeded", 240, every=0.5)
        stack.terminate()
        done = stack.finish()

    assert (done.code, done.out.count("keeps stopping"), "froze" in done.out) == (0, 1, False)
    assert "Traceback" not in done.err


def _only_servers_that_run_reply(stack, home):
    code_server = child(stack, "grpc")
    code_port = int(code_server.cmdline()[code_server.cmdline().index("--port") + 1])
    eventually(lambda: replies(code_port, HTTP2_GREETING))
    eventually(lambda: replies(stack.port, WEBSERVER_GREETING))
    eventually(lambda: run_server.is_alive(home.dagster))
    code_server.suspend()
    assert not replies(code_port, HTTP2_GREETING)
    code_server.resume()
