"""A child process of `backline up`, started again whenever it ends or freezes."""

import logging
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from logging.handlers import RotatingFileHandler
from pathlib import Path
from threading import Event, Thread

from backline.server.alerts import Alerts
from resources.backoff import backoff
from resources.system.managed_process import ManagedProcess

# An exit is cheap to look for, so it is noticed sooner than a freeze.
_LOOKS_PER_CHECK = 5


@dataclass(frozen=True)
class Patience:
    """When a child counts as frozen or as steady, and how soon it is started again."""

    check_seconds: float = 5
    # Checks are counted, not timed, so a machine that slept does not find every child frozen.
    checks_to_start: int = 36
    checks_to_answer: int = 9
    first_pause_seconds: float = 0.5
    stops_before_alert: int = 3
    steady_seconds: float = 900


@dataclass
class Child:
    name: str
    command: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    folder: Path
    log: RotatingFileHandler
    grace_seconds: int
    # Whether it does its work. A process that is suspended counts as frozen in any case.
    answers: Callable[[], bool] = lambda: True
    patience: Patience = field(default_factory=Patience)
    # Whether the processes that it has started work on without it.
    is_outlived: bool = False
    last_line: str = field(default="", init=False)
    running: ManagedProcess = field(init=False)

    def start(self, stdin: int = subprocess.DEVNULL) -> None:
        self.running = ManagedProcess(
            self.command,
            env=self.env,
            cwd=self.folder,
            stdin=stdin,
            stdout=subprocess.PIPE,
            grace_seconds=self.grace_seconds,
        )
        Thread(target=self._copy_output, args=(self.running,), daemon=True).start()

    def keep_running(self, stopping: Event, alerts: Alerts, say: Callable[[str], None]) -> None:
        """Restart it until `stopping` is set, with longer pauses the more often it stops."""
        patience, see_log, stops = self.patience, f"See {self.log.baseFilename}.", 0
        while not stopping.is_set():
            fault = self._watch(stopping, patience.steady_seconds)
            if stopping.is_set():
                return
            if fault is None:
                stops = 0
                alerts.end(self.name, f"The {self.name} is running steadily again.")
                continue
            stops += 1
            with suppress(OSError):  # A closed pipe or a full disk must not stop `up`.
                say(f"The {self.name} {fault}, and is started again. {see_log}")
            if stops >= patience.stops_before_alert:
                message = (
                    f"The {self.name} keeps stopping. It is started again after pauses of up to "
                    f"a minute, and the rest of Backline keeps running. {see_log}"
                )
                alerts.begin(self.name, "keeps_stopping", message)
            self._end(stopping)
            if not stopping.wait(backoff(stops, patience.first_pause_seconds)):
                try:
                    self.start()
                except OSError as error:
                    self._record(f"It cannot be started: {error}")

    def _end(self, stopping: Event) -> None:
        """End it. What outlives it is left to finish, unless `stopping` is set first."""
        if not self.is_outlived:
            self.running.stop()
            return

        def stop_later(running: ManagedProcess) -> None:
            while running.has_processes() and not stopping.wait(1):
                pass
            running.stop()

        self.running.process.kill()
        self.running.process.wait()
        Thread(target=stop_later, args=(self.running,)).start()

    def _watch(self, stopping: Event, seconds: float) -> str | None:
        """Return what went wrong with it, or None once it has answered for `seconds`."""
        patience, until = self.patience, time.monotonic() + seconds
        silent, allowed = 0, patience.checks_to_start
        while self.running.process.poll() is None:
            suspended = self.running.is_suspended()
            if not suspended and self.answers():
                if time.monotonic() > until:
                    return None
                silent, allowed = 0, patience.checks_to_answer
            elif (silent := silent + 1) >= (patience.checks_to_answer if suspended else allowed):
                return "froze"
            for _step in range(_LOOKS_PER_CHECK):
                if self.running.process.poll() is not None:
                    break
                if stopping.wait(patience.check_seconds / _LOOKS_PER_CHECK):
                    return None
        return "stopped"

    def _copy_output(self, running: ManagedProcess) -> None:
        for line in running.process.stdout or ():
            self._record(line.decode(errors="replace").rstrip())

    def _record(self, line: str) -> None:
        self.last_line = line
        self.log.handle(logging.makeLogRecord({"msg": f"{self.name}: {line}"}))
