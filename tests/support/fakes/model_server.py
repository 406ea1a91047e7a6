"""An OpenAI-compatible provider on loopback, whose behaviour a test scripts."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-loopback-0123456789"
USAGE = {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 150}


@dataclass
class Request:
    """`line` is None for the summary. `number` counts all requests, `nth` those about the line."""

    body: dict
    headers: dict
    arrived: float
    number: int = 0
    nth: int = 0
    answered: float | None = None

    @property
    def data(self):
        """What the request says about its line. A repair quotes it on its last line."""
        try:
            return json.loads(self.body["messages"][-1]["content"].split("\n")[-1])
        except ValueError:
            return {}

    @property
    def line(self):
        return self.data.get("line")

    @property
    def is_repair(self):
        return "cannot be used" in self.body["messages"][-1]["content"]


@dataclass
class Response:
    """`trickle` is how many seconds of blank lines come before the body.

    An `endless` body is sent over and over, until the client hangs up.
    """

    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    trickle: float = 0
    drop: bool = False
    endless: bool = False


def completion(content, *, finish="stop", usage=USAGE, **message):
    text = json.dumps(content, ensure_ascii=False) if isinstance(content, dict) else content
    message = {"role": "assistant", "content": text, **message}
    body = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    return Response(body | ({"usage": usage} if usage else {}))


def error(status, message="It went wrong", *, code=None, kind=None, headers=None):
    body = {"error": {"message": message, "code": code, "type": kind}}
    return Response(body, status, headers or {})


def translated(line):
    return f"<{line}> in other words"


def answer(request, **changes):
    """A well-formed answer to either kind of request."""
    if request.line is None:
        word = {"word": "home", "meaning": "where one lives", "why": "It is the subject."}
        return {
            "theme": "A theme.",
            "story": "A story.",
            "difficulty": "beginner",
            "difficulty_reason": "Short lines.",
            "key_words": [word],
            "terms": [],
        } | changes
    readings = request.data.get("dictionary", {})
    surfaces = list(readings) if "".join(readings) == request.line else request.line.split()
    words = [
        {
            "surface": surface,
            "base": surface,
            "reading": readings.get(surface, [""])[0],
            "pos": "noun",
            "meaning": f"sense of {surface}",
        }
        for surface in surfaces
    ]
    note = {"kind": "grammar", "text": "A note."}
    return {"translation": translated(request.line), "words": words, "notes": [note]} | changes


class ModelServer:
    """`script(request)` returns a `Response`, or None for a well-formed answer."""

    def __init__(self, delay=0.0):
        self.delay = delay
        self.script = lambda request: None
        self.requests = []
        self.in_flight = self.most_in_flight = 0
        self.released = threading.Event()
        self._counts = {}
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def asked(self):
        """The line of every request so far, with None for a summary."""
        return [request.line for request in self.requests]

    def hold(self, which):
        """Keep the requests that `which` picks waiting until `released` is set."""
        self.released = released = threading.Event()

        def script(request):
            if which(request):
                released.wait()

        self.script = script

    def behave(self):
        """Answer everything well from now on, and forget the requests so far."""
        self.script = lambda request: None
        self.released.set()
        with self._lock:
            self.requests, self._counts = [], {}

    def respond(self, request):
        with self._lock:
            request.nth = self._counts[request.line] = self._counts.get(request.line, 0) + 1
            self.requests.append(request)
            request.number = len(self.requests)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if request.headers.get("authorization") not in (f"Bearer {KEY}", "Bearer none"):
                quoted = request.headers.get("authorization", "").removeprefix("Bearer ")
                return error(401, f"Incorrect API key provided: {quoted}", code="invalid_api_key")
            if response := self.script(request):
                return response
            time.sleep(self.delay)
            return completion(answer(request))
        finally:
            request.answered = time.monotonic()
            with self._lock:
                self.in_flight -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Clients are killed and canceled on purpose.
            super().handle()

    def do_GET(self):
        known = self.headers["authorization"] == f"Bearer {KEY}"
        self._send(Response({"data": [{"id": "test-model"}]}) if known else error(401))

    def do_POST(self):
        length = int(self.headers["content-length"])
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        if self.path == "/v1/chat/completions":
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(json.loads(content), headers, time.monotonic())
            self._send(self.server.provider.respond(request))
        else:
            self._send(error(404, "No such route"))

    def _send(self, response):
        if response.drop:
            self.close_connection = True
            return
        raw = isinstance(response.body, bytes)
        body = response.body if raw else json.dumps(response.body).encode()
        blanks = int(response.trickle * 10)
        self.send_response(response.status)
        for name, value in {"content-type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(10**15 if response.endless else blanks + len(body)))
        self.end_headers()
        for _ in range(blanks):
            self.wfile.write(b"\n")
            time.sleep(0.1)
        self.wfile.write(body)
        while response.endless:
            self.wfile.write(body)

    def log_message(self, *_):
        pass
