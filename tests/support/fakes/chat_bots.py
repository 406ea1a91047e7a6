"""The group bots of Feishu, DingTalk and WeCom, and ntfy, as their manuals describe them.

The three bots refuse a request with HTTP 200 and a code in the body.
"""

import base64
import hashlib
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

PATHS = {
    "feishu": "/open-apis/bot/v2/hook/made-up",
    "dingtalk": "/robot/send?access_token=made-up",
    "wecom": "/cgi-bin/webhook/send?key=made-up",
    "ntfy": "/made-up-topic",
}


class ChatBots(HTTPServer):
    def __init__(self, secret=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.secret, self.shown = secret, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, service):
        return f"http://127.0.0.1:{self.server_port}{PATHS[service]}"

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def _signed(key, message):
    return base64.b64encode(hmac.new(key.encode(), message.encode(), hashlib.sha256).digest())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw, address = self.rfile.read(int(self.headers["content-length"])), urlsplit(self.path)
        service = next(name for name, path in PATHS.items() if path.startswith(address.path))
        status, reply = getattr(self, service)(raw, dict(parse_qsl(address.query)))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def feishu(self, raw, _query):
        body, secret = json.loads(raw), self.server.secret
        if body.get("msg_type") != "text" or len(raw) > 20_000:
            return 200, {"code": 9499, "msg": "Bad Request", "data": {}}
        stamp, sign = body.get("timestamp", 0), body.get("sign", "").encode()
        is_fresh = abs(int(stamp) - time.time()) < 3600
        if secret and not (is_fresh and sign == _signed(f"{stamp}\n{secret}", "")):
            return 200, {"code": 19021, "msg": "sign match fail", "data": {}}
        self.server.shown.append(body["content"]["text"])
        return 200, {"code": 0, "msg": "success", "data": {}}

    def dingtalk(self, raw, query):
        secret, stamp = self.server.secret, query.get("timestamp", 0)
        is_fresh = abs(int(stamp) / 1000 - time.time()) < 3600
        is_signed = secret and query.get("sign", "").encode() == _signed(
            secret, f"{stamp}\n{secret}"
        )
        if "access_token" not in query or (secret and not (is_fresh and is_signed)):
            return 200, {"errcode": 310000, "errmsg": "sign not match"}
        return self._show_text(json.loads(raw), 20_000)

    def wecom(self, raw, _query):
        return self._show_text(json.loads(raw), 2048)

    def _show_text(self, body, most_bytes):
        if body.get("msgtype") != "text" or len(body["text"]["content"].encode()) > most_bytes:
            return 200, {"errcode": 40008, "errmsg": "invalid message"}
        self.server.shown.append(body["text"]["content"])
        return 200, {"errcode": 0, "errmsg": "ok"}

    def ntfy(self, raw, _query):
        if self.server.secret and self.headers["authorization"] != f"Bearer {self.server.secret}":
            return 403, {"code": 40301, "http": 403, "error": "forbidden"}
        self.server.shown.append(raw.decode())
        return 200, {"event": "message"}

    def log_message(self, *_):
        pass
