"""Call Bilibili's two API hosts, the only hosts that receive the cookies."""

from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError

from resources.frozen import Frozen
from resources.publishers.bilibili.connection import Connection, json_object
from resources.publishers.bilibili.errors import BLOCKED, LOGGED_OUT, Unclear, failure

_CODES_OF_STATUSES = {401: LOGGED_OUT, 403: -403, 406: 406, 412: BLOCKED, 429: -509}
_SHORTEST_SECRET = 6

_Reply = TypeVar("_Reply", bound=Frozen)


class _Login(Frozen):
    mid: int | None = None


class Api:
    """An authenticated API client. Each call names the model that validates its reply."""

    def __init__(self, connection: Connection, cookies: Mapping[str, str], url: str | None) -> None:
        self.connection = connection
        self.main = (url or "https://api.bilibili.com").rstrip("/")
        self.member = (url or "https://member.bilibili.com").rstrip("/")
        self.scheme = urlsplit(self.member).scheme
        self._cookies = cookies
        self._csrf = {"csrf": cookies["bili_jct"]}

    def account(self) -> int:
        """Return the id of the logged-in account."""
        if not (mid := self.get(_Login, f"{self.main}/x/web-interface/nav").mid):
            raise failure(LOGGED_OUT, "not logged in")
        return mid

    def get(self, reply: type[_Reply], url: str, **query: str | int) -> _Reply:
        return self._call(reply, "GET", url, params=query)

    def post_form(self, reply: type[_Reply], url: str, **form: str | int) -> _Reply:
        return self._call(reply, "POST", url, data=form | self._csrf)

    def post_json(
        self, reply: type[_Reply], url: str, body: dict[str, Any], **query: int
    ) -> _Reply:
        return self._call(reply, "POST", url, params=query | self._csrf, json=body | self._csrf)

    def without_cookies(self, text: str) -> str:
        for value in self._cookies.values():
            if len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, "…").replace(unquote(value), "…")
        return text

    def _call(self, reply: type[_Reply], method: str, url: str, **content: Any) -> _Reply:
        # Check for a stop only before reads. One between a write's intent and its request would
        # make the result unclear.
        if method == "GET":
            self.connection.report_progress()
        headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in self._cookies.items())}
        response = self.connection.run(self.connection.send(method, url, headers, **content))
        body, status = json_object(response), response.status_code
        code = body.get("code") or _CODES_OF_STATUSES.get(status)
        if isinstance(code, int) and status < 500:
            text = str(body.get("message") or body.get("info") or f"HTTP {status}")
            raise failure(code, self.without_cookies(text)[:300])
        where = urlsplit(url).path
        if not response.is_success or not (body.get("code") == 0 or body.get("OK") == 1):
            raise Unclear(f"Bilibili gave no usable answer at {where} (HTTP {status}).")
        try:
            return reply.model_validate(body.get("data") or body)
        except ValidationError:
            raise Unclear(f"Bilibili's answer at {where} has an unknown form.") from None
