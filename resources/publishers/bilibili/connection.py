"""HTTP for one step. The progress callback runs during every request, and can abort it."""

import asyncio
import logging
import re
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from functools import cache
from typing import Any, Self, TypeVar

import httpx2

from resources.fault_points import Point, around
from resources.progress import ProgressCallback
from resources.publishers.bilibili.errors import Declined, Unclear

_POLL_SECONDS = 0.25
_TIMEOUT = httpx2.Timeout(60, connect=20)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Backline)",
    "Referer": "https://www.bilibili.com/",
}

# Loading them takes longer than a poll does.
_certificates = cache(httpx2.create_ssl_context)

_Result = TypeVar("_Result")


class Connection:
    """An HTTP client whose requests are cancellable coroutines. `run` blocks on one."""

    def __init__(self, on_progress: ProgressCallback) -> None:
        self.share = 0.0
        self._watch = on_progress
        self._client = httpx2.AsyncClient(
            verify=_certificates(), timeout=_TIMEOUT, follow_redirects=False
        )
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        logging.getLogger("httpx2").addFilter(_hide_csrf)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._runner.run(self._client.aclose())

    def report_progress(self) -> None:
        self._watch(self.share)

    def run(
        self, work: Coroutine[Any, Any, _Result], on_poll: Callable[[], None] = lambda: None
    ) -> _Result:
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        try:
            # Do not call the callback once there is a reply: if it raised, the reply would be lost.
            while not loop.run_until_complete(asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
                on_poll()
                self.report_progress()
        finally:
            task.cancel()
            loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        return task.result()

    async def send(
        self, method: str, url: str, headers: dict[str, str], **content: Any
    ) -> httpx2.Response:
        # Not built by the client, which would add the cookies that earlier replies set.
        request = httpx2.Request(method, url, headers=_HEADERS | headers, **content)
        # An exception's text can quote the request, so only its type is reported.
        try:
            with nullcontext() if method == "GET" else around(Point.SITE_WRITE):
                return await self._client.send(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            message = f"{request.url.host} cannot be reached. Check the network."
            raise Declined("unreachable", message, retryable=True, wait=30) from None
        except httpx2.HTTPError as error:
            raise Unclear(f"{request.url.host} did not answer ({type(error).__name__}).") from None


def json_object(response: httpx2.Response) -> dict[str, Any]:
    """Return the body as a JSON object, or {} for anything else, such as an error page."""
    try:
        body = response.json()
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


def _hide_csrf(record: logging.LogRecord) -> bool:
    """Redact the CSRF cookie's value from the URLs that the HTTP library logs."""
    record.msg, record.args = re.sub(r"csrf=[^&\s]+", "csrf=…", record.getMessage()), ()
    return True
