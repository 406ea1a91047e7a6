"""What the guards let through, on a real server on loopback, and where `up` may listen."""

import socket
import threading
from contextlib import ExitStack

import httpx2
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from backline.server.middleware import guarded
from backline.server.ports import Ports, console_listener
from resources.home import open_home

TOKEN = "correct-horse-battery-staple"
LINK = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}


@pytest.fixture
def serve():
    """`serve(**options)` gives a client for a guarded echo. Its `seen` has the bodies let in."""

    def start(**options):
        async def echo(request):
            client.seen.append(await request.body())
            return Response(client.seen[-1])

        async def greet(websocket):
            await websocket.accept()
            await websocket.send_text("hello")

        routes = [
            WebSocketRoute("/ws", greet),
            Route("/{rest:path}", echo, methods=["GET", "POST"]),
        ]
        app = guarded(Starlette(routes=routes), **options)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        listener = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        closing.callback(thread.join)
        closing.callback(setattr, server, "should_exit", True)
        client = closing.enter_context(httpx2.Client(base_url=url, trust_env=False, timeout=60))
        client.origin, client.seen = url, []
        return client

    with ExitStack() as closing:
        yield start


def greets(client, **options):
    try:
        with connect(f"ws{client.origin[4:]}/ws", proxy=None, open_timeout=60, **options) as ws:
            return ws.recv() == "hello"
    except InvalidStatus as refusal:
        assert refusal.response.status_code == 403
        return False


def test_only_loopback_names_are_answered_on_any_port(serve):
    client = serve()
    ours = ["localhost", "LOCALHOST:8", "127.0.0.1:65535", "127.0.0.2", "[::1]:3000"]
    foreign = [
        "a.test",
        "localhost.a.test",
        "127.0.0.1.a.test",
        "localhost:1@a.test",
        "0.0.0.0",
        "",
    ]

    answers = {host: client.get("/", headers={"host": host}).status_code for host in ours + foreign}

    assert answers == dict.fromkeys(ours, 200) | dict.fromkeys(foreign, 403)
    assert len(client.seen) == len(ours)


def test_writes_and_websockets_come_from_our_own_pages_or_from_no_browser(serve):
    client = serve()
    own_page = {"origin": client.origin, "sec-fetch-site": "same-origin"}
    for origin in ("http://a.test", "http://127.0.0.1:1", "null", f"{client.origin}.a.test"):
        assert client.post("/", headers={"origin": origin}).status_code == 403
        assert not greets(client, origin=origin)
    for site in ("cross-site", "same-site"):
        assert client.post("/", headers=LINK | {"sec-fetch-site": site}).status_code == 403
    assert client.seen == []

    assert [client.post("/", headers=each).status_code for each in ({}, own_page)] == [200, 200]
    assert (greets(client), greets(client, origin=client.origin)) == (True, True)


def test_another_site_may_link_to_a_page_but_not_load_frame_or_act(serve):
    client = serve(mutating_paths={"/graphql"})

    page = client.get("/runs", headers=LINK)

    assert (page.status_code, page.headers["x-frame-options"]) == (200, "DENY")
    assert page.headers["content-security-policy"] == "frame-ancestors 'none'"
    assert client.get("/runs", headers=LINK | {"sec-fetch-mode": "no-cors"}).status_code == 403
    for path in ("/graphql?query=mutation", "/graphql/", "/%67raphql"):
        assert client.get(path, headers=LINK).status_code == 403
    assert client.get("/graphql?query=mutation").status_code == 200


def test_a_body_over_the_cap_never_reaches_the_application(serve):
    client = serve(max_body_bytes=10)
    for body in (b"x" * 11, iter([b"x" * 6, b"x" * 5])):
        answer = client.post("/", content=body)
        assert (answer.status_code, "10 bytes" in answer.text) == (413, True)
    assert client.seen == []

    assert client.post("/", content=iter([b"01234", b"56789"])).text == "0123456789"


def test_only_an_upload_path_takes_a_larger_body(serve):
    client = serve(max_body_bytes=10, upload_bytes={"/songs": 5})
    sent = [("/songs", 15), ("/songs", 16), ("/", 15)]
    codes = [client.post(path, content=b"x" * size).status_code for path, size in sent]
    assert codes == [200, 413, 413]


def test_with_a_token_every_request_needs_it_under_any_name(serve):
    client = serve(token=TOKEN)
    bearer = {"authorization": f"Bearer {TOKEN}"}
    for wrong in ({}, {"authorization": f"Bearer {TOKEN}x"}, {"cookie": b"backline_console=\xe9"}):
        assert client.post("/", headers=wrong).status_code == 401
    assert client.get("/", params={"token": TOKEN}).status_code == 401
    assert client.post("/", headers=bearer | {"origin": "http://a.test"}).status_code == 403
    assert (greets(client), client.seen) == (False, [])

    assert client.post("/", headers=bearer | {"host": "studio.test"}).status_code == 200
    assert greets(client, additional_headers=bearer)


def test_signing_in_sets_a_cookie_and_leads_to_the_page_that_was_asked_for(serve):
    client = serve(token=TOKEN)
    assert 'value="/items/a%22b"' in client.get('/items/a"b').text
    wrong = client.post("/sign-in", data={"token": "a guess", "page": '/"><b>'})
    assert (wrong.status_code, "<b>" in wrong.text, list(client.cookies)) == (401, False, [])

    answer = client.post("/sign-in", data={"token": TOKEN, "page": "/items/a"})

    assert (answer.status_code, answer.headers["location"]) == (303, "/items/a")
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    assert TOKEN not in str(answer.headers.items())
    assert client.get("/items/a").status_code == 200
    for page in ("//a.test", "/\\a.test", "/\t/a.test", "http://a.test"):
        answer = client.post("/sign-in", data={"token": TOKEN, "page": page})
        assert answer.headers["location"] == "/"


@pytest.mark.parametrize(("token", "cause"), [("", "needs a token"), ("abc123", "at least 16")])
def test_the_console_leaves_loopback_only_with_a_good_token(backline, monkeypatch, token, cause):
    monkeypatch.setenv("BACKLINE_CONSOLE_TOKEN", token)

    done = backline("up", "--port", 0, "--console-host", "0.0.0.0")

    assert (done.code, cause in done.err, "abc123" in done.err) == (2, True, False)
    assert "BACKLINE_CONSOLE_TOKEN" in done.err


def test_a_candidate_leaves_the_consoles_address_to_the_live_release(monkeypatch):
    monkeypatch.setenv("BACKLINE_CANDIDATE", "1")
    with socket.create_server(("127.0.0.1", 0)) as live:
        ports = Ports(3000, live.getsockname()[1], "0.0.0.0")

        with console_listener(open_home(), ports) as listener:
            assert listener.getsockname()[0] == "127.0.0.1"
            assert listener.getsockname()[1] != ports.console
