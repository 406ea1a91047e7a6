"""Runs the live release behind the public port, and restarts it when it exits."""

import threading
import time
from collections import deque

from backline.supervisor import checks
from backline.supervisor.checks import StartedRelease
from backline.supervisor.releases import CancelCheck, Log, Releases
from backline.supervisor.reverse_proxy import ReverseProxy
from pipelines.deploys.config import Config
from pipelines.deploys.records import Release, ReleaseCheck
from resources.backoff import backoff

_IN_FLIGHT_SECONDS = 30
_STABLE_SECONDS = 60
_MAX_RESTART_DELAY = 10


class LiveRelease:
    """The live process. `keep_alive` needs no database, so an outage cannot delay a restart."""

    def __init__(self, config: Config, releases: Releases, proxy: ReverseProxy, log: Log) -> None:
        self._config = config
        self._releases = releases
        self._proxy = proxy
        self._log_line = log
        self._lock = threading.Lock()
        self._release: Release | None = None
        self._crashes = 0
        self._usual_start_seconds = config.start_seconds
        self._started_at = self._restart_at = 0.0
        self.instance: StartedRelease | None = None
        self.is_serving = False
        self.last_output = ""
        # Each exit of this release, until the monitor has stored it.
        self.exits: deque[str] = deque(maxlen=100)

    @property
    def is_starting(self) -> bool:
        """True while a start is within its usual time, as measured on earlier starts."""
        allowed = min(self._config.start_seconds, self._usual_start_seconds)
        return not self.is_serving and time.monotonic() - self._started_at < allowed

    def start_in_background(self, release: Release) -> None:
        """Make this the live release, and let `keep_alive` start it."""
        with self._lock:
            self._release, self._started_at = release, time.monotonic()

    def serves(self, release: Release) -> bool:
        return self.is_serving and self._release == release

    def switch_to(
        self, release: Release, check_canceled: CancelCheck, *, must_abort: bool = False
    ) -> ReleaseCheck:
        """Replace the running release. The proxy holds requests until a release is healthy."""
        with self._lock:
            if self.serves(release):  # A retried step must not restart it.
                return ReleaseCheck(name="process_alive", passed=True, message="It is running.")
            self._proxy.close(1 if must_abort else _IN_FLIGHT_SECONDS)
            self._stop(immediately=must_abort)
            self._release, self._crashes, self._restart_at = release, 0, 0.0
            self.exits.clear()
            try:
                instance = self._start(release)
            except OSError as error:
                message = f"It could not be started: {error.strerror}."
                return ReleaseCheck(name="process_alive", passed=False, message=message)
            if (check := checks.wait_until_healthy(self._config, instance, check_canceled)).passed:
                self._open(instance)
            else:
                self._stop(immediately=True)
                self._restart_at = time.monotonic() + 1
            return check

    def keep_alive(self) -> None:
        """Start the release if it is not running, and open the proxy once it is healthy."""
        # Probe outside the lock, so that a release that hangs cannot delay its own rollback.
        probed = None if self.is_serving else self.instance
        is_healthy = probed and checks.probe(self._config, probed.port) is None
        with self._lock:
            release, instance, now = self._release, self.instance, time.monotonic()
            if release is None:
                return
            if instance is None:
                try:
                    if now >= self._restart_at:
                        self._start(release)
                except OSError as error:
                    self._schedule_restart(release, f"could not be started ({error.strerror})")
            elif (code := instance.running.exit_code) is not None:
                self._schedule_restart(release, f"exited with {code}")
            elif instance is probed and not self.is_serving:
                if is_healthy:
                    self._open(instance)
                # The timeout grows with each crash, in case the machine is only slow.
                elif now - self._started_at > self._config.start_seconds * (1 + self._crashes):
                    self._schedule_restart(release, "did not become healthy")

    def shut_down(self) -> None:
        with self._lock:
            self._release = None
            self._proxy.close(5)
            self._stop(immediately=False)

    def _start(self, release: Release) -> StartedRelease:
        port = checks.free_port()
        env = self._releases.live_environment(port)
        running = self._releases.run(release, self._config.start, env)
        self.instance, self._started_at = StartedRelease(release, port, running), time.monotonic()
        return self.instance

    def _open(self, instance: StartedRelease) -> None:
        self._proxy.open_to(instance.port)
        self.is_serving = True
        self._usual_start_seconds = 5 + 4 * (time.monotonic() - self._started_at)

    def _schedule_restart(self, release: Release, how: str) -> None:
        was_stable = self.is_serving and time.monotonic() - self._started_at > _STABLE_SECONDS
        self._proxy.close(0)
        self._stop(immediately=True)
        self._crashes = 1 if was_stable else self._crashes + 1
        delay = backoff(self._crashes, 0.2, longest=_MAX_RESTART_DELAY)
        self._restart_at = time.monotonic() + delay
        self.exits.append(how)
        self._log_line(f"{release.commit[:12]} {how}, and is restarted.")

    def _stop(self, *, immediately: bool) -> None:
        instance, self.instance, self.is_serving = self.instance, None, False
        if instance:
            instance.running.stop(immediately=immediately)
            self.last_output = instance.running.output
