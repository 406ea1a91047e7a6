"""Keeping a throttle within this process's share of the account's call limit."""

import asyncio
import atexit
import time
from contextlib import suppress

from resources.limits.shares import CallShare
from resources.llm.throttle import Throttle
from resources.store.database import StoreError

_LOOK_SECONDS = 0.1


async def keep_within(share: CallShare, throttle: Throttle) -> None:
    """Runs for ever on the throttle's loop. With no call in sight it holds nothing, and sleeps."""

    def give_back() -> None:
        with suppress(StoreError):
            share.renew(0, 0)

    throttle.allow(0)
    while True:
        await throttle.asked.wait()
        # Another machine cannot see that this process has ended, and would wait for the lapse.
        atexit.register(give_back)
        while await _renew(share, throttle):
            await asyncio.sleep(_LOOK_SECONDS)
        atexit.unregister(give_back)


async def _renew(share: CallShare, throttle: Throttle) -> bool:
    """Say whether the share is still wanted."""
    wanted, asked_at = throttle.wanted, time.monotonic()
    if not wanted:
        throttle.allow(0)
        throttle.asked.clear()
    try:
        allowed = await asyncio.to_thread(share.renew, wanted, throttle.in_use)
    except Exception as error:
        throttle.fail_if_shut_out(error)
    else:
        throttle.allow(allowed, until=asked_at + share.good_for_seconds)
    return bool(wanted)
