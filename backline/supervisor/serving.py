"""`backline supervise`: keep the service up, and take each deployment from state to state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from backline.catalog import PIPELINES
from backline.supervisor import rollback, watch
from backline.supervisor.context import Context, Interrupted
from backline.supervisor.door import Door
from backline.supervisor.live import Live
from backline.supervisor.releases import POLL_SECONDS, Releases
from backline.supervisor.trial import Trial
from pipelines.deploys.config import Config
from pipelines.deploys.records import HEARTBEAT_SECONDS, Deployment, Release, Service
from pipelines.deploys.states import Deploy
from pipelines.deploys.tables import deployments, services
from pipelines.upkeep.notifying import notify
from resources import clock
from resources.errors import BacklineError, Refused
from resources.files import absolute
from resources.home import Home
from resources.processes import ProcessId
from resources.store.machines import StaleMove

_IDLE_SECONDS = 0.2
_TROUBLE_SECONDS = 2


def supervise(
    home: Home, path: Path, config: Config, interrupted: threading.Event, say: Callable[[str], None]
) -> None:
    """Return, with every release stopped, once `interrupted` is set."""
    with _only_one(home), Door(config.host, config.port) as door, suppress(Interrupted):
        releases = Releases(home, config)
        live = Live(config, releases, door, partial(_note_exit, home, say))
        context = Context(home, config, releases, live, interrupted, say)
        trial = Trial(context)
        try:
            release = _begin(context, absolute(path), door.port)
            with (
                _repeating(context, live.tend, POLL_SECONDS),
                _repeating(context, partial(_beat, home), HEARTBEAT_SECONDS),
            ):
                say(f"Supervising {release.commit[:12]} at http://{config.host}:{door.port}")
                _deploy_for_ever(context, trial)
        finally:
            live.shut_down()
            trial.end()


def _begin(context: Context, path: Path, port: int) -> Release:
    """Start the release that was live, or at first the repository's HEAD, and register."""
    home, releases, patience = context.home, context.releases, context.unless_interrupted
    with home.store.read() as tx:
        known, unfinished = Service.load(tx), Deployment.in_hand(tx)
    if known and known.policy.repo != context.config.repo and not unfinished:
        known = None
    if known:
        release = known.live
        _register(context, path, port, known, release)
    elif head := releases.repo.find("HEAD"):
        release = Release(name=f"first-{head[:12]}", commit=head)
    else:
        raise Refused(f"The current branch of {context.config.repo} has no commit.")
    releases.wait_for_orphans(patience)
    if not releases.is_ready(release):
        releases.check_out(release)
        if failure := releases.install(release, patience):
            raise BacklineError("\n".join(failure))
    if known:  # If it does not come up, a rollback or a deployment can still replace it.
        context.live.keep_up(release)
        return release
    _register(context, path, port, None, release)
    if not (check := context.live.switch_to(release, patience)).passed:
        with home.store.write() as tx:
            tx.execute(services.delete())
        said = f"{release.commit[:12]} did not start. {check.message}\n{context.live.last_output}"
        raise BacklineError(said)
    return release


def _register(
    context: Context, path: Path, port: int, known: Service | None, live: Release
) -> None:
    since = (known and known.mending_since) or clock.now()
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
    notify(context.home, PIPELINES, seconds=0)


def _deploy_for_ever(context: Context, trial: Trial) -> None:
    steps: dict[Deploy, Callable[[Deployment], None]] = {
        Deploy.STAGED: trial.stage,
        Deploy.STARTING: trial.start,
        Deploy.CHECKING: trial.check,
        Deploy.CHECKS_FAILED: partial(rollback.path_a, context),
        Deploy.CHECKS_PASSED: lambda each: context.move(each, Deploy.CUTOVER),
        Deploy.CUTOVER: trial.cut_over,
        Deploy.LIVE: lambda each: context.move(each, Deploy.MONITORING),
        Deploy.MONITORING: partial(watch.watch, context),
        Deploy.WINDOW_CLEAN: partial(watch.finalize, context),
        Deploy.ANOMALY: lambda each: context.move(each, Deploy.ROLLING_BACK, live=each.previous),
        Deploy.ROLLING_BACK: partial(rollback.path_b, context),
    }
    is_tidy = False
    while not context.interrupted.is_set():
        with _outlasting(context):
            with context.home.store.read() as tx:
                deployment, service = Deployment.in_hand(tx), Service.load(tx)
            if deployment and deployment.state in steps:
                is_tidy = False
                with suppress(StaleMove):  # A person has canceled it.
                    steps[deployment.state](deployment)
            elif not is_tidy and service:
                trial.end()
                needed = (deployment.previous, deployment.release) if deployment else ()
                context.releases.keep_only(service.live, *needed)
                notify(context.home, PIPELINES, seconds=5)
                is_tidy = True
            else:
                context.interrupted.wait(_IDLE_SECONDS)


def _note_exit(home: Home, say: Callable[[str], None], release: Release, code: int) -> None:
    say(f"{release.commit[:12]} exited with {code}, and is started again.")
    rows = deployments.c
    watched = (rows.id == release.name, rows.state.in_([Deploy.LIVE, Deploy.MONITORING]))
    with home.store.write() as tx:
        tx.execute(deployments.update().where(*watched).values(exits=rows.exits + 1))


def _beat(home: Home) -> None:
    with home.store.write() as tx:
        tx.execute(services.update(), {"seen_at": clock.now()})


@contextmanager
def _outlasting(context: Context) -> Iterator[None]:
    """A database that is away or a full disk must not take the service down with the supervisor."""
    try:
        yield
    except (BacklineError, OSError) as error:
        context.say(f"{error} Trying again.")
        context.interrupted.wait(_TROUBLE_SECONDS)


@contextmanager
def _repeating(context: Context, duty: Callable[[], None], seconds: float) -> Iterator[None]:
    over = threading.Event()

    def repeat() -> None:
        while not over.is_set():
            with _outlasting(context):
                duty()
            over.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextmanager
def _only_one(home: Home) -> Iterator[None]:
    lock = FileLock(home.path / "supervise.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise Refused(f"A supervisor is already running on the home {home.path}.") from None
    try:
        yield
    finally:
        lock.release()
