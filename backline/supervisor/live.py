"""The one live release: started behind the public port, and started again when it dies."""

import threading
import time
from collections import deque
from collections.abc import Callable

from backline.supervisor import checks
from backline.supervisor.checks import Instance
from backline.supervisor.releases import Patience, Releases
from backline.supervisor.reverse_proxy import ReverseProxy
from pipelines.deploys.config import Config
from pipelines.deploys.records import Check, Release
from resources.backoff import backoff

_ANSWER_SECONDS = 30
_STEADY_SECONDS = 60
_LONGEST_PAUSE = 10


class Live:
    """`tend` has a thread of its own and needs no database, so nothing keeps it from its job."""

    def __init__(
        self, config: Config, releases: Releases, door: ReverseProxy, say: Callable[[str], None]
    ) -> None:
        self._config = config
        self._releases = releases
        self._door = door
        self._say = say
        self._changing = threading.Lock()
        self._release: Release | None = None
        self._deaths = 0
        self._usual_start = config.start_seconds
        self._started_at = self._restart_at = 0.0
        self.instance: Instance | None = None
        self.is_serving = False
        self.last_output = ""
        # How this release ended each time, until the watch has stored it.
        self.exits: deque[str] = deque(maxlen=100)

    @property
    def is_starting(self) -> bool:
        """Once it has come up, it is known roughly how long that may take."""
        waited = time.monotonic() - self._started_at
        return not self.is_serving and waited < min(self._config.start_seconds, self._usual_start)

    def keep_up(self, release: Release) -> None:
        """Leave the start to `tend`."""
        with self._changing:
            self._release, self._started_at = release, time.monotonic()

    def serves(self, release: Release) -> bool:
        return self.is_serving and self._release == release

    def switch_to(self, release: Release, patience: Patience, *, must_abort: bool = False) -> Check:
        """Requests wait at the door meanwhile. If it does not come up, they go on waiting."""
        with self._changing:
            if self.serves(release):  # A step that is tried again must not restart it.
                return Check(name="process_alive", passed=True, message="It is running.")
            self._door.close(1 if must_abort else _ANSWER_SECONDS)
            self._stop(at_once=must_abort)
            self._release, self._deaths, self._restart_at = release, 0, 0.0
            self.exits.clear()
            try:
                instance = self._start(release)
            except OSError as error:
                said = f"It could not be started: {error.strerror}."
                return Check(name="process_alive", passed=False, message=said)
            if (check := checks.come_up(self._config, instance, patience)).passed:
                self._open(instance)
            else:
                self._stop(at_once=True)
                self._restart_at = time.monotonic() + 1
            return check

    def tend(self) -> None:
        # Outside the lock, or a release that hangs would hold up its own rollback.
        probed = None if self.is_serving else self.instance
        has_come_up = probed and checks.probe(self._config, probed.port) is None
        with self._changing:
            release, instance, now = self._release, self.instance, time.monotonic()
            if release is None:
                return
            if instance is None:
                try:
                    if now >= self._restart_at:
                        self._start(release)
                except OSError as error:
                    self._bury(release, f"could not be started ({error.strerror})")
            elif (code := instance.running.exit_code) is not None:
                self._bury(release, f"exited with {code}")
            elif instance is probed and not self.is_serving:
                if has_come_up:
                    self._open(instance)
                # Longer each time, in case the machine is only slow.
                elif now - self._started_at > self._config.start_seconds * (1 + self._deaths):
                    self._bury(release, "did not become healthy")

    def shut_down(self) -> None:
        with self._changing:
            self._release = None
            self._door.close(5)
            self._stop(at_once=False)

    def _start(self, release: Release) -> Instance:
        port = checks.free_port()
        running = self._releases.run(
            release, self._config.start, self._releases.live_environment(port)
        )
        self.instance, self._started_at = Instance(release, port, running), time.monotonic()
        return self.instance

    def _open(self, instance: Instance) -> None:
        self._door.open_to(instance.port)
        self.is_serving = True
        self._usual_start = 5 + 4 * (time.monotonic() - self._started_at)

    def _bury(self, release: Release, how: str) -> None:
        was_steady = self.is_serving and time.monotonic() - self._started_at > _STEADY_SECONDS
        self._door.close(0)
        self._stop(at_once=True)
        self._deaths = 1 if was_steady else self._deaths + 1
        self._restart_at = time.monotonic() + backoff(self._deaths, 0.2, longest=_LONGEST_PAUSE)
        self.exits.append(how)
        self._say(f"{release.commit[:12]} {how}, and is started again.")

    def _stop(self, *, at_once: bool) -> None:
        instance, self.instance, self.is_serving = self.instance, None, False
        if instance:
            instance.running.stop(at_once=at_once)
            self.last_output = instance.running.output
