"""The supervisor's side of the keeper: starting it, taking it over, calling it and stopping it."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from backline.server.health import replies
from backline.server.ports import LOOPBACK
from backline.supervisor import keeper
from backline.supervisor.checks import StartedRelease
from backline.supervisor.keeper import STOP_SECONDS, KeeperManager, find_keeper
from backline.supervisor.live import Launch, LiveRelease, LiveStatus
from backline.supervisor.releases import POLL_SECONDS, CancelCheck, Log, Releases
from pipelines.deploys.config import Config
from pipelines.deploys.records import Release, ReleaseCheck
from resources.errors import BacklineError
from resources.system.managed_process import environment_without_secrets
from resources.system.processes import ProcessId

T = TypeVar("T")
# Probes are counted, not timed, so a machine that slept does not find its keeper frozen.
_PROBES_UNTIL_FROZEN = 5
_PROBE_PAUSE_SECONDS = 1
KeeperManager.register("live")


class KeeperClient:
    """The live release, as the supervisor sees it. A keeper that dies or freezes is replaced."""

    def __init__(self, config: Config, releases: Releases, log: Log) -> None:
        self._config = config
        self._releases = releases
        self._log_line = log
        self._connecting = threading.Lock()
        # What a new keeper is to run.
        self._wanted: Release | None = None
        self.port = config.port
        self._closed = threading.Event()
        self._kill_if_frozen()
        self._live = self._connect()
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        """Start no keeper from now on, not even for a call that is still under way."""
        with self._connecting:
            self._closed.set()

    def status(self) -> LiveStatus:
        return self._call(lambda live: live.status())

    def serves(self, release: Release) -> bool:
        status = self.status()
        return status.is_serving and status.release == release

    def instance(self, status: LiveStatus) -> "StartedRelease[_LiveProcess] | None":
        if status.release is None or status.port is None:
            return None
        return StartedRelease(status.release, status.port, _LiveProcess(self, status.port))

    def process_on(self, port: int | None) -> tuple[int | None, str]:
        return self._call(lambda live: live.process_on(port))

    @property
    def last_output(self) -> str:
        return self.process_on(None)[1]

    def forget_exits(self, count: int) -> None:
        self._call(lambda live: live.forget_exits(count))

    def log_news(self) -> None:
        for line in self._call(lambda live: live.take_news()):
            self._log_line(line)

    def start_in_background(self, release: Release) -> None:
        self._wanted = release
        self._call(lambda live: live.start_in_background(self._launch(release)))

    def switch_to(
        self, release: Release, check_canceled: CancelCheck, *, must_abort: bool = False
    ) -> ReleaseCheck:
        """Replace the running release. If the wait is canceled, the keeper finishes alone."""
        launch, switch = self._launch(release), Future[ReleaseCheck]()

        def ask() -> None:
            try:
                switch.set_result(self._call(lambda live: live.switch_to(launch, must_abort)))
            except Exception as error:
                switch.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()  # An executor's would delay the exit.
        while not wait([switch], POLL_SECONDS).done:
            check_canceled()
        if (check := switch.result()).passed:
            self._wanted = release
        return check

    def stop_release(self) -> None:
        self._wanted = None
        self._call(lambda live: live.stop_release())

    def _launch(self, release: Release) -> Launch:
        env = self._releases.live_environment(0)
        return Launch(
            release, self._config, self._releases.command(release, self._config.start, env)
        )

    def _call(self, ask: Callable[[LiveRelease], T]) -> T:
        live = self._live
        try:
            return ask(live)
        except (ConnectionError, EOFError):
            with self._connecting:
                if self._closed.is_set():
                    raise
                if self._live is live:
                    self._log_line("The keeper of the public port ended, and is started again.")
                    self._live = self._connect()
            return ask(self._live)

    def _watch(self) -> None:
        while not self._closed.wait(_PROBE_PAUSE_SECONDS):
            with suppress(OSError):
                self._kill_if_frozen()

    def _kill_if_frozen(self) -> None:
        """Kill a keeper that greets nobody. The calls that wait for it then start another."""
        if (record := find_keeper(self._releases.folder)) is None:
            return
        for _ in range(_PROBES_UNTIL_FROZEN):
            if replies(record.port, b"") or self._closed.wait(_PROBE_PAUSE_SECONDS):
                return
        if record.process.is_running():
            self._log_line("The keeper of the public port froze, and is killed.")
            record.process.kill()
            _wait_for_end(record.process)

    def _connect(self) -> LiveRelease:
        folder = self._releases.folder
        if not (record := find_keeper(folder)):
            started = subprocess.run(
                [sys.executable, "-P", "-m", keeper.__name__, str(folder)],
                env=environment_without_secrets(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
                check=False,
            )
            if not (record := find_keeper(folder)):
                said = started.stderr.decode(errors="replace").strip()
                raise BacklineError(f"The keeper of the public port did not start. {said}")
        manager = KeeperManager((LOOPBACK, record.port), record.key.encode())
        manager.connect()
        live: LiveRelease = manager.live()  # type: ignore[attr-defined]
        self.port = live.listen(self._config.host, self.port)
        if self._wanted:
            live.start_in_background(self._launch(self._wanted))
        return live


@dataclass(frozen=True)
class _LiveProcess:
    client: KeeperClient
    port: int

    @property
    def exit_code(self) -> int | None:
        return self.client.process_on(self.port)[0]

    @property
    def output(self) -> str:
        return self.client.process_on(self.port)[1]


def stop_keeper(folder: Path) -> None:
    """Stop the live release and free the public port, if a keeper runs."""
    if (record := find_keeper(folder)) is None:
        return
    record.process.terminate()
    _wait_for_end(record.process)
    record.process.kill()


def _wait_for_end(process: ProcessId) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    while process.is_running() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
