"""The reverse proxy on the public port. It holds requests while the live release is replaced."""

import asyncio
import socket
import struct
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Self

import h11

from resources.backoff import backoff
from resources.errors import Refused

CHUNK_BYTES = 64 * 1024
# Hop-by-hop headers are not forwarded. h11 frames each body by the framing headers.
HOP_BY_HOP = {b"connection", b"expect", b"keep-alive", b"proxy-connection", b"te", b"upgrade"}
UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
CLOSE = [(b"Connection", b"close")]

TRIES = 3  # few, since the request may be what crashes the release
CONNECT_SECONDS = 0.25  # if a release's backlog is full, reconnecting is faster than waiting
PAUSE_SECONDS = 0.1


class Peer:
    """One end of a connection, with an idle timeout in seconds (None for no timeout).

    It uses a bare socket, because asyncio's streams drop an early response after a failed write.
    """

    def __init__(self, sock: socket.socket, http: h11.Connection, idle: float | None) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock, self.http, self.idle = sock, http, idle
        self.has_sent_data = False
        self.method = b""  # of the request being answered

    async def read(self, flags: int = 0) -> bytes:
        # Unlike `sock_recv`, this loses no bytes when it is canceled.
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.sock.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self.sock.fileno())
        return self.sock.recv(CHUNK_BYTES, flags)

    async def write(self, data: bytes) -> None:
        async with asyncio.timeout(self.idle):
            await asyncio.get_running_loop().sock_sendall(self.sock, data)

    async def receive(self) -> Any:
        if self.http.their_state is h11.IDLE:
            self.method = b""
        async with asyncio.timeout(self.idle):
            while (event := self.http.next_event()) is h11.NEED_DATA:
                data = await self.read()
                self.has_sent_data |= bool(data)
                self.http.receive_data(data)
        if isinstance(event, h11.Request):
            self.method = event.method
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.write(b"".join(self.http.send(event) or b"" for event in events))

    async def refuse(self, status: int, why: str) -> None:
        """Send an error response, unless a response has already begun."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        body = f"{why}\n".encode()
        headers = [(b"Content-Type", b"text/plain"), (b"Content-Length", b"%d" % len(body)), *CLOSE]
        if status == HTTPStatus.SERVICE_UNAVAILABLE:
            headers.append((b"Retry-After", b"5"))
        head = h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
        await self.send(head, h11.Data(b"" if self.method == b"HEAD" else body), h11.EndOfMessage())

    async def close_gracefully(self) -> None:
        """Half-close and read to the end. Closing with unread bytes would reset our response."""
        self.sock.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(self.idle):
            while await self.read():
                pass


class ProxiedRequest:
    """One client request, from its headers to the end of its response."""

    def __init__(self, client: Peer, request: h11.Request, address: str) -> None:
        self._client, self._request, self._headers = client, request, dict(request.headers)
        self._address = address.encode()
        self._buffered: list[h11.Event] = []
        self.repeatable = False

    async def prepare(self) -> None:
        """Validate the request and buffer a small body, so that a slow client holds no release."""
        length, method = self._headers.get(b"content-length"), self._request.method
        if length and b"transfer-encoding" in self._headers:
            raise h11.RemoteProtocolError("both Content-Length and Transfer-Encoding")
        if method == b"CONNECT":
            raise h11.RemoteProtocolError("CONNECT is not served here")
        if self._client.http.they_are_waiting_for_100_continue:  # HTTP/1.0 servers never send it
            await self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        safe = method in (b"GET", b"HEAD", b"OPTIONS")
        if safe or (length and int(length) <= CHUNK_BYTES):
            body = bytearray()
            while self._unread and len(body) <= CHUNK_BYTES:
                body += getattr(await self._client.receive(), "data", b"")
            self._buffered = [h11.Data(bytes(body))]
        self.repeatable = safe and not self._unread

    async def forward(self, release: Peer, endless: Callable[[], None]) -> None:
        """Send the request and relay the response. Call `endless` for a tunnel or event stream."""
        await _race(self._upload(release), self._download(release, endless))
        if self._client.http.our_state is h11.SWITCHED_PROTOCOL:
            await _race(_pipe(self._client, release), _pipe(release, self._client))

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
        # A release that stops reading may still have responded, so `_download` decides.
        with suppress(OSError):
            await release.send(self._head(), *self._buffered)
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
        response = h11.Response(status_code=head.status_code, headers=headers, reason=head.reason)
        await self._client.send(response)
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


async def _race(*jobs: Coroutine[None, None, None]) -> None:
    """Run the jobs until one ends, cancel the rest, and raise its error if it had one."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@dataclass(eq=False)
class _InFlight:
    """A request that a release is handling."""

    cutoff: asyncio.Timeout
    release: Peer
    repeatable: bool
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class ReverseProxy:
    """A reverse proxy to one release on loopback. It starts closed; any thread may call it."""

    def __init__(
        self, host: str, port: int, *, wait_seconds: float = 120, idle_seconds: float = 75
    ) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family, backlog=1024)
        except (OSError, OverflowError) as error:
            raise Refused(
                f"Cannot listen on port {port} of {host}: {error}. "
                "Stop what holds that port, or choose another."
            ) from error
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self._wait_seconds, self._idle_seconds = wait_seconds, idle_seconds
        self._release_port = 0
        self._opened = asyncio.Event()
        self._in_flight: set[_InFlight] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)

    def __enter__(self) -> Self:
        self._loop.call_soon(self._start, self._accept())
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._end())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._listener.close()

    def open_to(self, port: int) -> None:
        """Forward new and waiting requests to `port`."""
        self._call(self._open_to(port))

    def close(self, seconds: float) -> None:
        """Hold new requests, give those in flight `seconds`, then end tunnels and streams."""
        self._call(self._close(seconds))

    def _call(self, job: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(job, self._loop).result()

    # Everything below runs on the proxy's own thread.

    def _start(self, job: Coroutine[None, None, None]) -> None:
        task = self._loop.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _end(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _open_to(self, port: int) -> None:
        self._release_port = port
        self._opened.set()

    async def _close(self, seconds: float) -> None:
        self._opened.clear()
        flights = list(self._in_flight)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for flight in flights:
                    await flight.settled.wait()
        for flight in self._in_flight.intersection(flights):
            # An unanswered write cannot be retried, so it may run until its release stops.
            if (flight.repeatable or flight.release.has_sent_data) and not flight.cutoff.expired():
                flight.cutoff.reschedule(0)

    async def _accept(self) -> None:
        while True:
            try:
                sock, address = await self._loop.sock_accept(self._listener)
            except OSError:  # out of descriptors; the backlog keeps the clients meanwhile
                await asyncio.sleep(PAUSE_SECONDS)
            else:
                self._start(self._serve(sock, address[0]))

    async def _serve(self, sock: socket.socket, address: str) -> None:
        with sock, suppress(OSError, h11.ProtocolError):
            client = Peer(sock, h11.Connection(h11.SERVER), self._idle_seconds)
            try:
                while isinstance(request := await client.receive(), h11.Request):
                    proxied = ProxiedRequest(client, request, address)
                    await proxied.prepare()
                    await self._respond(client, proxied)
                    if set(client.http.states.values()) != {h11.DONE}:
                        break
                    client.http.start_next_cycle()
            except h11.RemoteProtocolError as error:
                await client.refuse(400, f"This is not a usable HTTP request: {error}")
            if client.http.our_state is h11.SEND_BODY:
                # Without a reset, an HTTP/1.0 client would take a partial response as complete.
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                await client.close_gracefully()

    async def _respond(self, client: Peer, proxied: ProxiedRequest) -> None:
        for attempt in range(1, TRIES + 1):
            try:
                async with asyncio.timeout(self._wait_seconds):
                    release = await self._connect()
            except TimeoutError:
                return await client.refuse(503, "No release is running. Try again shortly.")
            try:
                return await self._forward(proxied, release)
            except (OSError, h11.ProtocolError):
                if client.http.their_state is h11.ERROR:
                    raise
            if release.has_sent_data or not proxied.repeatable:
                break
            await asyncio.sleep(backoff(attempt, PAUSE_SECONDS))
        return await client.refuse(502, "The release gave no answer, but may have acted on this.")

    async def _connect(self) -> Peer:
        """Connect to the current release, waiting for as long as the proxy is closed."""
        while True:
            await self._opened.wait()
            port = self._release_port
            with suppress(OSError), socket.socket() as sock:
                sock.setblocking(False)
                with suppress(TimeoutError):  # it may have connected while this thread was starved
                    async with asyncio.timeout(CONNECT_SECONDS):
                        await self._loop.sock_connect(sock, ("127.0.0.1", port))
                # The kernel may connect a socket to itself while nothing listens on the port.
                looped = sock.getpeername() == sock.getsockname()
                if self._opened.is_set() and self._release_port == port and not looped:
                    return Peer(sock.dup(), h11.Connection(h11.CLIENT), None)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _forward(self, proxied: ProxiedRequest, release: Peer) -> None:
        with release.sock:
            async with asyncio.timeout(None) as cutoff:
                flight = _InFlight(cutoff, release, proxied.repeatable)
                self._in_flight.add(flight)
                try:
                    await proxied.forward(release, endless=flight.settled.set)
                finally:
                    self._in_flight.remove(flight)
                    flight.settled.set()
