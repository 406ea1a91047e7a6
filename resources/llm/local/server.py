"""A local model's server, which runs from the first call until we exit."""

import atexit
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from resources.errors import ErrorKind, Refused
from resources.llm.errors import CallAborted, ModelError
from resources.llm.local.names import ServerStatus, full_name
from resources.system.managed_process import ManagedProcess, environment_without_secrets
from resources.text import excerpt

POLL_SECONDS = 0.1
_LLAMA_ERROR = re.compile(r"^[\d.]+ E (.+)", re.MULTILINE)


class LocalServer:
    """A thread-safe handle on the server. After a failure, every caller gets the same error."""

    def __init__(self, model: str, key: str | None = None) -> None:
        self.key = key or secrets.token_urlsafe(32)
        self._model = model
        self._thread = threading.Thread(target=self._run, name="local-model", daemon=True)
        self._starting = threading.Lock()
        self._ready_or_failed = threading.Event()
        self._url = ""
        self._failure: tuple[str, str] | None = None

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def url(self, stopping: Callable[[], bool]) -> str:
        """Wait until the server is ready. Raise `ModelError`, or `CallAborted` on a stop."""
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
        while not self._ready_or_failed.wait(POLL_SECONDS):
            if stopping():
                raise CallAborted
        if self._failure:
            raise ModelError(ErrorKind.FATAL, *self._failure)
        return self._url

    def _run(self) -> None:
        try:
            full_name(self._model)  # The file or the extra may have gone since the item was made.
            with tempfile.TemporaryFile() as log, self._start(log) as child:
                self._read_status(child, log)
        except (Refused, OSError) as error:
            self._failure = "local_model_failed", str(error)
        finally:
            self._ready_or_failed.set()

    def _start(self, log: IO[bytes]) -> ManagedProcess:
        child = ManagedProcess(
            [sys.executable, "-P", "-m", "resources.llm.local.serve", self._model],
            env=environment_without_secrets() | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            grace_seconds=1,
        )
        # Where this is skipped, as after `kill -9` or in a forked worker, the child's guard acts.
        atexit.register(child.stop)
        return child

    def _read_status(self, child: ManagedProcess, log: IO[bytes]) -> None:
        """Read the server's status messages until its process ends."""
        process = child.process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(f"{self.key}\n".encode())
        with process.stdout:
            for report in map(ServerStatus.model_validate_json, process.stdout):
                if report.kind == "notice":
                    print(report.text, file=sys.stderr, flush=True)
                elif report.kind == "ready":
                    self._url = f"{report.text}/v1"
                    self._ready_or_failed.set()
                else:
                    advice = "Check the name, the network and the free disk space."
                    self._fail("download_failed", "be downloaded", report.text, advice)
                    return
        status = f"exit status {process.wait()}"
        if self._url:
            self._fail("local_model_failed", "keep running", status, "Check the free memory.")
        else:
            cause = _cause_in(log) or status
            advice = "Check that the file is complete, and that it fits into the free memory."
            self._fail("local_model_failed", "be loaded", cause, advice)

    def _fail(self, reason: str, what: str, cause: str, advice: str) -> None:
        source = self._model.partition(":")[2]
        self._failure = reason, f"The model {source} could not {what} ({excerpt(cause)}). {advice}"


def _cause_in(log: IO[bytes]) -> str:
    """llama.cpp's first error, since the others follow from it, or else a traceback's last line."""
    log.seek(0)
    text = log.read().decode(errors="replace").strip()
    first = _LLAMA_ERROR.search(text)
    return first[1] if first else text.rpartition("\n")[2]
