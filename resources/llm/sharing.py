"""Keep a throttle within this process's share of the account's concurrency limit."""

import asyncio
import atexit
import time
from contextlib import suppress

from resources.limits.shares import CallShare
from resources.llm.throttle import Throttle
from resources.store.database import StoreError

_POLL_SECONDS = 0.1


async def keep_within(share: CallShare, throttle: Throttle) -> None:
    """Renew the share for ever, on the throttle's loop. It is released while no call waits."""

    def release() -> None:
        with suppress(StoreError):
            share.renew(0, 0)

    throttle.allow(0)
    while True:
        await throttle.asked.wait()
        # Another machine cannot see that this process has ended, and would wait for the share to
        # expire.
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
