"""The console on a loopback port, in this process."""

import socket
import threading
from contextlib import contextmanager

import httpx2
import uvicorn

from backline.console.app import create_app


@contextmanager
def serving(home):
    """Yield a client for it, which follows redirects and has its `url`."""
    config = uvicorn.Config(
        create_app(home, "http://127.0.0.1:1"), log_level="warning", timeout_graceful_shutdown=1
    )
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        with httpx2.Client(
            base_url=url, follow_redirects=True, timeout=60, trust_env=False
        ) as client:
            client.url = url
            yield client
    finally:
        server.should_exit = True
        thread.join()
