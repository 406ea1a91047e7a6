"""Catch Ctrl-C and SIGTERM, and what Windows has in their place."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    from resources.system import windows


@contextmanager
def catching_interrupts() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag, so that they never land inside a transaction."""
    interrupted = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: interrupted.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        if sys.platform == "win32":
            with windows.catching_console_events(interrupted):
                yield interrupted
        else:
            yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def accept_stop_requests() -> None:
    """Get SIGTERM, and time to act on it, when the `ManagedProcess` that this is part of stops.

    Windows has no such signal, so there a process that has not called this is killed at once.
    """
    if sys.platform == "win32":
        windows.accept_stop_requests()
