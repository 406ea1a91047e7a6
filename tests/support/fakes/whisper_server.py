"""A transcription endpoint on loopback that refuses what OpenAI's would refuse."""

import io
import json
import threading
import wave
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-whisper-test-key"
_LARGEST_UPLOAD_BYTES = 25 * 2**20
_FIELDS = {"file", "model", "response_format", "language", "prompt", "temperature"}


@dataclass
class Upload:
    form: dict[str, str]
    seconds: float
    size: int


@dataclass
class Reply:
    """An endless reply sends a space every moment, so that no read ever times out."""

    body: object = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    endless: bool = False


def transcript(*segments, language="english", **doubts):
    """Each segment is a start and an end in seconds, and a text."""
    return Reply(
        {
            "language": language,
            "text": " ".join(text for _, _, text in segments),
            "segments": [
                {"start": start, "end": end, "text": text, **doubts}
                for start, end, text in segments
            ],
        }
    )


def refusal(status, message, **headers):
    return Reply({"error": {"message": message}}, status, headers)


class WhisperServer(ThreadingHTTPServer):
    """Gives `replies` in turn, and after them one segment for each upload.

    It hangs up in place of a reply if `drops()` says so.
    """

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = []
        self.uploads = []
        self.drops = lambda: False
        self.hung_up_on = threading.Event()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = self._answer(self.rfile.read(int(self.headers["content-length"])))
        if self.server.drops():
            return
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        try:
            self.wfile.write(text.encode())
            while reply.endless and not self.server.closing.wait(0.05):
                self.wfile.write(b" ")
        except ConnectionError:
            self.server.hung_up_on.set()

    def _answer(self, body):
        if self.path != "/v1/audio/transcriptions":
            return refusal(404, f"Nothing is at {self.path}")
        if self.headers["authorization"] != f"Bearer {KEY}":
            return refusal(401, f"Incorrect API key: {self.headers['authorization']}")
        if len(body) > _LARGEST_UPLOAD_BYTES:
            return refusal(413, "The upload is too large")
        head = f"content-type: {self.headers['content-type']}\r\n\r\n".encode()
        parts = {
            part.get_param("name", header="content-disposition"): part
            for part in message_from_bytes(head + body, policy=policy.HTTP).iter_parts()
        }
        if not {"file", "model"} <= set(parts) <= _FIELDS:
            return refusal(400, f"Wrong fields: {sorted(parts)}")
        seconds = _seconds(parts.pop("file"))
        form = {name: part.get_payload() for name, part in parts.items()}
        if seconds < 0.1 or len(form.get("language", "en")) != 2:
            return refusal(400, "The audio or its language is not valid")
        self.server.uploads.append(Upload(form, seconds, len(body)))
        if form.get("response_format") != "verbose_json":
            return Reply({"text": "Hello there."})
        if self.server.replies:
            return self.server.replies.pop(0)
        return transcript((0, seconds, "Hello there."))

    def log_message(self, *_):
        pass


def _seconds(file):
    content = io.BytesIO(file.get_payload(decode=True))
    with suppress(wave.Error, EOFError), wave.open(content) as audio:
        if file.get_filename("").endswith(".wav"):
            return audio.getnframes() / audio.getframerate()
    return 0
