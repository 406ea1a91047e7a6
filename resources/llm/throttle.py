"""Limit concurrent calls: fewer after a 429, and more again as calls succeed."""

import asyncio
import atexit
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from resources.backoff import backoff
from resources.limits.shares import CallShare
from resources.store.database import StoreError

# The first call goes alone this long, so that a wrong key or wording costs one call, not many.
HEAD_START_SECONDS = 0.2
# The step back up to a number of calls that was refused takes this many times longer.
_RECOVERY_SLOWDOWN = 6
_POLL_SECONDS = 0.1


class Throttle:
    """Additive increase, multiplicative decrease. Use it from one event loop only."""

    def __init__(self, most: int, retry_seconds: float) -> None:
        self._max_calls = most
        self._retry_seconds = retry_seconds
        self._limit = float(most)
        self._in_flight = 0
        self._too_many = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._paused_until = 0.0
        self._slowed_at = 0.0
        self._proven = False
        self._rounds_refused = 0
        # What other processes leave to this one, and until when.
        self._allowed, self._allowed_until = most, math.inf
        self.asked = asyncio.Event()

    @property
    def wanted(self) -> int:
        return self._in_flight + sum(not waiter.done() for waiter in self._waiting)

    @property
    def in_use(self) -> int:
        """The most that can be in flight before `allow` is next called."""
        return max(self._in_flight, self._ceiling())

    def allow(self, calls: int, until: float = math.inf) -> None:
        self._allowed, self._allowed_until = calls, until
        self._admit()

    def fail_blocked_calls(self, error: Exception) -> None:
        """Fail the waiting calls if no slots are allowed, so that they do not wait for ever."""
        while self._waiting and not self._ceiling():
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_exception(error)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        waiter = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        self.asked.set()
        self._admit()
        try:
            await waiter
            yield
        finally:
            if not (waiter.cancelled() or waiter.exception()):
                self._in_flight -= 1
                self._admit()

    def succeeded(self) -> None:
        if not self._proven:
            self._proven, self._paused_until = True, 0.0
        self._rounds_refused = 0
        caution = _RECOVERY_SLOWDOWN if int(self._limit) + 1 == self._too_many else 1
        self._limit = min(self._limit + 1 / (caution * self._limit), self._max_calls)

    def rate_limited(self, sent_at: float, wait: float | None) -> None:
        """Halve the limit after a 429. Calls that were in flight together count as one."""
        self._proven, self._too_many = True, self._in_flight
        if sent_at >= self._slowed_at:
            self._slowed_at = time.monotonic()
            self._limit = max(self._limit / 2, 1.0)
            self._rounds_refused += 1
            if self._rounds_refused > 1:
                wait = backoff(self._rounds_refused - 1, self._retry_seconds, wait)
        self._pause(wait or 0.0)

    def is_refused_outright(self, rounds: int) -> bool:
        """Whether slowing down has not helped. A call in flight may yet show that it has."""
        return self._rounds_refused >= rounds and self._in_flight == 1

    def start_over(self) -> None:
        """Send the next call alone again, after an error that affects the whole account."""
        self._proven, self._paused_until, self._rounds_refused = False, 0.0, 0

    def _ceiling(self) -> int:
        return self._allowed if time.monotonic() < self._allowed_until else 0

    def _admit(self) -> None:
        while self._waiting and self._in_flight < min(int(self._limit), self._ceiling()):
            if time.monotonic() < self._paused_until:
                return
            waiter = self._waiting.popleft()
            if waiter.cancelled():
                continue
            waiter.set_result(None)
            self._in_flight += 1
            if not self._proven and self._in_flight == 1:
                self._pause(HEAD_START_SECONDS)

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        asyncio.get_running_loop().call_later(seconds + 0.002, self._admit)


async def keep_within(share: CallShare, throttle: Throttle) -> None:
    """Renew the share for ever, on the throttle's loop. It is released while no call waits."""

    def release() -> None:
        with suppress(StoreError):
            share.renew(0, 0)

    throttle.allow(0)
    while True:
        await throttle.asked.wait()
        # Another machine cannot see this process end, and would wait for the share to expire.
        atexit.register(release)
        while await _renew(share, throttle):
            await asyncio.sleep(_POLL_SECONDS)
        atexit.unregister(release)


async def _renew(share: CallShare, throttle: Throttle) -> bool:
    """Renew the share, and return whether it is still needed."""
    wanted, asked_at = throttle.wanted, time.monotonic()
    if not wanted:
        throttle.allow(0)
        throttle.asked.clear()
    try:
        allowed = await asyncio.to_thread(share.renew, wanted, throttle.in_use)
    except Exception as error:
        throttle.fail_blocked_calls(error)
    else:
        throttle.allow(allowed, until=asked_at + share.good_for_seconds)
    return bool(wanted)
