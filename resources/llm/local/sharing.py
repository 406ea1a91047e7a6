"""One server for each local model under `up`, which all of its runs use."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import (
    Client,
    Connection,
    Listener,
    answer_challenge,
    deliver_challenge,
)
from threading import Lock, Thread

from resources.errors import ErrorKind
from resources.llm.errors import CallAborted, ModelError
from resources.llm.local.server import POLL_SECONDS, LocalServer

# Holds the port and the key. Its name keeps it from children other than Backline's own.
_VARIABLE = "BACKLINE_LOCAL_SERVERS_KEY"
_LOOPBACK = "127.0.0.1"


class SharedServer:
    """A run's handle on the server that `up` keeps for a model."""

    def __init__(self, model: str, port: str, key: str) -> None:
        self.key = key
        self._model = model
        self._port = int(port)

    def url(self, stopping: Callable[[], bool]) -> str:
        try:
            with Client((_LOOPBACK, self._port), authkey=self.key.encode()) as up:
                up.send(self._model)
                while not up.poll(POLL_SECONDS):
                    if stopping():
                        raise CallAborted
                url, reason, message = up.recv()
        except (OSError, EOFError):
            message = "The local model's server is gone, since `up` has stopped."
            raise ModelError(ErrorKind.TRANSIENT, "connection_failed", message) from None
        if reason:
            raise ModelError(ErrorKind.FATAL, reason, message)
        return str(url)


def server_for(model: str) -> LocalServer | SharedServer:
    shared = os.environ.get(_VARIABLE)
    return SharedServer(model, *shared.split()) if shared else LocalServer(model)


def share_servers() -> dict[str, str]:
    """Start each model's server when a child first asks. Return the children's variables."""
    key, lock = secrets.token_urlsafe(32), Lock()
    servers: dict[str, LocalServer] = {}

    def answer(run: Connection) -> None:
        with run, suppress(OSError, EOFError, AuthenticationError):
            # Here and not in `accept`, where one silent client would block all others.
            deliver_challenge(run, key.encode())
            answer_challenge(run, key.encode())
            model = run.recv()
            with lock:
                if model not in servers or servers[model].has_failed:
                    servers[model] = LocalServer(model, key)
                server = servers[model]
            try:
                run.send((server.url(lambda: False), None, None))
            except ModelError as error:
                run.send((None, error.reason, str(error)))

    def accept() -> None:
        while True:
            with suppress(ConnectionError):
                Thread(target=answer, args=(listener.accept(),), daemon=True).start()

    listener = Listener((_LOOPBACK, 0), backlog=64)
    Thread(target=accept, name="local-models", daemon=True).start()
    return {_VARIABLE: f"{listener.address[1]} {key}"}
