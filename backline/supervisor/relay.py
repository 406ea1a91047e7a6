"""Carries one HTTP request to a release and its answer back, a piece at a time."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import h11

PIECE = 64 * 1024
# These describe one connection, so they stop here. h11 frames each body by the framing headers.
HOP_BY_HOP = {b"connection", b"expect", b"keep-alive", b"proxy-connection", b"te", b"upgrade"}
UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
CLOSE = [(b"Connection", b"close")]


class Peer:
    """One end of a connection. It may stall for `idle` seconds, or for ever with None.

    A bare socket, because asyncio's streams drop an early answer once a write has failed.
    """

    def __init__(self, sock: socket.socket, http: h11.Connection, idle: float | None) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock, self.http, self.idle = sock, http, idle
        self.spoke = False
        self.method = b""  # of the request being answered

    async def read(self, flags: int = 0) -> bytes:
        # Unlike `sock_recv`, this loses no bytes when it is canceled.
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.sock.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self.sock.fileno())
        return self.sock.recv(PIECE, flags)

    async def write(self, data: bytes) -> None:
        async with asyncio.timeout(self.idle):
            await asyncio.get_running_loop().sock_sendall(self.sock, data)

    async def receive(self) -> Any:
        if self.http.their_state is h11.IDLE:
            self.method = b""
        async with asyncio.timeout(self.idle):
            while (event := self.http.next_event()) is h11.NEED_DATA:
                data = await self.read()
                self.spoke |= bool(data)
                self.http.receive_data(data)
        if isinstance(event, h11.Request):
            self.method = event.method
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def refuse(self, status: int, why: str) -> None:
        """Answer in the release's place, unless an answer has begun."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        body = f"{why}\n".encode()
        headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), *CLOSE]
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
            headers.append((b"Retry-After", b"5"))
        head = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
        await self.send(head, h11.Data(b"" if self.method == b"HEAD" else body), h11.EndOfMessage())

    async def see_off(self) -> None:
        """Let the peer finish sending: to close on unread bytes would reset our answer away."""
        self.sock.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(self.idle):
            while await self.read():
                pass


class Exchange:
    """A client's request, from its head to the end of its answer."""

    def __init__(self, client: Peer, request: h11.Request, address: str) -> None:
        self._client, self._request, self._headers = client, request, dict(request.headers)
        self._address = address.encode()
        self._held: list[h11.Event] = []
        self.repeatable = False

    async def prepare(self) -> None:
        """Check the request and take in a small body, so that it holds up no release."""
        length, method = self._headers.get(b"content-length"), self._request.method
        if length and b"transfer-encoding" in self._headers:
            raise h11.RemoteProtocolError("both Content-Length and Transfer-Encoding")
        if method == b"CONNECT":
            raise h11.RemoteProtocolError("CONNECT is not served here")
        if self._client.http.they_are_waiting_for_100_continue:  # an HTTP/1.0 release never says it
            await self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        safe = method in (b"GET", b"HEAD", b"OPTIONS")
        if safe or (length and int(length) <= PIECE):
            body = bytearray()
            while self._unread and len(body) <= PIECE:
                body += getattr(await self._client.receive(), "data", b"")
            self._held = [h11.Data(bytes(body))]
        self.repeatable = safe and not self._unread

    async def carry(self, release: Peer, endless: Callable[[], None]) -> None:
        """Send the request and relay the answer. `endless` is called if that has no natural end."""
        await _first_of(self._upload(release), self._download(release, endless))
        if self._client.http.our_state is h11.SWITCHED_PROTOCOL:
            await _first_of(_pipe(self._client, release), _pipe(release, self._client))

    @property
    def _unread(self) -> bool:
        return self._client.http.their_state is h11.SEND_BODY

    def _head(self) -> h11.Request:
        request = self._request
        chain = [value for name, value in request.headers if name == b"x-forwarded-for" and value]
        headers = _end_to_end(request, b"x-forwarded-for")
        headers.append((b"X-Forwarded-For", b", ".join([*chain, self._address])))
        if b"host" not in self._headers:  # HTTP/1.0 may leave it out
            headers.append((b"Host", b"localhost"))
        # A connection per request: on a reused one, a timeout and a crash would look alike.
        headers += UPGRADE if self._headers.get(b"upgrade", b"").lower() == b"websocket" else CLOSE
        return h11.Request(method=request.method, target=request.target, headers=headers)

    async def _upload(self, release: Peer) -> None:
        # A release that stops reading may still have answered, so `_download` is the judge.
        with suppress(OSError):
            await release.send(self._head(), *self._held)
        while self._unread:
            if isinstance(event := await self._client.receive(), h11.Data):
                with suppress(OSError, h11.LocalProtocolError):
                    await release.send(event)
        with suppress(OSError, h11.LocalProtocolError):
            await release.send(h11.EndOfMessage())
        # A client that hung up looks like one that only finished sending: give it a while.
        gone = not await self._client.read(socket.MSG_PEEK)
        await asyncio.sleep(self._client.idle if gone and self._client.idle else float("inf"))
        raise TimeoutError

    async def _download(self, release: Peer, endless: Callable[[], None]) -> None:
        while (head := await release.receive()).status_code < 200:
            if head.status_code == 101:
                endless()
                headers = _end_to_end(head) + UPGRADE
                await self._client.send(
                    h11.InformationalResponse(status_code=101, headers=headers, reason=head.reason)
                )
                return
        if dict(head.headers).get(b"content-type", b"").startswith(b"text/event-stream"):
            endless()
        headers = _end_to_end(head) + (CLOSE if self._unread else [])
        await self._client.send(
            h11.Response(status_code=head.status_code, headers=headers, reason=head.reason)
        )
        while isinstance(event := await release.receive(), h11.Data):
            await self._client.send(event)
        await self._client.send(h11.EndOfMessage())


def _end_to_end(
    head: h11.Request | h11.Response | h11.InformationalResponse, *dropped: bytes
) -> list[tuple[bytes, bytes]]:
    unwanted = HOP_BY_HOP.union(dropped)
    return [pair for pair in head.headers.raw_items() if pair[0].lower() not in unwanted]


async def _pipe(source: Peer, target: Peer) -> None:
    await target.write(source.http.trailing_data[0])
    while data := await source.read():
        await target.write(data)


async def _first_of(*jobs: Coroutine[None, None, None]) -> None:
    """Run the jobs until one of them ends, and end as it did."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
