"""How many calls may be in flight: fewer after a 429, and more again as calls succeed."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from resources.backoff import backoff

# The first call goes alone this long, so that a wrong key or wording costs one call, not many.
HEAD_START_SECONDS = 0.2
# The step back up to a number of calls that was refused takes this many times longer.
_CAUTION = 6


class Throttle:
    """Additive increase, multiplicative decrease. Use it from one event loop only."""

    def __init__(self, most: int, retry_seconds: float) -> None:
        self._most = most
        self._retry_seconds = retry_seconds
        self._limit = float(most)
        self._in_flight = 0
        self._too_many = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._closed_until = 0.0
        self._slowed_at = 0.0
        self._proven = False
        self._rounds_refused = 0
        # What other processes leave to this one, and until when.
        self._allowed, self._allowed_until = most, math.inf
        self.asked = asyncio.Event()

    @property
    def wanted(self) -> int:
        return self._in_flight + sum(not turn.done() for turn in self._waiting)

    @property
    def in_use(self) -> int:
        """The most that can be in flight before `allow` is next called."""
        return max(self._in_flight, self._ceiling())

    def allow(self, calls: int, until: float = math.inf) -> None:
        self._allowed, self._allowed_until = calls, until
        self._admit()

    def fail_if_shut_out(self, error: Exception) -> None:
        """Calls that nothing may admit get the error, in place of an endless wait."""
        while self._waiting and not self._ceiling():
            if not (turn := self._waiting.popleft()).done():
                turn.set_exception(error)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self.asked.set()
        self._admit()
        try:
            await turn
            yield
        finally:
            if not (turn.cancelled() or turn.exception()):
                self._in_flight -= 1
                self._admit()

    def succeeded(self) -> None:
        if not self._proven:
            self._proven, self._closed_until = True, 0.0
        self._rounds_refused = 0
        caution = _CAUTION if int(self._limit) + 1 == self._too_many else 1
        self._limit = min(self._limit + 1 / (caution * self._limit), self._most)

    def rate_limited(self, sent_at: float, wait: float | None) -> None:
        """Calls that were in flight together count as one refusal."""
        self._proven, self._too_many = True, self._in_flight
        if sent_at >= self._slowed_at:
            self._slowed_at = time.monotonic()
            self._limit = max(self._limit / 2, 1.0)
            self._rounds_refused += 1
            if self._rounds_refused > 1:
                wait = backoff(self._rounds_refused - 1, self._retry_seconds, wait)
        self._close_for(wait or 0.0)

    def is_refused_outright(self, rounds: int) -> bool:
        """Whether slowing down has not helped. A call in flight may yet show that it has."""
        return self._rounds_refused >= rounds and self._in_flight == 1

    def start_over(self) -> None:
        """After an error that concerns the whole account, the next call goes alone again."""
        self._proven, self._closed_until, self._rounds_refused = False, 0.0, 0

    def _ceiling(self) -> int:
        return self._allowed if time.monotonic() < self._allowed_until else 0

    def _admit(self) -> None:
        while self._waiting and self._in_flight < min(int(self._limit), self._ceiling()):
            if time.monotonic() < self._closed_until:
                return
            turn = self._waiting.popleft()
            if turn.cancelled():
                continue
            turn.set_result(None)
            self._in_flight += 1
            if not self._proven and self._in_flight == 1:
                self._close_for(HEAD_START_SECONDS)

    def _close_for(self, seconds: float) -> None:
        self._closed_until = max(self._closed_until, time.monotonic() + seconds)
        asyncio.get_running_loop().call_later(seconds + 0.002, self._admit)
