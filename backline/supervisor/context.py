"""What the steps of a deployment share."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from backline.registry import KINDS
from backline.supervisor.live import Live
from backline.supervisor.releases import Patience, Releases
from pipelines.core import draining
from pipelines.deploys.config import Config
from pipelines.deploys.records import Deployment, Release
from pipelines.deploys.states import DEPLOYMENT, DeployState
from pipelines.deploys.tables import services
from resources.home import Home
from resources.store.machines import StaleMove, move

_LOOK_SECONDS = 0.5


class Interrupted(Exception):
    """The supervisor was told to stop. The deployment goes on from its state at the next start."""


@dataclass(frozen=True)
class Context:
    home: Home
    config: Config
    releases: Releases
    live: Live
    interrupted: threading.Event
    say: Callable[[str], None]

    def unless_interrupted(self) -> None:
        if self.interrupted.is_set():
            raise Interrupted

    def patience(self, deployment: Deployment) -> Patience:
        """Also ends a wait when a person has canceled the deployment."""
        next_look = time.monotonic()

        def look() -> None:
            nonlocal next_look
            self.unless_interrupted()
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + _LOOK_SECONDS
                with self.home.store.read() as tx:
                    if Deployment.load(tx, deployment.id).state is not deployment.state:
                        raise StaleMove(deployment.id)

        return look

    def move(
        self,
        deployment: Deployment,
        new: DeployState,
        *,
        live: Release | None = None,
        **values: Any,
    ) -> None:
        with self.home.store.write() as tx:
            move(tx, DEPLOYMENT, deployment.id, deployment.state, new, **values)
            if live:
                note_live(tx, live)
        self.say(f"{deployment.id}: {new}. {values.get('message') or ''}".strip())

    def block(self, deployment: Deployment, reason: str, message: str) -> None:
        """With the old release serving. `resume` begins again."""
        advice = f"`backline resume {deployment.id}` tries again."
        said = {"reason": reason, "message": f"{message} {advice}", "resume_to": DeployState.STAGED}
        self.move(deployment, DeployState.BLOCKED, live=None, **said)

    @contextmanager
    def drained(self, seconds: float) -> Iterator[None]:
        """Backline's workers save their calls in flight, and take no new work, during the block."""
        if not self.config.itself:
            yield
            return
        draining.begin(self.home, seconds + 2 * self.config.start_seconds)
        try:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline and not draining.is_quiet(self.home, KINDS):
                self.unless_interrupted()
                time.sleep(0.2)
            yield
        finally:
            draining.end(self.home)


def outlasting_the_reader(say: Callable[[str], None]) -> Callable[[str], None]:
    """A closed pipe or a full disk under the supervisor's output is no reason to stop."""

    def try_to_say(text: str) -> None:
        with suppress(OSError):
            say(text)

    return try_to_say


def note_live(tx: sa.Connection, release: Release) -> None:
    tx.execute(services.update(), {"live": release.model_dump()})
