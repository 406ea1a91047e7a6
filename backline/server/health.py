"""Check that the servers of a running Backline reply, and have loaded their definitions."""

import socket
import time
from contextlib import suppress
from typing import Any

import httpx2

from resources.http_client import BoundedClient, fetch

_QUERY = """{ workspaceOrError { ... on Workspace { locationEntries {
    name locationOrLoadError { __typename ... on PythonError { message causes { message } } }
} } } }"""
_POLL_SECONDS = 0.1
_LONGEST_CAUSE = 600
_REPLY_SECONDS = 3

# The least to which each server replies. A gRPC server answers these settings with its own.
HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
WEBSERVER_GREETING = b"GET /server_info HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"


def replies(port: int, greeting: bytes) -> bool:
    """Whether a server says anything at all. The system accepts connections for a frozen one."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), _REPLY_SECONDS) as server:
        server.sendall(greeting)
        return bool(server.recv(4096))
    return False


def definitions_load(port: int, seconds: float) -> str | None:
    """Return the problem, or None. A webserver that is starting gets `seconds` to answer.

    With code that fails to import, Dagster's webserver still answers 200 and calls the location
    loaded. Only the type of `locationOrLoadError` shows the failure.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            entries = _ask(port, max(deadline - time.monotonic(), _POLL_SECONDS))
            if all(entry["locationOrLoadError"] for entry in entries):
                return _problem(entries)
            waiting = "its code is still loading"
        except httpx2.HTTPError as error:
            waiting = str(error)[:_LONGEST_CAUSE] or type(error).__name__
        except (ValueError, LookupError, TypeError, RecursionError):
            return f"What answers on port {port} is not a Dagster webserver with a workspace."
        if time.monotonic() >= deadline:
            return f"The webserver on port {port} was not ready in {seconds:g} s: {waiting}."
        time.sleep(_POLL_SECONDS)


def _ask(port: int, seconds: float) -> Any:
    client, url = BoundedClient(seconds, trust_env=False), f"http://127.0.0.1:{port}/graphql"
    reply = fetch(client, "POST", url=url, json={"query": _QUERY})
    return reply.json()["data"]["workspaceOrError"]["locationEntries"]


def _problem(entries: Any) -> str | None:
    for entry in entries:
        if (found := entry["locationOrLoadError"])["__typename"] != "RepositoryLocation":
            cause = " ".join([found, *found["causes"]][-1]["message"].split())
            return f"The code location {entry['name']} did not load: {cause[:_LONGEST_CAUSE]}"
    return None if entries else "The webserver has no code location."
