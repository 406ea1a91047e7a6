"""`--model local`: its name, its download, and the life of the real server."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import psutil
import pytest
from pydantic import Field

from resources.errors import ErrorKind, Refused
from resources.frozen import Frozen
from resources.llm.errors import ModelError
from resources.llm.local.names import DEFAULT_SOURCE
from resources.llm.local.server import LocalServer
from resources.llm.local.sharing import share_servers
from resources.llm.messages import Call, Message, Prompt
from resources.llm.providers import choose_model, client_for, price_of
from resources.settings import load_settings
from tests.resources.system.test_managed_process import has_ended
from tests.support.driver import eventually, verses
from tests.support.fakes.model_hub import HUB_NAME, ModelHub
from tests.support.fakes.model_server import KEY
from tests.support.fakes.small_model import small_model

# Dagster's run workers are children of multiprocessing, and a forked one skips `atexit`.
WORKER = """
import multiprocessing, sys
from resources.llm.local.server import LocalServer

def work(done):
    print(LocalServer(sys.argv[2]).url(lambda: False), flush=True)
    done.wait()

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    done = context.Event()
    context.Process(target=work, args=[done]).start()
    sys.stdin.read()
    done.set()
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ModelHub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield hub


@pytest.fixture(scope="module")
def weights():
    return small_model()


def servers_of(pid=None):
    family = psutil.Process(pid).children(recursive=True)
    running = (each for each in family if not has_ended(each))
    return [each for each in running if "resources.llm.local.serve" in each.cmdline()]


def test_the_name_says_which_weights_are_meant(tmp_path, monkeypatch):
    def chosen(asked=None):
        return choose_model(load_settings(), asked)

    monkeypatch.chdir(tmp_path)
    Path("mine.gguf").write_bytes(b"GGUF")
    monkeypatch.setenv("HOME", str(tmp_path / "elsewhere"))

    assert chosen("local") == f"local:{DEFAULT_SOURCE}"
    assert chosen("local:./mine.gguf") == f"local:{tmp_path}/mine.gguf"
    monkeypatch.setenv("BACKLINE_MODEL", "local")
    monkeypatch.setenv("BACKLINE_LOCAL_MODEL", HUB_NAME)
    assert chosen() == f"local:{HUB_NAME}"
    monkeypatch.setenv("HOME", str(tmp_path))
    assert chosen("local:mine.gguf") == chosen("local:~/mine.gguf") == "local:~/mine.gguf"
    assert price_of(load_settings(), chosen()).of(10**6, 10**6) == 0


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("missing.gguf", "is not a file"),
        ("someone/small", "owner/repository:file.gguf"),
        ("song.lrc", "is not a GGUF file"),
    ],
)
def test_what_is_not_a_model_is_refused_before_any_item_is_made(
    backline, monkeypatch, source, said
):
    monkeypatch.chdir(backline.folder)

    done = backline("song", backline.write(verses(1)), "--model", f"local:{source}")

    assert (done.code, backline.only_item()) == (2, {})
    assert said in done.err


def test_a_missing_extra_is_refused_before_any_item_is_made(backline, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)

    done = backline("song", backline.write(verses(1)), "--model", "local")

    assert (done.code, backline.only_item()) == (2, {})
    assert "'local' extra" in done.err


def test_a_local_model_cannot_be_a_providers_fallback(model, monkeypatch):
    monkeypatch.setenv("BACKLINE_FALLBACK_MODEL", "local")

    with pytest.raises(Refused, match="BACKLINE_FALLBACK_MODEL"):
        choose_model(load_settings(), None)


def test_a_process_has_one_client_and_it_starts_nothing_before_a_call(hub):
    clients = {client_for(load_settings(), f"local:{HUB_NAME}") for _ in range(2)}

    assert (len(clients), servers_of(), hub.requests) == (1, [], [])


def test_a_failed_download_fails_the_song_and_says_why(backline, hub):
    done = backline.json("song", backline.write(verses(3)), "--model", "local:no/such:file.gguf")

    assert (done.code, done.item["reason"]) == (1, "download_failed")
    assert "no/such:file.gguf could not be downloaded (" in done.item["message"]
    assert "404" in done.item["message"]
    assert done.item["usage"]["calls"] == 0


def test_a_download_is_announced_and_made_once_and_a_broken_file_fails_to_load(hub, capsys):
    def start():
        hub.requests.clear()
        with pytest.raises(ModelError, match=r"could not be loaded \(gguf_") as caught:
            LocalServer(f"local:{HUB_NAME}").url(lambda: False)
        assert (caught.value.kind, caught.value.reason) == (ErrorKind.FATAL, "local_model_failed")
        return capsys.readouterr().err

    assert "Downloading small.gguf (3 MB)" in start()
    assert (start(), hub.requests) == ("", [])


def test_a_file_that_has_gone_since_the_item_was_made_is_fatal(tmp_path):
    with pytest.raises(ModelError, match="is not a file") as caught:
        LocalServer(f"local:{tmp_path}/gone.gguf").url(lambda: False)

    assert caught.value.kind is ErrorKind.FATAL


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill -9"])
def test_a_stalled_download_ends_with_the_command_and_leaves_no_part(backline, hub, how):
    hub.flowing.clear()
    command = backline.start("song", backline.write(verses(3)), "--model", f"local:{HUB_NAME}")
    eventually(lambda: any(backline.folder.rglob("*.incomplete")))
    eventually(lambda: "Downloading small.gguf" in command.printed)
    (server,) = servers_of(command.pid)

    if how == "cancel":
        backline("cancel", backline.only_item()["id"])
    else:
        command.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGKILL)
    done = command.finish()  # The download never ends, so this did not wait for it.

    assert done.code == (-signal.SIGKILL if how == "kill -9" else 130)
    assert "Traceback" not in done.err
    assert eventually(lambda: has_ended(server))
    assert not any(backline.folder.rglob("*.incomplete"))


@pytest.mark.timeout(600)
def test_a_song_is_analysed_for_nothing_and_the_provider_is_never_asked(
    backline, model, weights, monkeypatch
):
    monkeypatch.setenv("BACKLINE_FALLBACK_MODEL", "test-model")
    monkeypatch.setenv("BACKLINE_EXTRA_BODY", '{"temperature": 0}')
    # A model this small can write on until it is cut off.
    monkeypatch.setenv("BACKLINE_MAX_TOKENS", "256")
    monkeypatch.setenv("BACKLINE_MAX_ATTEMPTS", "1")
    song = backline.write(["Row the boat gently"])

    command = backline.start("song", song, "--model", f"local:{weights}", "--json")
    (server,) = eventually(lambda: servers_of(command.pid))
    environment = server.environ()
    done = command.finish(560)

    # A model this small may answer uselessly, but its reply must arrive and be judged.
    (line,) = done.item["lines"]
    assert line["translation"] or line["reason"] == "invalid_reply"
    assert done.item["usage"]["completion_tokens"] > 0
    assert done.item["model"].endswith(weights.name)
    assert (done.item["usage"]["usd"], done.item["usage"]["estimated"]) == (0, False)
    assert model.requests == []
    assert KEY not in environment.values()
    assert not server.is_running()


def test_even_a_small_model_keeps_to_the_schema_and_no_other_model_is_asked_for(weights):
    class Story(Frozen):
        story: str = Field(max_length=12)

    name = f"local:{weights}"
    call = Call("a-fallback", Prompt((Message("user", "Tell a long story."),), Story, 10), 200)
    try:
        reply = client_for(load_settings(), name).send(call, lambda: False)
    finally:
        for server in servers_of():
            server.kill()
        eventually(lambda: not servers_of())

    assert len(json.loads(reply.text)["story"]) <= 12
    assert call.model == name


def test_the_server_is_private_and_its_death_is_fatal(weights):
    server = LocalServer(f"local:{weights}")
    url = server.url(lambda: False)
    (process,) = servers_of()
    try:
        listening = {each.laddr.ip for each in process.net_connections()}
        shown = str([process.cmdline(), process.environ()])
        keyless = httpx2.post(f"{url}/chat/completions", json={})
        key = {"authorization": f"Bearer {server.key}"}
        page = httpx2.get(url.removesuffix("v1"), headers=key)
    finally:
        process.kill()

    assert listening == {"127.0.0.1"}
    assert server.key not in shown
    assert (keyless.status_code, page.status_code) == (401, 404)
    with pytest.raises(ModelError, match=r"could not keep running \(exit status -9\)"):
        eventually(lambda: not server.url(lambda: False))


@pytest.mark.parametrize("start_method", ["spawn", "fork"])
def test_the_server_ends_with_a_multiprocessing_worker(tmp_path, weights, start_method):
    script = tmp_path / "worker.py"
    script.write_text(WORKER)
    command = [sys.executable, script, start_method, f"local:{weights}"]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline().startswith(b"http://127.0.0.1:")
        (server,) = servers_of(parent.pid)

    assert parent.returncode == 0
    assert eventually(lambda: has_ended(server))


def test_the_runs_of_one_up_share_a_server_and_a_dead_one_is_replaced(weights):
    def url_in_a_run():
        code = "import sys; from resources.llm.local.sharing import server_for; "
        code += "print(server_for(sys.argv[1]).url(lambda: False))"
        command = [sys.executable, "-c", code, f"local:{weights}"]
        return subprocess.run(command, env=env, capture_output=True, check=True).stdout

    env, others = os.environ | share_servers(), set(servers_of())
    first = url_in_a_run()
    (server,) = set(servers_of()) - others
    assert url_in_a_run() == first

    server.kill()

    assert eventually(lambda: url_in_a_run() != first)
    (server,) = set(servers_of()) - others
    server.kill()
