"""The service and a deployment as the rules see them."""

from datetime import datetime, timedelta
from typing import Self

import sqlalchemy as sa

from pipelines.deploys.config import Policy
from pipelines.deploys.signals import Fault, Tally
from pipelines.deploys.states import UNDER_WAY, DeployState
from pipelines.deploys.tables import deployments, services
from resources import clock
from resources.frozen import Frozen
from resources.system.processes import ProcessId

HEARTBEAT_SECONDS = 5
# Long enough for a supervisor that is started again at once not to be missed.
_SILENCE = timedelta(seconds=30)


class Release(Frozen):
    """A deployed commit. `name` is its folder under `releases/`."""

    name: str
    commit: str


class ReleaseCheck(Frozen):
    name: str
    passed: bool
    message: str


class Service(Frozen):
    config_path: str
    policy: Policy
    process: ProcessId
    seen_at: datetime
    live: Release
    mending_since: datetime | None

    @classmethod
    def load(cls, tx: sa.Connection, *, lock: bool = False) -> Self | None:
        row = tx.execute(services.select().with_for_update() if lock else services.select()).first()
        return cls.model_validate(row._asdict()) if row else None

    @property
    def is_silent(self) -> bool:
        return clock.now() - self.seen_at > _SILENCE

    @property
    def is_supervised(self) -> bool:
        running = self.process.is_running()
        return not self.is_silent if running is None else running


class Deployment(Frozen):
    id: str
    state: DeployState
    reason: str | None
    ref: str
    commit_id: str
    branch: str | None
    previous: Release
    checks: tuple[ReleaseCheck, ...] | None
    cutover_at: datetime | None
    baseline: Tally | None
    watched_seconds: float
    exits: int
    failed_probes: int
    fault: Fault | None
    revert_commit: str | None
    revert_branch: str | None
    rollback_bug_id: str | None
    resume_to: DeployState | None
    resumed_from: str | None
    task_id: str | None
    bug_id: str | None

    @classmethod
    def find(cls, tx: sa.Connection, *where: sa.ColumnElement[bool]) -> list[Self]:
        """Return the matching rows, oldest first."""
        rows = tx.execute(deployments.select().where(*where).order_by(deployments.c.created_at))
        return [cls.model_validate(row._asdict()) for row in rows]

    @classmethod
    def load(cls, tx: sa.Connection, deployment_id: str) -> Self:
        (found,) = cls.find(tx, deployments.c.id == deployment_id)
        return found

    @classmethod
    def current(cls, tx: sa.Connection) -> Self | None:
        """Return the deployment that is in progress, or that waits for a person."""
        found = cls.find(tx, deployments.c.state.in_([*UNDER_WAY, DeployState.BLOCKED]))
        return found[0] if found else None

    @classmethod
    def latest(cls, tx: sa.Connection) -> Self | None:
        newest = sa.select(deployments.c.id).order_by(deployments.c.created_at.desc()).limit(1)
        return next(iter(cls.find(tx, deployments.c.id == newest.scalar_subquery())), None)

    @property
    def release(self) -> Release:
        return Release(name=self.id, commit=self.commit_id)
