"""The state and operations that all steps of a deployment share."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from backline import registry
from backline.supervisor.keeper_client import KeeperClient
from backline.supervisor.releases import CancelCheck, Log, Releases
from pipelines.core import draining
from pipelines.deploys.config import Config
from pipelines.deploys.records import Deployment, Release
from pipelines.deploys.states import DEPLOYMENT, DeployState
from pipelines.deploys.tables import services
from resources.home import Home
from resources.store.machines import StaleMove, move

_CANCEL_POLL_SECONDS = 0.5


class Interrupted(Exception):
    """The supervisor was told to stop. The deployment resumes at the next start."""


@dataclass(frozen=True)
class SupervisorContext:
    home: Home
    config: Config
    releases: Releases
    live: KeeperClient
    interrupted: threading.Event
    log_line: Log

    def check_interrupted(self) -> None:
        if self.interrupted.is_set():
            raise Interrupted

    def cancel_check(self, deployment: Deployment) -> CancelCheck:
        """Return a callback that raises if the supervisor stops or the deployment is canceled."""
        next_poll = time.monotonic()

        def check() -> None:
            nonlocal next_poll
            self.check_interrupted()
            if time.monotonic() >= next_poll:
                next_poll = time.monotonic() + _CANCEL_POLL_SECONDS
                with self.home.store.read() as tx:
                    if Deployment.load(tx, deployment.id).state is not deployment.state:
                        raise StaleMove(deployment.id)

        return check

    def move(
        self, deployment: Deployment, new: DeployState, live: Release | None = None, **values: Any
    ) -> None:
        with self.home.store.write() as tx:
            move(tx, DEPLOYMENT, deployment.id, deployment.state, new, **values)
            if live:
                record_live(tx, live)
        self.log_move(deployment, new, values)

    def log_move(self, deployment: Deployment, new: DeployState, values: Mapping[str, Any]) -> None:
        action = values.get("next_action", "").replace("{id}", deployment.id)
        self.log_line(f"{deployment.id}: {new}. {values.get('message') or ''} {action}".strip())

    @contextmanager
    def drained(self, seconds: float) -> Iterator[None]:
        """Drain Backline's workers: they save calls in flight and take no new work meanwhile."""
        if not self.config.itself:
            yield
            return
        draining.begin(self.home, seconds + 2 * self.config.start_seconds)
        try:
            deadline, kinds = time.monotonic() + seconds, registry.kinds()
            while time.monotonic() < deadline and not draining.is_drained(self.home, kinds):
                self.check_interrupted()
                time.sleep(0.2)
            yield
        finally:
            draining.end(self.home)


def record_live(tx: sa.Connection, release: Release) -> None:
    tx.execute(services.update(), {"live": release.model_dump()})
