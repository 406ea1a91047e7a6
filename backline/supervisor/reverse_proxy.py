"""Holds the public port, and makes requests wait while one release gives way to another."""

import asyncio
import socket
import struct
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import h11

from backline.supervisor.relay import Exchange, Peer
from resources.backoff import backoff
from resources.errors import Refused

TRIES = 3  # few, since the request may be what crashes the release
CONNECT_SECONDS = 0.25  # when a release's backlog is full, asking again beats the kernel's pauses
PAUSE_SECONDS = 0.1


@dataclass(eq=False)
class _Flight:
    """A request on its way through a release."""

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
        self._flights: set[_Flight] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="door", daemon=True)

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
        """Send requests to `port`, the waiting ones too."""
        self._call(self._open_to(port))

    def close(self, seconds: float) -> None:
        """Make new requests wait, give those in flight `seconds`, then end tunnels and streams."""
        self._call(self._close(seconds))

    def _call(self, job: Coroutine[None, None, None]) -> None:
        asyncio.run_coroutine_threadsafe(job, self._loop).result()

    # Everything below runs on the door's own thread.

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
        flights = list(self._flights)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for flight in flights:
                    await flight.settled.wait()
        for flight in self._flights.intersection(flights):
            # An unanswered write cannot be sent again, so it may last as long as its release.
            if (flight.repeatable or flight.release.spoke) and not flight.cutoff.expired():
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
                    exchange = Exchange(client, request, address)
                    await exchange.prepare()
                    await self._answer(client, exchange)
                    if set(client.http.states.values()) != {h11.DONE}:
                        break
                    client.http.start_next_cycle()
            except h11.RemoteProtocolError as error:
                await client.refuse(400, f"This is not a usable HTTP request: {error}")
            if client.http.our_state is h11.SEND_BODY:
                # A reset, or an HTTP/1.0 client would take half an answer for a whole one.
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            else:
                await client.see_off()

    async def _answer(self, client: Peer, exchange: Exchange) -> None:
        for attempt in range(1, TRIES + 1):
            try:
                async with asyncio.timeout(self._wait_seconds):
                    release = await self._reach()
            except TimeoutError:
                return await client.refuse(503, "No release is running. Try again shortly.")
            try:
                return await self._fly(exchange, release)
            except (OSError, h11.ProtocolError):
                if client.http.their_state is h11.ERROR:
                    raise
            if release.spoke or not exchange.repeatable:
                break
            await asyncio.sleep(backoff(attempt, PAUSE_SECONDS))
        return await client.refuse(502, "The release gave no answer, but may have acted on this.")

    async def _reach(self) -> Peer:
        """A connection to the release that the door is open to now, however long that takes."""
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

    async def _fly(self, exchange: Exchange, release: Peer) -> None:
        with release.sock:
            async with asyncio.timeout(None) as cutoff:
                flight = _Flight(cutoff, release, exchange.repeatable)
                self._flights.add(flight)
                try:
                    await exchange.carry(release, endless=flight.settled.set)
                finally:
                    self._flights.remove(flight)
                    flight.settled.set()
