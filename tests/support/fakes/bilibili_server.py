"""A fake Bilibili on loopback: one port for the API, and one for the upload host."""

import json
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.fakes.bilibili_site import Refusal, Site, require

WRITES = ("chunk", "complete", "cover", "submit", "comment", "pin", "episode")
_ROUTES = {
    "GET /x/web-interface/nav": "nav",
    "GET /preupload": "preupload",
    "POST /x/vu/web/cover/up": "cover",
    "POST /x/vu/web/add/v3": "submit",
    "GET /x/web/archives": "list_archives",
    "GET /x/vupre/web/archive/view": "view",
    "POST /x/v2/reply/add": "comment",
    "POST /x/v2/reply/top": "pin",
    "GET /x/v2/reply": "list_comments",
    "GET /x/v2/reply/reply": "list_comments",
    "GET /x2/creative/web/seasons": "list_seasons",
    "GET /x2/creative/web/season/section": "section",
    "POST /x2/creative/web/season/section/episodes/add": "episode",
}


class BilibiliServer(Site):
    """`before(name)` is called for each request, and `after_write(name)` once a write is made.

    Either may block, raise a `Refusal`, or return "drop" to hang up without a reply.
    """

    def __init__(self):
        super().__init__()
        self.before = self.after_write = lambda name: None
        self.requests = []
        self._refusals = defaultdict(list)
        self._lock = threading.Lock()
        self._hosts = [_Host(self._api), _Host(self._upload_host)]
        self.url = f"http://127.0.0.1:{self._hosts[0].server_port}"
        self.endpoint = f"//127.0.0.1:{self._hosts[1].server_port}"

    def __enter__(self):
        for host in self._hosts:
            threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            host.shutdown()
            host.server_close()

    def refuse(self, name, code, message="refused", status=200, times=1):
        """Answer the next requests of this name so, to no effect. No code gives an HTML page."""
        self._refusals[name] += [Refusal(code, message, status)] * times

    def _api(self, method, path, query, headers, body):
        if not (name := _ROUTES.get(f"{method} {path}")):
            raise Refusal(None, status=404)
        cookies = dict(pair.partition("=")[::2] for pair in headers.get("cookie", "").split("; "))
        require(headers["user-agent"] and headers["referer"], "no agent or referer", -352)
        require(cookies.get("SESSDATA") == self.cookies["SESSDATA"], "账号未登录", -101)
        fields = query
        if method == "POST":
            is_json = name in ("submit", "episode")
            require(is_json == (headers["content-type"] == "application/json"))
            fields = json.loads(body) if is_json else dict(parse_qsl(body.decode()))
            csrf = (query if is_json else fields).get("csrf")
            require(csrf == cookies.get("bili_jct") == self.cookies["bili_jct"], "csrf", -111)
        data = self._serve(name, fields)
        return data if name == "preupload" else {"code": 0, "message": "0", "data": data}

    def _upload_host(self, method, path, query, headers, body):
        upload = next((u for u in self.uploads if path == f"/ugc/{u.filename}.mp4"), None)
        if "cookie" in headers or not upload or headers["x-upos-auth"] != upload.auth:
            raise Refusal(None, status=403)
        name = "chunk" if method == "PUT" else "init" if "uploads" in query else "complete"
        return self._serve(name, upload, query, body)

    def _serve(self, name, *arguments):
        self.requests.append(name)
        if self.before(name) == "drop":
            raise ConnectionAbortedError
        with self._lock:
            if self._refusals[name]:
                raise self._refusals[name].pop(0)
            data = getattr(self, name)(*arguments)
            self.writes[name] += name in WRITES
        if name in WRITES and self.after_write(name) == "drop":
            raise ConnectionAbortedError
        return data


class _Host(ThreadingHTTPServer):
    block_on_close = False

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with suppress(ConnectionError):
            status, reply = self._answer()
            body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            self.send_response(status)
            self.send_header("content-length", str(len(body)))
            # Both hosts are one domain here, so a client with a cookie jar would be caught.
            self.send_header("set-cookie", "sid=from-the-site; Path=/")
            if 300 <= status < 400:
                self.send_header("location", "/x/web-interface/nav")
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT = do_GET

    def _answer(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            return 200, self.server.answer(self.command, url.path, query, self.headers, body)
        except (LookupError, ValueError, TypeError) as error:
            refusal = Refusal(-400, repr(error))
        except Refusal as error:
            refusal = error
        # The upload host reports errors as HTTP statuses.
        status = 400 if refusal.status == 200 and url.path.startswith("/ugc/") else refusal.status
        if refusal.code is None:
            return status, "<html>No.</html>"
        return status, {"code": refusal.code, "message": refusal.message}

    def log_message(self, *_):
        pass
