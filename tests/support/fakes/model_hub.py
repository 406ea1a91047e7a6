"""A model hub on loopback that has one file."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HUB_NAME = "someone/small:small.gguf"
_PATH = "/someone/small/resolve/main/small.gguf"


class ModelHub(ThreadingHTTPServer):
    """While `flowing` is clear, a download stalls after its headers."""

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.content = b"GGUF" + bytes(3_000_000)
        self.flowing = threading.Event()
        self.flowing.set()
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        found = self.path == _PATH
        self.send_response(200 if found else 404)
        self.send_header("content-length", str(len(self.server.content) if found else 0))
        self.send_header("x-repo-commit", "c" * 40)
        self.send_header("etag", f'"{"e" * 64}"')
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.path == _PATH:
            self.server.flowing.wait()
            with suppress(ConnectionError):  # Downloads are stopped on purpose.
                self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass
