"""The HTTP client behind every request that Backline makes, with limits on size and on time.

The library's timeouts apply to each read, so they never end a reply that drips or has no end.
"""

import asyncio
from contextlib import aclosing
from functools import cache
from typing import Any

import httpx2

from resources.reply_limits import MAX_ERROR_BYTES, MAX_REPLY_BYTES

# Loading them takes longer than most requests do.
_certificates = cache(httpx2.create_ssl_context)


class ReplyTooLarge(httpx2.RequestError):
    """A reply with a good status went over the size limit. The request may have taken effect."""


class DeadlineExceeded(httpx2.TimeoutException):
    """The whole reply did not arrive in time."""


class BoundedClient(httpx2.AsyncClient):
    """A client that returns a whole reply within `seconds` and the size limit, or raises.

    An error's body is cut short instead, since its status still counts. Redirects are not followed:
    they would send the request to an address that nobody chose.
    """

    def __init__(self, seconds: float, *, status_only: bool = False, **options: Any) -> None:
        verify = _certificates(trust_env=options.get("trust_env", True))
        options.setdefault("timeout", None)
        super().__init__(**options, verify=verify, follow_redirects=False)
        self._seconds = seconds
        self._status_only = status_only

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        options["stream"] = True
        try:
            async with (
                asyncio.timeout(self._seconds),
                aclosing(await super().send(request, **options)) as response,
            ):
                content = b"" if self._status_only else await _read(response)
        except TimeoutError:
            message = f"no whole reply came in {self._seconds:g} s"
            raise DeadlineExceeded(message, request=request) from None
        headers = response.headers.copy()
        headers.pop("content-encoding", None)  # It has been decoded.
        status = response.status_code
        return httpx2.Response(status, headers=headers, content=content, request=request)


def fetch(client: BoundedClient, method: str, **request: Any) -> httpx2.Response:
    """Make one request from code that is not asynchronous, and close the client."""

    async def call() -> httpx2.Response:
        async with client:
            return await client.request(method, **request)

    return asyncio.run(call())


async def _read(response: httpx2.Response) -> bytes:
    content = bytearray()
    async with aclosing(response.aiter_bytes()) as pieces:
        async for piece in pieces:
            content += piece
            if not response.is_success and len(content) > MAX_ERROR_BYTES:
                return bytes(content[:MAX_ERROR_BYTES])
            if len(content) > MAX_REPLY_BYTES:
                message = f"the reply is over the limit of {MAX_REPLY_BYTES / 1e6:g} MB"
                raise ReplyTooLarge(message, request=response.request)
    return bytes(content)
