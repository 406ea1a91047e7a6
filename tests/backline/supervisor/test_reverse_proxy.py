import asyncio
import hashlib
import http.client
import random
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import uvicorn
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from backline.supervisor.reverse_proxy import TRIES, ReverseProxy
from resources.errors import Refused

HOST = "127.0.0.1"
LONG = 3600  # past the test's own limit: a test that waits this out fails
MEGABYTE = bytes(range(256)) * 4096


@contextmanager
def plain_server(name, seen, port=0):
    """An HTTP/1.0 release that echoes a body after its own name."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(body)
            self.send_response(200)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(name + body)

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def asgi_server(name, seen, port=0):
    """The same on uvicorn, with chunked answers and a websocket."""

    async def app(scope, receive, send):
        if scope["type"] == "websocket":
            await receive()
            await send({"type": "websocket.accept"})
            while "bytes" in (message := await receive()):
                await send({"type": "websocket.send", "bytes": name + message["bytes"]})
            return
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": name, "more_body": True})
        more = True
        while more:
            message = await receive()
            body, more = message.get("body", b""), message.get("more_body", False)
            if not more:
                seen.append(body)
            await send({"type": "http.response.body", "body": body, "more_body": more})

    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    with socket.create_server((HOST, port)) as listener:
        thread = threading.Thread(target=asyncio.run, args=(server.serve([listener]),), daemon=True)
        thread.start()
        try:
            until(lambda: server.started)
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


both_servers = pytest.mark.parametrize("server", [plain_server, asgi_server])


@pytest.fixture
def proxy(caplog):
    with ReverseProxy(HOST, 0) as proxy:
        yield proxy
    assert not [record for record in caplog.get_records("call") if record.name == "asyncio"]


@pytest.fixture
def release(proxy):
    """A listening socket behind the open proxy. The test plays the release."""
    with socket.create_server((HOST, 0)) as listener:
        proxy.open_to(listener.getsockname()[1])
        yield listener


def until(condition):
    while not condition():
        time.sleep(0.005)


def ask(proxy, line=b"GET /", rest=b"\r\n"):
    client = socket.create_connection((HOST, proxy.port))
    client.sendall(line + b" HTTP/1.1\r\nHost: shop.test:81\r\n" + rest)
    return client


def read_to(sock, end=b"\r\n\r\n"):
    data = b""
    while not data.endswith(end):
        byte = sock.recv(1)
        assert byte, data
        data += byte
    return data


def take(release):
    sock, _ = release.accept()
    return sock, read_to(sock)


def answer(client, method="GET"):
    with closing(http.client.HTTPResponse(client, method=method)) as response:
        response.begin()
        return response.status, response.read()


@both_servers
def test_no_request_fails_or_is_doubled_across_switches(proxy, server):
    seen, posted, names, stop = [], [], [set() for _ in range(6)], threading.Event()

    def keep_asking(number):
        chance, kept_alive = random.Random(number), number % 2
        with closing(http.client.HTTPConnection(HOST, proxy.port)) as client:
            while not stop.is_set():
                method = chance.choice(["GET", "HEAD", "POST"])
                body = chance.randbytes(20) if method == "POST" else b""
                client.request(method, "/", body, {} if kept_alive else {"Connection": "close"})
                response = client.getresponse()
                text = response.read()
                assert (response.status, text[1:]) == (200, body)
                assert bool(client.sock) == kept_alive
                names[number].add(text[:1])
                posted.append(body)

    with ThreadPoolExecutor(len(names)) as pool:
        clients = [pool.submit(keep_asking, number) for number in range(len(names))]
        port = 0
        for name in (b"a", b"b", b"c"):
            with server(name, seen, port) as port:
                proxy.open_to(port)
                while not all(name in own for own in names) and not any(c.done() for c in clients):
                    time.sleep(0.005)
                if name == b"c":
                    stop.set()
                    for client in clients:
                        client.result()
                proxy.close(LONG)
    assert sorted(seen) == sorted(posted)


@both_servers
def test_a_large_body_that_expects_100_continue_waits_for_the_proxy_to_open(proxy, server):
    rest = b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(MEGABYTE)
    with ask(proxy, b"POST /", rest) as client, ThreadPoolExecutor() as pool:
        assert read_to(client).startswith(b"HTTP/1.1 100")
        pool.submit(client.sendall, MEGABYTE)
        with server(b"a", []) as port:
            proxy.open_to(port)
            assert answer(client) == (200, b"a" + MEGABYTE)


def test_chunked_bodies_stream_both_ways_in_bounded_memory(proxy):
    def upload(client):
        for _ in range(64):
            client.sendall(b"%x\r\n%b\r\n" % (len(MEGABYTE), MEGABYTE))
        client.sendall(b"0\r\n\r\n")

    expected = hashlib.sha256(b"a" + MEGABYTE * 64).digest()
    with asgi_server(b"a", []) as port, ThreadPoolExecutor() as pool:
        proxy.open_to(port)
        tracemalloc.start()
        try:
            with ask(proxy, b"POST /", b"Transfer-Encoding: chunked\r\n\r\n") as client:
                pool.submit(upload, client)
                response = http.client.HTTPResponse(client)
                response.begin()
                assert hashlib.file_digest(response, "sha256").digest() == expected
            assert tracemalloc.get_traced_memory()[1] < 16 * len(MEGABYTE)
        finally:
            tracemalloc.stop()


def test_a_websocket_delays_no_switch_and_reconnects_to_the_new_release(proxy):
    for name in (b"old", b"new"):
        with asgi_server(name, []) as port:
            proxy.open_to(port)
            with connect(f"ws://{HOST}:{proxy.port}/", proxy=None) as websocket:
                websocket.send(MEGABYTE[:200_000])
                assert websocket.recv() == name + MEGABYTE[:200_000]
                proxy.close(LONG)
                with pytest.raises(ConnectionClosed):
                    websocket.recv()


def test_host_passes_unchanged_and_the_client_joins_x_forwarded_for(proxy, release):
    with ask(proxy, rest=b"X-Forwarded-For: earlier\r\n\r\n"):
        sock, head = take(release)
        sock.close()
    assert b"\r\nHost: shop.test:81\r\n" in head
    assert b"\r\nX-Forwarded-For: earlier, 127.0.0.1\r\n" in head


@both_servers
def test_an_http_10_client_that_has_finished_sending_is_answered(proxy, server):
    with server(b"a", []) as port, socket.create_connection((HOST, proxy.port)) as client:
        proxy.open_to(port)
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        assert answer(client) == (200, b"a")


def test_pipelined_requests_are_answered_in_order(proxy):
    post = b"Content-Length: 1\r\n\r\n%d"
    rest = post % 1 + b"POST / HTTP/1.1\r\nHost: x\r\n" + post % 2
    with plain_server(b"a", []) as port, ask(proxy, b"POST /", rest) as client:
        proxy.open_to(port)
        assert b"a1" in read_to(client, b"\r\n0\r\n\r\n")
        assert b"a2" in read_to(client, b"\r\n0\r\n\r\n")


def test_closing_waits_for_an_answer_in_flight(proxy, release):
    with ask(proxy) as client, take(release)[0] as sock, ThreadPoolExecutor() as pool:
        sock.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\nha")
        read_to(client, b"ha")
        closed = pool.submit(proxy.close, LONG)
        with pytest.raises(TimeoutError):
            closed.result(0.1)
        sock.sendall(b"lf")
        closed.result()
        assert read_to(client, b"lf") == b"lf"


@pytest.mark.parametrize(("kind", "seconds"), [(b"text/plain", 0), (b"text/event-stream", LONG)])
def test_closing_ends_a_stream_so_that_it_does_not_look_whole(proxy, release, kind, seconds):
    with ask(proxy) as client, take(release)[0] as sock:
        sock.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: %b\r\n\r\nfirst" % kind)
        read_to(client, b"first\r\n")
        proxy.close(seconds)
        with pytest.raises(ConnectionResetError):
            client.recv(1)


def test_past_the_limit_a_read_moves_to_the_new_release_and_a_write_may_still_finish(
    proxy, release
):
    with (
        ask(proxy) as reader,
        take(release)[0],
        ask(proxy, b"DELETE /") as writer,
        take(release)[0] as old,
        plain_server(b"new", []) as port,
    ):
        proxy.close(0)
        proxy.open_to(port)
        assert answer(reader) == (200, b"new")
        old.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 3\r\n\r\nold")
        assert answer(writer) == (200, b"old")


@pytest.mark.parametrize("same_port", [True, False])
def test_a_request_to_a_crashed_release_waits_for_one_that_listens(proxy, same_port):
    with socket.socket() as dead, plain_server(b"new", []) as other:
        dead.bind((HOST, 0))
        proxy.open_to(dead.getsockname()[1])
        with ask(proxy, b"POST /", b"Content-Length: 1\r\n\r\n!") as client:
            time.sleep(0.15)
            if same_port:
                dead.listen()
                with dead.accept()[0] as sock:
                    read_to(sock, b"\r\n\r\n!")
                    sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nnew!")
            else:
                proxy.open_to(other)
            assert answer(client) == (200, b"new!")


def test_a_read_whose_connection_broke_is_sent_again_with_its_body(proxy, release):
    with ask(proxy, rest=b"Content-Length: 2\r\n\r\nhi") as client:
        take(release)[0].close()
        with take(release)[0] as sock:
            assert read_to(sock, b"hi") == b"hi"
            sock.sendall(b"HTTP/1.0 200 OK\r\n\r\nagain")
        assert answer(client) == (200, b"again")


@pytest.mark.parametrize(
    ("method", "sent", "tries"),
    [
        ("GET", b"", TRIES),
        ("HEAD", b"", TRIES),
        ("OPTIONS", b"", TRIES),
        ("GET", b"HTTP/1.1 2", 1),
        ("GET", b"nonsense\r\n\r\n", 1),
        ("POST", b"", 1),
        ("PUT", b"", 1),
    ],
)
def test_a_request_that_breaks_the_release_ends_in_502(proxy, release, method, sent, tries):
    with ask(proxy, f"{method} /".encode()) as client:
        for _ in range(tries):
            with take(release)[0] as sock:
                sock.sendall(sent)
        assert answer(client, method)[0] == 502
    release.setblocking(False)
    with pytest.raises(BlockingIOError):
        release.accept()


def test_an_early_refusal_of_an_upload_reaches_the_client(proxy, release):
    rest = b"Content-Length: %d\r\n\r\n" % (16 * len(MEGABYTE))
    with ask(proxy, b"POST /", rest) as client:
        with take(release)[0] as sock:
            client.sendall(b"x")
            sock.sendall(b"HTTP/1.0 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
        client.sendall(MEGABYTE * 15)
        assert answer(client) == (413, b"no")


def test_a_request_that_waited_too_long_gets_503_with_retry_after():
    with ReverseProxy(HOST, 0, wait_seconds=0.05) as proxy, ask(proxy) as client:
        head = read_to(client)
    assert head.startswith(b"HTTP/1.1 503") and b"\r\nRetry-After: 5\r\n" in head


@pytest.mark.parametrize(
    ("line", "rest"),
    [
        (b"not a request", b"\r\n"),
        (b"GET /", b"no colon\r\n\r\n"),
        (b"GET /", b"Long: " + b"x" * 200_000),
        (b"POST /", b"Content-Length: -1\r\n\r\n"),
        (b"POST /", b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
        (b"POST /", b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
        (b"CONNECT /", b"\r\n"),
    ],
    ids=range(7),
)
def test_a_bad_request_gets_400(proxy, release, line, rest):
    with ask(proxy, line, rest) as client:
        assert answer(client)[0] == 400
    proxy.close(LONG)


def test_damaged_requests_affect_no_other_client(proxy):
    chance = random.Random(8)
    whole = b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
    with asgi_server(b"a", []) as port:
        proxy.open_to(port)
        for _ in range(150):
            at = chance.randrange(len(whole))
            with socket.create_connection((HOST, proxy.port)) as client, suppress(OSError):
                client.sendall(whole[:at] + chance.randbytes(1) + whole[at + chance.randrange(9) :])
                client.shutdown(socket.SHUT_WR)
                while client.recv(4096):
                    pass
        with ask(proxy) as client:
            assert answer(client) == (200, b"a")
        proxy.close(LONG)


@pytest.mark.parametrize("sent", [b"", b"GET / HT"])
def test_an_idle_client_is_disconnected(sent):
    with ReverseProxy(HOST, 0, idle_seconds=0.05) as proxy, socket.socket() as client:
        client.connect((HOST, proxy.port))
        with suppress(ConnectionError):
            client.sendall(sent)
            assert client.recv(1) == b""


def test_a_silent_release_is_disconnected_once_its_client_has_left():
    with ReverseProxy(HOST, 0, idle_seconds=1) as proxy, socket.create_server((HOST, 0)) as release:
        proxy.open_to(release.getsockname()[1])
        ask(proxy, b"DELETE /").close()
        with take(release)[0] as sock:
            assert sock.recv(1) == b""


def test_a_taken_port_is_refused_with_the_cause(proxy):
    with pytest.raises(Refused, match=f"port {proxy.port} .*already in use"):
        ReverseProxy(HOST, proxy.port)


def test_the_port_can_be_bound_again_straight_after_a_kill():
    script = (
        "from backline.supervisor.reverse_proxy import ReverseProxy\n"
        "with ReverseProxy('127.0.0.1', 0) as proxy: print(proxy.port, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        port = int(process.stdout.readline())
        with socket.create_connection((HOST, port)) as client:
            client.sendall(b"bad\r\n\r\n")
            read_to(client)
            process.kill()
            process.wait()
            with ReverseProxy(HOST, port) as proxy:
                assert proxy.port == port
