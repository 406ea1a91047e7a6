"""The one live release: started behind the public port, and started again when it dies."""

import threading
import time
from collections.abc import Callable

from backline.supervisor import checks
from backline.supervisor.checks import Instance
from backline.supervisor.door import Door
from backline.supervisor.releases import Patience, Releases
from pipelines.deploys.config import Config
from pipelines.deploys.records import Check, Release
from resources.backoff import backoff

_ANSWER_SECONDS = 30
_STEADY_SECONDS = 60


class Live:
    """`tend` runs on a thread of its own, so the service is kept up during a long install too."""

    def __init__(
        self,
        config: Config,
        releases: Releases,
        door: Door,
        on_exit: Callable[[Release, int], None],
    ) -> None:
        self._config = config
        self._releases = releases
        self._door = door
        self._on_exit = on_exit
        self._changing = threading.Lock()
        self._release: Release | None = None
        self._deaths = 0
        self._usual_start = config.start_seconds
        self._started_at = self._restart_at = 0.0
        self.instance: Instance | None = None
        self.is_serving = False
        self.last_output = ""

    @property
    def is_starting(self) -> bool:
        """Once it has come up, it is known roughly how long that may take."""
        waited = time.monotonic() - self._started_at
        return not self.is_serving and waited < min(self._config.start_seconds, self._usual_start)

    def keep_up(self, release: Release) -> None:
        """Leave the start to `tend`."""
        self._release, self._started_at = release, time.monotonic()

    def switch_to(self, release: Release, patience: Patience, *, in_a_hurry: bool = False) -> Check:
        """Requests wait at the door meanwhile. If it does not come up, they go on waiting."""
        with self._changing:
            self._door.close(1 if in_a_hurry else _ANSWER_SECONDS)
            self._stop(at_once=in_a_hurry)
            self._release, self._deaths, self._restart_at = release, 0, 0.0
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
        with self._changing:
            instance, now = self.instance, time.monotonic()
            if instance is None:
                if self._release and now >= self._restart_at:
                    self._restart_at = now + 1
                    self._start(self._release)
            elif (code := instance.running.exit_code) is not None:
                self._door.close(0)
                self._stop(at_once=True)
                self._deaths = 1 if now - self._started_at > _STEADY_SECONDS else self._deaths + 1
                self._restart_at = now + backoff(self._deaths, 0.2, longest=30)
                self._on_exit(instance.release, code)
            elif not self.is_serving and checks.probe(self._config, instance.port) is None:
                self._open(instance)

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

    def _stop(self, *, at_once: bool) -> None:
        instance, self.instance, self.is_serving = self.instance, None, False
        if instance:
            instance.running.stop(at_once=at_once)
            self.last_output = instance.running.output
