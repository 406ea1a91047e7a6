"""`backline supervise`: keeps the service running, and moves each deployment through its states."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread

from filelock import FileLock, Timeout

from backline import registry
from backline.supervisor import checks, rollback
from backline.supervisor.context import Interrupted, SupervisorContext
from backline.supervisor.keeper import find_keeper
from backline.supervisor.keeper_client import KeeperClient, stop_keeper
from backline.supervisor.releases import FOLDER, Log, Releases
from backline.supervisor.trial import Trial
from pipelines.core import draining
from pipelines.deploys import commands, sampling
from pipelines.deploys.config import Config
from pipelines.deploys.records import HEARTBEAT_SECONDS, Deployment, Release, Service
from pipelines.deploys.signals import Fault, Signals, anomaly
from pipelines.deploys.states import DeployState
from pipelines.deploys.tables import services
from pipelines.upkeep.notifying import notify
from resources import clock
from resources.errors import BacklineError, Refused
from resources.home import Home
from resources.store.database import StoreError
from resources.store.machines import StaleMove
from resources.system import disk
from resources.system.files import absolute
from resources.system.processes import ProcessId

_IDLE_SECONDS = 0.2
_ERROR_PAUSE_SECONDS = 2
_NOTIFY_SECONDS = 2
_TRIES = 3
_TRY_PAUSE_SECONDS = 0.5
_MAX_PROBE_PAUSE = 1.0
_SWITCHES = (DeployState.CUTOVER, DeployState.ROLLING_BACK)
# Dagster's daemon takes a while to start, and its sensors tick every 5 s at best.
_SENSOR_GRACE_SECONDS = 90


def supervise(home: Home, path: Path, config: Config, interrupted: Event, say: Log) -> None:
    """Run until `interrupted` is set, then stop the service. After a failure it keeps running."""

    def log_line(text: str) -> None:
        with suppress(OSError):  # A closed pipe or a full disk must not stop the supervisor.
            say(text)

    with _only_supervisor(home.path), closing(Releases(home, config)) as releases:
        stored = _stored_service(home, config, releases)  # A refused config must change nothing.
        is_serving = find_keeper(releases.folder) is not None
        try:
            with closing(KeeperClient(config, releases, log_line)) as live:
                context = SupervisorContext(home, config, releases, live, interrupted, log_line)
                try:
                    _run(context, absolute(path), stored)
                finally:
                    is_serving = live.status().release is not None
        finally:
            if interrupted.is_set() or not is_serving:
                stop_keeper(releases.folder)
            else:
                log_line("The service keeps running. `backline supervise --stop` stops it.")


def stop_service(home: Path) -> str:
    """Stop the service that has outlived its supervisor, and say what was done."""
    if find_keeper(home / FOLDER):
        with _only_supervisor(home, " Stop it first, with Ctrl-C or `kill`."):
            stop_keeper(home / FOLDER)
        return "The service is stopped."
    return f"No service is running on the home {home}."


def _only_supervisor(home: Path, advice: str = "") -> AbstractContextManager[object]:
    try:
        return FileLock(home / "supervise.lock", timeout=0).acquire()
    except Timeout:
        raise Refused(f"A supervisor is already running on the home {home}.{advice}") from None


def _run(context: SupervisorContext, path: Path, stored: Service | None) -> None:
    home, live, trial = context.home, context.live, Trial(context)
    notify(home, registry.kinds(), seconds=0)
    try:
        with (
            suppress(Interrupted),
            _repeating(context, partial(_heartbeat, home), HEARTBEAT_SECONDS),
            _repeating(context, partial(notify, home, registry.kinds(), 5), _NOTIFY_SECONDS),
            _repeating(context, live.log_news, _IDLE_SECONDS),
        ):
            release = start_service(context, path, stored)
            address = f"http://{context.config.host}:{live.port}"
            context.log_line(f"Supervising {release.commit[:12]} at {address}")
            _deploy_loop(context, trial)
    finally:
        with _logging_errors(context):
            trial.end()


def _deploy_loop(context: SupervisorContext, trial: Trial) -> None:
    is_clean = False
    while not context.interrupted.is_set():
        with _logging_errors(context), suppress(StaleMove):  # Stale: a person has canceled it.
            with context.home.store.read() as tx:
                deployment, service = Deployment.current(tx), Service.load(tx)
            if deployment and deployment.state is not DeployState.BLOCKED:
                is_clean = False
                _advance(context, trial, deployment)
            elif not is_clean and service:
                is_clean = True  # Try once; leftovers go after the next deployment.
                trial.end()
                needed = (deployment.previous, deployment.release) if deployment else ()
                context.releases.keep_only(service.live, *needed)
            else:
                context.interrupted.wait(_IDLE_SECONDS)


def _advance(context: SupervisorContext, trial: Trial, deployment: Deployment) -> None:
    """Run one step. Repeated errors block the deployment, except database and disk errors."""
    steps: dict[DeployState, Callable[[Deployment], None]] = {
        DeployState.STAGED: trial.stage,
        DeployState.STARTING: trial.start,
        DeployState.CHECKING: trial.check,
        DeployState.CHECKS_FAILED: partial(rollback.roll_back_candidate, context),
        DeployState.CHECKS_PASSED: lambda each: context.move(each, DeployState.CUTOVER),
        DeployState.CUTOVER: trial.cut_over,
        DeployState.LIVE: lambda each: context.move(each, DeployState.MONITORING),
        DeployState.MONITORING: partial(monitor, context),
        DeployState.WINDOW_CLEAN: partial(finalize, context),
        DeployState.ANOMALY: lambda it: context.move(it, DeployState.ROLLING_BACK, it.previous),
        DeployState.ROLLING_BACK: partial(rollback.roll_back_live, context),
    }
    on_failure: dict[DeployState, Callable[[Deployment, str], None]] = {
        DeployState.STAGED: trial.block,
        DeployState.STARTING: trial.block,
        DeployState.CHECKING: trial.block,
        DeployState.CUTOVER: trial.abort_cutover,
        DeployState.CHECKS_FAILED: partial(rollback.block, context),
        DeployState.ROLLING_BACK: partial(rollback.block, context),
    }
    for _ in range(_TRIES):
        try:
            return steps[deployment.state](deployment)
        except (Interrupted, StaleMove, StoreError):
            raise
        except Exception as error:
            if deployment.state not in on_failure:
                raise
            disk.require_room(context.home.path)
            why = _log_error(context, error)
        context.interrupted.wait(_TRY_PAUSE_SECONDS)
        context.check_interrupted()
    return on_failure[deployment.state](deployment, why)


def _heartbeat(home: Home) -> None:
    with home.store.write() as tx:
        tx.execute(services.update(), {"seen_at": clock.now()})


@contextmanager
def _logging_errors(context: SupervisorContext) -> Iterator[None]:
    """Log any error, including a bug, so that it does not take the service down."""
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        _log_error(context, error)
        context.interrupted.wait(_ERROR_PAUSE_SECONDS)


def _log_error(context: SupervisorContext, error: Exception) -> str:
    """Log the error, and return a one-sentence description."""
    if isinstance(error, BacklineError | OSError):
        context.log_line(message := f"{str(error).rstrip('.')}.")
        return message
    context.log_line("".join(traceback.format_exception(error)))
    return f"The supervisor hit an unexpected {type(error).__name__}. See its output."


@contextmanager
def _repeating(
    context: SupervisorContext, action: Callable[[], object], seconds: float
) -> Iterator[None]:
    stopped = Event()

    def repeat() -> None:
        while not stopped.is_set():
            with _logging_errors(context):
                action()
            stopped.wait(seconds)

    thread = Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def start_service(context: SupervisorContext, path: Path, stored: Service | None) -> Release:
    """Take over or start the release that was live, or the repository's HEAD on the first start."""
    releases, live = context.releases, context.live
    if stored:
        release = stored.live
    elif head := releases.repo.find("HEAD"):
        release = Release(name=f"first-{head[:12]}", commit=head)
    else:
        raise Refused(f"The current branch of {context.config.repo} has no commit.")
    _register(context, path, live.port, stored, release)
    try:
        releases.wait_for_orphans(context.check_interrupted)
        if not stored:
            live.stop_release()  # One of another repository.
        releases.ensure_installed(release, context.check_interrupted, force=not stored)
        if stored:  # If it does not come up, a rollback or a deployment can still replace it.
            live.start_in_background(_switched_from_or_to(context) or release)
        elif not (check := live.switch_to(release, context.check_interrupted)).passed:
            message = f"{release.commit[:12]} did not start. {check.message}"
            raise BacklineError(f"{message}\n{live.last_output}")
    except Exception:
        if not stored:  # It was never live, so the next start takes HEAD again.
            with context.home.store.write() as tx:
                tx.execute(services.delete())
        raise
    if context.config.itself:
        draining.end(context.home)  # A killed supervisor may have left one.
    return release


def _switched_from_or_to(context: SupervisorContext) -> Release | None:
    """Return the keeper's release if the last supervisor died in a switch, which then resumes."""
    with context.home.store.read() as tx:
        deployment = Deployment.current(tx)
    is_switching = deployment and deployment.state in _SWITCHES
    return context.live.status().release if is_switching else None


def _stored_service(home: Home, config: Config, releases: Releases) -> Service | None:
    """Return the home's service, or None if it is another repository and not a moved one."""
    with home.store.read() as tx:
        stored, unfinished = Service.load(tx), Deployment.current(tx)
    if stored is None or stored.policy.repo == config.repo:
        return stored
    if releases.repo.find(stored.live.commit):
        return stored
    if unfinished:
        raise Refused(
            f"{unfinished.id} of {stored.policy.repo} is {unfinished.state}, and this config is "
            "for another repository. Let it end under its own config first, or cancel it."
        )
    return None


def _register(
    context: SupervisorContext, path: Path, port: int, stored: Service | None, live: Release
) -> None:
    since = (stored and stored.mending_since) or clock.now()
    row = {
        "id": "service",
        "config_path": str(path),
        "policy": context.config.policy.model_dump(mode="json") | {"port": port},
        "process": ProcessId.mine().model_dump(),
        "seen_at": clock.now(),
        "live": live.model_dump(),
        "mending_since": since if context.config.mend else None,
    }
    with context.home.store.write() as tx:
        tx.execute(services.delete())
        tx.execute(services.insert(), row)


def monitor(context: SupervisorContext, deployment: Deployment) -> None:
    """Monitor the live release until the window ends or an anomaly appears.

    Only time in which the supervisor was running counts towards the window.
    """
    config, live = context.config, context.live
    check_canceled, watched = context.cancel_check(deployment), deployment.watched_seconds
    began = probed_at = time.monotonic()
    pause = min(config.sample_seconds, _MAX_PROBE_PAUSE)
    exits, failed_probes = deployment.exits, 0
    while True:
        context.interrupted.wait(pause)
        check_canceled()
        instance, is_healthy = live.instance(status := live.status()), False
        if instance and not status.is_starting:
            is_healthy = checks.probe(config, instance.port) is None
            # An exit is not also counted as a failed probe.
            has_exited = instance.running.exit_code is not None
            failed_probes = 0 if is_healthy or has_exited else failed_probes + 1
        watched += (now := time.monotonic()) - probed_at
        probed_at = now
        exits += (new_exits := live.status().exits)
        with context.home.store.write() as tx:
            seen = {"watched_seconds": watched, "exits": exits, "failed_probes": failed_probes}
            commands.save(tx, deployment.id, **seen)
            signals = sampling.read_signals(tx, Deployment.load(tx, deployment.id))
            silence = sampling.seconds_since_last(tx, deployment.id, "sensor")
            fault = anomaly(signals) or _silent_sensor(context, signals, min(silence, now - began))
            unsampled = sampling.seconds_since_last(tx, deployment.id, "supervisor")
            if fault or unsampled >= config.sample_seconds:
                sampling.save_sample(tx, deployment.id, "supervisor", signals)
        live.forget_exits(new_exits)
        if fault:
            output = instance.running.output if instance else live.last_output
            stored = fault.model_copy(update={"output": output}).model_dump()
            context.move(deployment, DeployState.ANOMALY, fault=stored, message=fault.message)
            return None
        is_over = watched >= config.window_seconds or signals.window.tasks >= config.window_tasks
        sensor_has_run = not config.itself or silence < float("inf")
        if is_over and is_healthy and sensor_has_run:
            return context.move(deployment, DeployState.WINDOW_CLEAN)


def finalize(context: SupervisorContext, deployment: Deployment) -> None:
    with suppress(BacklineError, OSError):  # Leftovers are deleted when idle.
        context.releases.keep_only(deployment.release)
    with context.home.store.read() as tx:
        tasks = sampling.read_signals(tx, deployment).window.tasks
    seen = f"No anomaly in {deployment.watched_seconds:,.0f} s"
    evidence = f" and {tasks} tasks." if tasks else ", but no task ran: the evidence is thin."
    context.move(deployment, DeployState.FINALIZED, message=seen + evidence)


def _silent_sensor(context: SupervisorContext, signals: Signals, seconds: float) -> Fault | None:
    """Return a fault if Backline answers HTTP but its daemon has stopped sampling."""
    if not context.config.itself or seconds < _SENSOR_GRACE_SECONDS + context.config.sample_seconds:
        return None
    message = f"The deploy_monitor sensor has been silent for {seconds:.0f} s."
    return Fault(reason="sensor_silent", message=message, signals=signals)
