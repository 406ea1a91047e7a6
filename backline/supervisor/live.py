"""Runs the live release behind the public port, and restarts it when it exits or hangs.

This is all that the keeper's process does. It has no database, so an outage delays no restart.
"""

import logging
import threading
import time
from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass, replace

from backline.supervisor import checks
from backline.supervisor.checks import StartedRelease
from backline.supervisor.releases import CancelCheck, Command, ReleaseProcess, open_log
from backline.supervisor.reverse_proxy import ReverseProxy
from pipelines.deploys.config import Config
from pipelines.deploys.records import Release, ReleaseCheck
from resources.backoff import backoff

_IN_FLIGHT_SECONDS = 30
_STABLE_SECONDS = 60
_MAX_RESTART_DELAY = 10
# Spread over `hang_seconds`. With several, a machine that slept does not find its release hung.
_HANG_PROBES = 5


@dataclass(frozen=True)
class Launch:
    """A release, with all that is needed to start and probe it."""

    release: Release
    config: Config
    command: Command

    def needs_restart_for(self, other: "Launch") -> bool:
        """Whether they differ in more than the variables that change from shell to shell."""

        def essence(each: Launch) -> object:
            command = each.command
            return each.release, command.line, command.env.get("DATABASE"), set(command.secrets)

        return essence(self) != essence(other)


@dataclass(frozen=True)
class LiveStatus:
    release: Release | None
    # The private port of its process, if it has one.
    port: int | None
    is_serving: bool
    # True while a start is within its usual time, as measured on earlier starts.
    is_starting: bool
    # How often it has ended since it became the live release, less the exits already counted.
    exits: int


class LiveRelease:
    def __init__(self, in_use: int, check_stopping: CancelCheck) -> None:
        self._in_use = in_use
        self._check_stopping = check_stopping
        self._lock = threading.Lock()
        self._listening = ExitStack()
        self._proxy: ReverseProxy
        self._address: tuple[str, int] | None = None
        self._launch: Launch | None = None
        self._instance: StartedRelease[ReleaseProcess] | None = None
        self._log: logging.Handler | None = None
        self._is_serving = False
        self._crashes = self._unanswered = 0
        self._usual_start_seconds = float("inf")
        self._started_at = self._restart_at = self._probed_at = self._silent_since = 0.0
        self._last_end: tuple[int | None, str] = 0, ""
        self._exits: deque[str] = deque(maxlen=100)
        self._news: deque[str] = deque(maxlen=100)

    def listen(self, host: str, port: int) -> int:
        """Hold this public address, and return its port. An earlier one is kept if that fails."""
        with self._lock:
            if self._address != (host, port or (self._address and self._address[1])):
                proxy = ReverseProxy(host, port)
                self._listening.close()
                self._proxy = self._listening.enter_context(proxy)
                self._address = host, proxy.port
                if self._instance and self._is_serving:
                    proxy.open_to(self._instance.port)
            return self._proxy.port

    def status(self) -> LiveStatus:
        launch, instance, is_serving = self._launch, self._instance, self._is_serving
        allowed = min(launch.config.start_seconds if launch else 0, self._usual_start_seconds)
        return LiveStatus(
            release=launch.release if launch else None,
            port=instance.port if instance else None,
            is_serving=is_serving,
            is_starting=not is_serving and time.monotonic() - self._started_at < allowed,
            exits=len(self._exits),
        )

    def process_on(self, port: int | None) -> tuple[int | None, str]:
        """Return the exit code and output of the process on a port, or of the last that ended."""
        if (instance := self._instance) and instance.port == port:
            return instance.running.exit_code, instance.running.output
        return self._last_end

    def forget_exits(self, count: int) -> None:
        for _ in range(min(count, len(self._exits))):
            self._exits.popleft()

    def take_news(self) -> list[str]:
        return [self._news.popleft() for _ in range(len(self._news))]

    def start_in_background(self, launch: Launch) -> None:
        """Make this the live release, and let `keep_alive` start it unless it runs already."""
        with self._lock:
            if self._launch is None or self._launch.needs_restart_for(launch):
                self._make_way_for(launch, must_abort=False)
            self._launch = launch

    def switch_to(self, launch: Launch, must_abort: bool) -> ReleaseCheck:
        """Replace the running release. The proxy holds requests until a release is healthy.

        If this one does not come up, the former is started again, with or without a supervisor.
        """
        with self._lock:
            former = self._launch
            if self._is_serving and former and former.release == launch.release:
                # A retried step must not restart it.
                return ReleaseCheck(name="process_alive", passed=True, message="It is running.")
            self._make_way_for(launch, must_abort=must_abort)
            try:
                instance = self._start(launch)
            except OSError as error:
                message = f"It could not be started: {error.strerror}."
                check = ReleaseCheck(name="process_alive", passed=False, message=message)
            else:
                check = checks.wait_until_healthy(launch.config, instance, self._check_stopping)
                if check.passed:
                    self._open(instance)
                    return check
            self._stop(immediately=True)
            self._launch, self._restart_at = former, time.monotonic() + 1
            return check

    def keep_alive(self) -> None:
        """Start the release if it is not running, and open the proxy once it is healthy."""
        # Probe outside the lock, so that a release that hangs cannot delay its own rollback.
        launch, probed, is_healthy, is_hung = self._launch, self._instance, False, False
        if launch and probed and self._is_serving:
            is_hung = self._is_hung(launch.config, probed.port)
        elif launch and probed:
            is_healthy = checks.probe(launch.config, probed.port) is None
        with self._lock:
            launch, instance, now = self._launch, self._instance, time.monotonic()
            if launch is None:
                return
            if instance is None:
                try:
                    if now >= self._restart_at:
                        self._start(launch)
                except OSError as error:
                    self._schedule_restart(launch, f"could not be started ({error.strerror})")
            elif (code := instance.running.exit_code) is not None:
                self._schedule_restart(launch, f"exited with {code}")
            elif instance is probed and is_hung:
                self._schedule_restart(launch, "stopped answering")
            elif instance is probed and not self._is_serving:
                if is_healthy:
                    self._open(instance)
                # The timeout grows with each crash, in case the machine is only slow.
                elif now - self._started_at > launch.config.start_seconds * (1 + self._crashes):
                    self._schedule_restart(launch, "did not become healthy")

    def stop_release(self) -> None:
        with self._lock:
            self._launch = None
            if self._instance:
                self._proxy.close(5)
                self._stop(immediately=False)

    def close(self) -> None:
        self.stop_release()
        self._listening.close()

    def _is_hung(self, config: Config, port: int) -> bool:
        """Probe now and then. An HTTP error is an answer: a restart would only stop the rest."""
        seconds = config.hang_limit
        if (now := time.monotonic()) < self._probed_at + seconds / _HANG_PROBES:
            return False
        self._probed_at = now
        if not self._unanswered:
            self._silent_since = now
        self._unanswered = 0 if checks.answers(config, port) else self._unanswered + 1
        return self._unanswered >= _HANG_PROBES and time.monotonic() - self._silent_since >= seconds

    def _make_way_for(self, launch: Launch, *, must_abort: bool) -> None:
        self._proxy.close(1 if must_abort else _IN_FLIGHT_SECONDS)
        self._stop(immediately=must_abort)
        self._launch, self._crashes, self._restart_at = launch, 0, 0.0
        self._started_at = time.monotonic()
        self._exits.clear()

    def _start(self, launch: Launch) -> StartedRelease[ReleaseProcess]:
        port, self._log = checks.free_port(), open_log(launch.command.log)
        command = replace(launch.command, env={**launch.command.env, "PORT": str(port)})
        running = ReleaseProcess(command, self._log, self._in_use)
        self._instance = StartedRelease(launch.release, port, running)
        self._started_at = time.monotonic()
        return self._instance

    def _open(self, instance: StartedRelease[ReleaseProcess]) -> None:
        self._proxy.open_to(instance.port)
        self._is_serving, self._unanswered = True, 0
        self._usual_start_seconds = 5 + 4 * (time.monotonic() - self._started_at)

    def _schedule_restart(self, launch: Launch, how: str) -> None:
        was_stable = self._is_serving and time.monotonic() - self._started_at > _STABLE_SECONDS
        self._proxy.close(0)
        self._stop(immediately=True)
        self._crashes = 1 if was_stable else self._crashes + 1
        delay = backoff(self._crashes, 0.2, longest=_MAX_RESTART_DELAY)
        self._restart_at = time.monotonic() + delay
        self._exits.append(how)
        self._news.append(f"{launch.release.commit[:12]} {how}, and is restarted.")

    def _stop(self, *, immediately: bool) -> None:
        self._is_serving = False
        if instance := self._instance:
            instance.running.stop(immediately=immediately)
            self._last_end = instance.running.exit_code, instance.running.output
            self._instance = None
        if self._log:
            self._log.close()
