"""`backline supervise`: keep the service up, and take each deployment from state to state."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from backline.registry import KINDS
from backline.supervisor import rollback, starting, watch
from backline.supervisor.context import Context, Interrupted, outlasting_the_reader
from backline.supervisor.live import Live
from backline.supervisor.releases import POLL_SECONDS, Releases
from backline.supervisor.reverse_proxy import ReverseProxy
from backline.supervisor.trial import Trial
from pipelines.deploys.config import Config
from pipelines.deploys.records import HEARTBEAT_SECONDS, Deployment, Service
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

_IDLE_SECONDS = 0.2
_TROUBLE_SECONDS = 2
_NOTIFY_SECONDS = 2
_TRIES = 3
_TRY_PAUSE_SECONDS = 0.5


def supervise(
    home: Home, path: Path, config: Config, interrupted: threading.Event, say: Callable[[str], None]
) -> None:
    """Return, with every release stopped, once `interrupted` is set."""
    say = outlasting_the_reader(say)
    with (
        _only_one(home),
        ReverseProxy(config.host, config.port) as door,
        closing(Releases(home, config)) as releases,
        suppress(Interrupted),
    ):
        live = Live(config, releases, door, say)
        context = Context(home, config, releases, live, interrupted, say)
        trial = Trial(context)
        notify(home, KINDS, seconds=0)
        try:
            with (
                _repeating(context, partial(_beat, home), HEARTBEAT_SECONDS),
                _repeating(context, partial(notify, home, KINDS, 5), _NOTIFY_SECONDS),
                _repeating(context, live.tend, POLL_SECONDS),
            ):
                release = starting.begin(context, absolute(path), door.port)
                say(f"Supervising {release.commit[:12]} at http://{config.host}:{door.port}")
                _deploy_for_ever(context, trial)
        finally:
            live.shut_down()
            with _outlasting(context):
                trial.end()


def _deploy_for_ever(context: Context, trial: Trial) -> None:
    is_tidy = False
    while not context.interrupted.is_set():
        with _outlasting(context), suppress(StaleMove):  # Stale: a person has canceled it.
            with context.home.store.read() as tx:
                deployment, service = Deployment.in_hand(tx), Service.load(tx)
            if deployment and deployment.state is not DeployState.BLOCKED:
                is_tidy = False
                _advance(context, trial, deployment)
            elif not is_tidy and service:
                is_tidy = True  # One try: what is left goes after the next deployment.
                trial.end()
                needed = (deployment.previous, deployment.release) if deployment else ()
                context.releases.keep_only(service.live, *needed)
            else:
                context.interrupted.wait(_IDLE_SECONDS)


def _advance(context: Context, trial: Trial, deployment: Deployment) -> None:
    """Take one step. One that keeps failing asks for a person, unless it lacks store or disk."""
    steps: dict[DeployState, Callable[[Deployment], None]] = {
        DeployState.STAGED: trial.stage,
        DeployState.STARTING: trial.start,
        DeployState.CHECKING: trial.check,
        DeployState.CHECKS_FAILED: partial(rollback.path_a, context),
        DeployState.CHECKS_PASSED: lambda each: context.move(each, DeployState.CUTOVER),
        DeployState.CUTOVER: trial.cut_over,
        DeployState.LIVE: lambda each: context.move(each, DeployState.MONITORING),
        DeployState.MONITORING: partial(watch.watch, context),
        DeployState.WINDOW_CLEAN: partial(watch.finalize, context),
        DeployState.ANOMALY: lambda each: context.move(
            each, DeployState.ROLLING_BACK, live=each.previous
        ),
        DeployState.ROLLING_BACK: partial(rollback.path_b, context),
    }
    ways_out: dict[DeployState, Callable[[Deployment, str], None]] = {
        **dict.fromkeys(
            (DeployState.STAGED, DeployState.STARTING, DeployState.CHECKING), trial.give_up
        ),
        DeployState.CUTOVER: trial.give_up_cutover,
        DeployState.CHECKS_FAILED: partial(rollback.give_up, context),
        DeployState.ROLLING_BACK: partial(rollback.give_up, context),
    }
    for _ in range(_TRIES):
        try:
            return steps[deployment.state](deployment)
        except (Interrupted, StaleMove, StoreError):
            raise
        except Exception as error:
            if deployment.state not in ways_out:
                raise
            disk.require_room(context.home.path)
            why = _report(context, error)
        context.interrupted.wait(_TRY_PAUSE_SECONDS)
        context.unless_interrupted()
    return ways_out[deployment.state](deployment, why)


def _beat(home: Home) -> None:
    with home.store.write() as tx:
        tx.execute(services.update(), {"seen_at": clock.now()})


@contextmanager
def _outlasting(context: Context) -> Iterator[None]:
    """No trouble of its own, a defect included, may take the service down with the supervisor."""
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        _report(context, error)
        context.interrupted.wait(_TROUBLE_SECONDS)


def _report(context: Context, error: Exception) -> str:
    """Print it, and give it as a sentence."""
    if isinstance(error, BacklineError | OSError):
        context.say(said := f"{str(error).rstrip('.')}.")
        return said
    context.say("".join(traceback.format_exception(error)))
    return f"The supervisor met an unexpected {type(error).__name__}, which its output shows."


@contextmanager
def _repeating(context: Context, duty: Callable[[], object], seconds: float) -> Iterator[None]:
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
