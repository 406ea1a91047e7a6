"""No reply from outside is read or stored without a limit."""

import gzip
import json
import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from backline.server.health import definitions_load
from backline.supervisor import checks
from pipelines.upkeep import webhook
from resources.http_client import BoundedClient, DeadlineExceeded, ReplyTooLarge, fetch
from resources.limits.tables import model_calls
from resources.llm.providers import check_model
from resources.publishers.bilibili.api import Api, Connection, Unclear
from resources.reply_limits import MAX_ERROR_BYTES
from resources.settings import load_settings
from tests.support.fakes.model_server import Response, answer, completion
from tests.support.fakes.raw_server import (
    compressed,
    dripping,
    dripping_headers,
    endless,
    raw_server,
)

ROOT = Path(__file__).parents[2]


def get(pieces, seconds=30):
    with raw_server(pieces) as port:
        return fetch(BoundedClient(seconds), "GET", url=f"http://127.0.0.1:{port}")


@pytest.mark.parametrize("pieces", [endless, compressed])
def test_a_body_without_end_is_refused_and_an_errors_body_is_cut(pieces):
    with pytest.raises(ReplyTooLarge, match="4 MB"):
        get(pieces)

    reply = get(partial(pieces, 429))

    assert (reply.status_code, reply.content) == (429, b"x" * MAX_ERROR_BYTES)


@pytest.mark.parametrize("pieces", [dripping, dripping_headers])
def test_a_reply_that_drips_ends_at_the_deadline(pieces):
    with pytest.raises(DeadlineExceeded):
        get(pieces, seconds=0.2)


def test_no_source_file_makes_requests_around_the_limits():
    unbounded = re.compile(
        r"http\.client|urllib\.request|^import requests|Default\w*Client|openai\.OpenAI\("
        rf"|{httpx2.__name__}\.((Async)?Client\(|stream|get|post|request)",
        re.MULTILINE,
    )
    folders = ("backline", "pipelines", "resources", "schedules", "sensors")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]

    assert [file for file in files if unbounded.search(file.read_text("utf-8"))] == []


def test_each_service_reports_an_endless_reply_in_its_own_way(monkeypatch):
    with raw_server(endless) as port:
        url = f"http://127.0.0.1:{port}"
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        monkeypatch.setenv("BACKLINE_WEBHOOK_URL", f"{url}/cgi-bin/webhook/send?key=k")
        settings = load_settings()

        assert "4 MB" in check_model(settings)[1]
        assert webhook.post(settings, {"content": "Hello"}) == "ReplyTooLarge"
        assert "4 MB" in definitions_load(port, 1)
        with Connection(lambda share: None) as connection, pytest.raises(Unclear, match="TooLarge"):
            Api(connection, {"bili_jct": "csrf"}, url).account()


def test_a_health_probe_needs_only_the_status_and_needs_it_in_time(monkeypatch):
    config = SimpleNamespace(itself=False, health="/health")
    with raw_server(endless) as port:
        assert checks.probe(config, port) is None

    monkeypatch.setattr(checks, "_PROBE_SECONDS", 0.2)
    with raw_server(dripping_headers) as port:
        assert "no whole reply" in checks.probe(config, port)


def test_an_oversized_answer_is_charged_repaired_once_and_never_stored_or_sent(
    backline, model, home
):
    filler = "~" * 300_000
    packed = gzip.compress(json.dumps(completion(filler * 20).body).encode())
    faults = {
        "An endless reply": Response(filler.encode(), endless=True),
        "A packed reply": Response(packed, headers={"content-encoding": "gzip"}),
        "A long answer": completion(filler),
    }
    model.script = lambda request: (
        faults.get(request.line) if request.nth == 1 or "endless" in request.line else None
    )

    song = backline.json("song", backline.write(list(faults))).item

    assert [line["reason"] for line in song["lines"]] == ["invalid_reply", None, None]
    assert "over the limit of 4 MB" in json.dumps(song)
    assert not any("~~" in json.dumps(request.body) for request in model.requests)
    assert not any(b"~" * 50 in file.read_bytes() for file in home.path.glob("backline.db*"))
    with home.store.read() as tx:
        calls = tx.execute(model_calls.select().filter_by(outcome="reply_too_large")).all()
    # At the token limit, unless the provider's own count was read.
    charges = sorted((call.completion_tokens, call.estimated) for call in calls)
    assert charges == [(50, False), (4096, True), (4096, True), (4096, True)]


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        ({"notes": [{"text": "~" * 5000}]}, '"text" is over the limit of 4,000 characters'),
        ({"notes": [{"text": "~"}] * 3000}, '"notes" is over the limit of 2,000 entries'),
    ],
    ids=["text", "list"],
)
def test_an_oversized_field_is_repaired(backline, model, field, problem):
    model.script = lambda request: (
        completion(answer(request, **field)) if request.line and request.nth == 1 else None
    )

    song = backline.json("song", backline.write(["Row the boat"])).item

    assert (song["state"], "~" in json.dumps(song)) == ("succeeded", False)
    assert problem in model.requests[1].body["messages"][-1]["content"]
