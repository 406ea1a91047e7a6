"""A scripted imitation of Anthropic's Messages API, on a Unix socket, for the real Claude Code.

    api.script("Plan", bash("ls"), answer({"steps": []}))

Each request takes the next reply under the title of its answer's schema, and the last one repeats.
"""

import json
import re
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

PROMPT_TOKENS, OUTPUT_TOKENS = 1000, 200
_UNIFIED = "anthropic-ratelimit-unified"


def tool(name, **given):
    """Call a tool. `$CWD` in its input stands for the folder that Claude Code works in."""
    return {"block": {"type": "tool_use", "name": name, "input": given}}


def bash(command, **options):
    return tool("Bash", command=command, description="Run a command", **options)


def answer(value):
    return tool("StructuredOutput", **value)


def text(words):
    return {"block": {"type": "text", "text": words}}


def error(status, kind, message="Scripted.", headers=None):
    return {"status": status, "error": {"type": kind, "message": message}, "headers": headers or {}}


def plan_limit(window, resets_in=7200):
    """Reject a request for the window `five_hour`, `seven_day`, `seven_day_opus` or the like."""
    headers = {
        f"{_UNIFIED}-status": "rejected",
        f"{_UNIFIED}-representative-claim": window,
        f"{_UNIFIED}-reset": str(int(time.time() + resets_in)),
        f"{_UNIFIED}-overage-status": "rejected",
    }
    return error(429, "rate_limit_error", headers=headers)


def hang():
    """Never reply."""
    return {"hang": True}


@dataclass(frozen=True)
class Request:
    title: str | None
    headers: dict
    body: dict

    @property
    def text(self):
        return json.dumps(self.body["messages"], ensure_ascii=False)

    @property
    def tool_results(self):
        contents = (message["content"] for message in self.body["messages"])
        blocks = (block for content in contents if isinstance(content, list) for block in content)
        return [str(block["content"]) for block in blocks if block["type"] == "tool_result"]


class MessagesApi(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), _Handler)
        self.classifier_blocks = False
        self.received = []
        self.closing = threading.Event()
        self._scripts = {}
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()

    def script(self, title, *replies):
        self._scripts[title] = list(replies)

    @property
    def requests(self):
        """The agent's own requests, without the classifier's."""
        return [request for request in self.received if request.title]

    def reply_to(self, headers, body):
        schemas = {each["name"]: each.get("input_schema") for each in body.get("tools", [])}
        title = schemas.get("StructuredOutput", {}).get("title")
        with self._lock:
            self.received.append(Request(title, headers, body))
            if title:
                replies = self._scripts[title]
                return replies.pop(0) if len(replies) > 1 else replies[0]
        blocks = self.classifier_blocks
        verdict = f"<block>{'yes' if blocks else 'no'}</block>"
        if "<severity>" in json.dumps(body):
            verdict = f"<severity>{95 * blocks}</severity>"
        return text(verdict + "<reason>Scripted.</reason>" * blocks)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.send_error(404)
        reply = self.server.reply_to({k.lower(): v for k, v in self.headers.items()}, body)
        if "hang" in reply:
            return self.server.closing.wait()
        if "status" in reply:
            failure = json.dumps({"type": "error", "error": reply["error"]})
            return self._send(reply["status"], "application/json", failure, reply["headers"])
        message = _message(reply["block"], body)
        if not body.get("stream"):
            return self._send(200, "application/json", json.dumps(message), {})
        events = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(message))
        return self._send(200, "text/event-stream", "".join(events), {})

    def _send(self, status, kind, content, headers):
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"content-type": kind, **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content.encode())


def _message(block, request):
    is_call = block["type"] == "tool_use"
    if is_call:
        folders = re.findall(r"[Ww]orking directory: (.+?)\\n", json.dumps(request)) or ["."]
        block = json.loads(json.dumps(block).replace("$CWD", folders[-1]))
        block["id"] = f"toolu_{uuid.uuid4().hex}"
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [block],
        "stop_reason": "tool_use" if is_call else "end_turn",
        "usage": {"input_tokens": PROMPT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def _events(message):
    [block] = message["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        whole = json.dumps(block["input"])
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": whole}
    # As in the real API, the output's tokens are counted only at the end.
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": 1}
    opening = message | {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": opening}
    yield {"type": "content_block_start", "index": 0, "content_block": block | empty}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    ending = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}
