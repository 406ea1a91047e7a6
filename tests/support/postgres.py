"""A real PostgreSQL server in a temporary folder, on loopback: one for each test process."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import psycopg2
import pytest

_shared = ExitStack()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def postgres():
    """Yields the URL of a new, empty database on the shared server."""
    name = f"test_{uuid.uuid4().hex}"
    _administer(f"CREATE DATABASE {name}")
    try:
        yield shared_server().removesuffix("postgres") + name
    finally:
        _administer(f"DROP DATABASE {name} WITH (FORCE)")


@cache
def shared_server():
    return _shared.enter_context(own_server())


def stop_shared_server():
    """Not left to `atexit`, because xdist kills a worker that takes over 10 s to exit."""
    _shared.close()


@contextmanager
def own_server(*, durable=False):
    """Yields the URL of its `postgres` database."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")][0]
    if found is None:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(found).parent, free_port()
    user = "nobody" if os.getuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=backline",
            "--encoding=UTF8",
            "--no-locale",
        )
        options = f"-h 127.0.0.1 -p {port} -k {folder} {'' if durable else '-F'}"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://backline:not-for-logs@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def _administer(statement):
    with closing(psycopg2.connect(shared_server())) as connection:
        connection.autocommit = True
        connection.cursor().execute(statement)
