"""A real Redis server on loopback, with a password and no files."""

import os
import shutil
from contextlib import contextmanager, suppress

import pytest
import redis

from resources.system.managed_process import ManagedProcess
from tests.support.driver import eventually
from tests.support.postgres import free_port

PASSWORD = "not-for-messages"


@contextmanager
def redis_server(port=None):
    """Yields its URL."""
    if not shutil.which("redis-server"):
        pytest.skip("Redis is not installed")
    port = port or free_port()
    url = f"redis://:{PASSWORD}@127.0.0.1:{port}/0"

    def answers():
        with suppress(redis.ConnectionError), redis.Redis.from_url(url) as client:
            return client.ping()

    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD, "--save", ""]
    with ManagedProcess(["redis-server", *options], env=os.environ):
        eventually(answers)
        yield url
