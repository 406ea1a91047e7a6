"""Tests a candidate on a private port with a copy of the database, then cuts over to it."""

from contextlib import suppress
from typing import Any

from backline.supervisor import checks
from backline.supervisor.checks import StartedRelease
from backline.supervisor.context import SupervisorContext
from backline.supervisor.releases import ReleaseProcess
from pipelines.core.errors import Failure
from pipelines.deploys import sampling
from pipelines.deploys.records import Deployment, ReleaseCheck, Service
from pipelines.deploys.signals import Fault
from pipelines.deploys.states import DeployState
from resources import clock
from resources.errors import BacklineError
from resources.fault_points import Point, around
from resources.system import disk


class Trial:
    """The steps from `staged` to the cutover. After a restart, the candidate is built again."""

    def __init__(self, context: SupervisorContext) -> None:
        self._context = context
        self._is_prepared = False
        self._database: str | None = None
        self._candidate: StartedRelease[ReleaseProcess] | None = None
        self._install_failure: tuple[str, str] | None = None

    def stage(self, deployment: Deployment) -> None:
        context = self._context
        self._prepare(deployment)
        with context.home.store.read() as tx:
            service = Service.load(tx)
        # The live release may have changed while this waited for a person or a supervisor.
        previous = (service.live if service else deployment.previous).model_dump()
        log = {"log": str(context.releases.log_path(deployment.release))}
        context.move(deployment, DeployState.STARTING, files=log, checks=None, previous=previous)

    def start(self, deployment: Deployment) -> None:
        self._start(deployment)
        self._context.move(deployment, DeployState.CHECKING)

    def check(self, deployment: Deployment) -> None:
        context, config, releases = self._context, self._context.config, self._context.releases
        self._start(deployment)
        if self._candidate is None:
            message, output = self._install_failure or ("", "")
            results = [(ReleaseCheck(name="install", passed=False, message=message), output)]
        else:
            env = releases.trial_environment(self._candidate.port, self._database)
            canceled = context.cancel_check(deployment)
            results = list(checks.run_checks(config, releases, self._candidate, env, canceled))
        disk_was_full = disk.is_full(context.home.path)
        # A failed cleanup must not repeat the checks. It is tried again when idle.
        with suppress(BacklineError, OSError):
            self.end()
        (last, output), dumped = results[-1], [check.model_dump() for check, _ in results]
        if last.passed:
            context.move(deployment, DeployState.CHECKS_PASSED, checks=dumped)
        elif disk_was_full:  # A full disk is not the release's fault, so it must not be reverted.
            raise disk.DiskFull(context.home.path, disk.LEAST_BYTES)
        else:
            fault = Fault(reason=last.name, message=last.message, output=output).model_dump()
            found: dict[str, Any] = {"checks": dumped, "fault": fault, "message": last.message}
            context.move(deployment, DeployState.CHECKS_FAILED, **found)

    def cut_over(self, deployment: Deployment) -> None:
        context, live = self._context, self._context.live
        with context.drained(context.config.drain_seconds):
            with around(Point.CUTOVER):
                check = live.switch_to(deployment.release, context.check_interrupted)
            if check.passed:
                with context.home.store.read() as tx:
                    baseline = sampling.baseline(tx, now := clock.now()).model_dump()
                window = {"cutover_at": now, "baseline": baseline}
                return context.move(deployment, DeployState.LIVE, deployment.release, **window)
            message = f"It did not come up on the production database. {check.message}"
            return self.abort_cutover(deployment, message)

    def block(self, deployment: Deployment, why: str) -> None:
        message = f"It could not be staged, and the old release is serving. {why}"
        self._block(deployment, "checkout_failed", message)

    def abort_cutover(self, deployment: Deployment, why: str) -> None:
        context = self._context
        back = context.live.switch_to(deployment.previous, context.check_interrupted)
        old = "is serving." if back.passed else f"has not come back either. {back.message}"
        self._block(deployment, "cutover_failed", f"{why} The old release {old}")

    def _block(self, deployment: Deployment, reason: str, message: str) -> None:
        """Block the deployment while the old release serves. `resume` restarts it from `staged`."""
        why = Failure(reason, message, "`backline resume {id}` tries again.").columns()
        self._context.move(deployment, DeployState.BLOCKED, resume_to=DeployState.STAGED, **why)

    def end(self) -> None:
        """End the candidate and delete its copy of the database."""
        if self._candidate:
            self._candidate.running.stop(immediately=True)
        self._candidate, self._install_failure, self._is_prepared = None, None, False
        self._context.releases.end_trial()

    def _prepare(self, deployment: Deployment) -> None:
        self.end()
        self._context.releases.check_out(deployment.release)
        self._database = self._context.releases.copy_database()
        self._is_prepared = True

    def _start(self, deployment: Deployment) -> None:
        if self._candidate or self._install_failure:
            return
        if not self._is_prepared:
            self._prepare(deployment)
        context, release, port = self._context, deployment.release, checks.free_port()
        self._install_failure = context.releases.install(release, context.cancel_check(deployment))
        if self._install_failure is None:
            env = context.releases.trial_environment(port, self._database)
            running = context.releases.run(release, context.config.start, env)
            self._candidate = StartedRelease(release, port, running)
