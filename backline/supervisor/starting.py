"""A supervisor's start: which release is the current one, and registering in the home."""

from pathlib import Path

from backline.supervisor.context import Context
from pipelines.core import draining
from pipelines.deploys.records import Deployment, Release, Service
from pipelines.deploys.tables import services
from resources import clock
from resources.errors import BacklineError, Refused
from resources.system.processes import ProcessId


def begin(context: Context, path: Path, port: int) -> Release:
    """Start the release that was live, or at first the repository's HEAD."""
    known, releases = _known(context), context.releases
    if known:
        release = known.live
    elif head := releases.repo.find("HEAD"):
        release = Release(name=f"first-{head[:12]}", commit=head)
    else:
        raise Refused(f"The current branch of {context.config.repo} has no commit.")
    _register(context, path, port, known, release)
    try:
        releases.wait_for_orphans(context.unless_interrupted)
        releases.make_ready(release, context.unless_interrupted, anew=not known)
        if known:  # If it does not come up, a rollback or a deployment can still replace it.
            context.live.keep_up(release)
        elif not (check := context.live.switch_to(release, context.unless_interrupted)).passed:
            said = f"{release.commit[:12]} did not start. {check.message}"
            raise BacklineError(f"{said}\n{context.live.last_output}")
    except Exception:
        if not known:  # It was never live, so the next start takes HEAD again.
            with context.home.store.write() as tx:
                tx.execute(services.delete())
        raise
    if context.config.itself:
        draining.end(context.home)  # One that a killed supervisor left.
    return release


def _known(context: Context) -> Service | None:
    """The home's service, unless the config is for another. A moved repository is the same."""
    with context.home.store.read() as tx:
        known, unfinished = Service.load(tx), Deployment.in_hand(tx)
    if known is None or known.policy.repo == context.config.repo:
        return known
    if context.releases.repo.find(known.live.commit):
        return known
    if unfinished:
        raise Refused(
            f"{unfinished.id} of {known.policy.repo} is {unfinished.state}, and this config is for "
            "another repository. Let it end under its own config first, or cancel it."
        )
    return None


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
