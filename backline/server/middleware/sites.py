"""Refuse requests that other web sites make through the user's browser."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

# Any port, since a tunnel or the supervisor has one of its own.
_LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_NO_FRAMES = [
    (b"x-frame-options", b"DENY"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
]


class Gate(ABC):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    @abstractmethod
    def refusal(self, request: HTTPConnection) -> Response | None: ...

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self.refusal(HTTPConnection(scope))
        if refusal is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)  # Before the handshake, this is a 403.
        else:
            await refusal(scope, receive, send)


class LoopbackOnly(Gate):
    """Refuse a `Host` that is not loopback, which stops DNS rebinding."""

    def refusal(self, request: HTTPConnection) -> Response | None:
        if _LOOPBACK.fullmatch(request.headers.get("host", "")):
            return None
        return PlainTextResponse(
            "This server answers only to the Host localhost or 127.0.0.1. "
            "From another machine, use an SSH tunnel.",
            403,
        )


class SameOrigin(Gate):
    """Refuse requests from another origin or port, except links to a page."""

    def __init__(self, app: ASGIApp, mutating_paths: Collection[str]) -> None:
        super().__init__(app)
        self._mutating_paths = mutating_paths

    def refusal(self, request: HTTPConnection) -> Response | None:
        if _is_same_origin(request) or self._follows_a_link(request):
            return None
        return PlainTextResponse("Requests from another site are refused.", 403)

    def _follows_a_link(self, request: HTTPConnection) -> bool:
        return (
            request.scope.get("method") == "GET"
            and request.headers.get("sec-fetch-mode") == "navigate"
            and request.scope["path"].rstrip("/") not in self._mutating_paths
        )


def _is_same_origin(request: HTTPConnection) -> bool:
    """True for a same-origin request, and for a client that sends neither browser header."""
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
        return False
    return request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")


class NoFraming:
    """Forbid framing, which stops clickjacking."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_NO_FRAMES]
            await send(message)

        await self._app(scope, receive, send_with_headers)
