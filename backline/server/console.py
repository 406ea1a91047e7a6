"""Serve the console behind its middleware, on a thread of `backline up`."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn

from backline.server.middleware import guarded
from resources.home import Home

# A lyric file at its limit, with the form around it.
_MAX_BODY_BYTES = 6 * 1024 * 1024
_CONSOLE_STOP_SECONDS = 1


@contextmanager
def serving_console(home: Home, listener: socket.socket, dagster_url: str) -> Iterator[None]:
    from backline.console.app import create_app

    secret = home.settings.console_token
    token = secret.get_secret_value() if secret else None
    config = uvicorn.Config(
        guarded(create_app(home, dagster_url), token=token, max_body_bytes=_MAX_BODY_BYTES),
        loop="asyncio",
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_CONSOLE_STOP_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), name="console", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _CONSOLE_STOP_SECONDS)
