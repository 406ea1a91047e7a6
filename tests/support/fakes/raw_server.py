"""A loopback server that answers every request with the bytes that a test gives."""

import gzip
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from itertools import repeat


def endless(status=200):
    yield f"HTTP/1.1 {status} X\r\n\r\n".encode()
    yield from repeat(b"x" * 65_536)


def compressed(status=200):
    """Each kilobyte unpacks to a megabyte."""
    yield f"HTTP/1.1 {status} X\r\ncontent-encoding: gzip\r\n\r\n".encode()
    yield from repeat(gzip.compress(b"x" * 1_000_000))


def dripping(start=b"HTTP/1.1 200 OK\r\n\r\n"):
    yield start
    while True:
        time.sleep(0.02)
        yield b"x"


def dripping_headers():
    return dripping(b"HTTP/1.1 200 OK\r\nx-padding: ")


@contextmanager
def raw_server(pieces):
    """Yield the port of a server that sends what `pieces()` yields."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                self.request.recv(65_536)
                for piece in pieces():
                    self.request.sendall(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
