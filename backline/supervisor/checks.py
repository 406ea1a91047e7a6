"""The three checks of a release: process alive, HTTP health, canary task."""

import socket
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import httpx2

from backline.server.health import definitions_load
from backline.server.ports import LOOPBACK
from backline.supervisor.releases import POLL_SECONDS, CancelCheck, Releases
from pipelines.deploys.config import Config
from pipelines.deploys.records import Release, ReleaseCheck
from resources.http_client import BoundedClient, fetch
from resources.text import excerpt

_PROBE_SECONDS = 3
# Dagster's webserver can be slow to answer while its workers keep the machine busy.
_PROBE_SECONDS_OF_BACKLINE = 15


class Watched(Protocol):
    """A release's process, in the supervisor or in the keeper."""

    @property
    def exit_code(self) -> int | None: ...

    @property
    def output(self) -> str: ...


Process_co = TypeVar("Process_co", bound=Watched, covariant=True)


@dataclass(frozen=True)
class StartedRelease(Generic[Process_co]):
    """A release that was started on a private port."""

    release: Release
    port: int
    running: Process_co


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def probe(config: Config, port: int) -> str | None:
    """Request the health path on this port. Return the problem, or None if it is healthy."""
    try:
        status = _health_status(config, port)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"{config.health} gave no answer ({excerpt(str(error)) or type(error).__name__})"
    if not 200 <= status < 300:
        return f"{config.health} answered HTTP {status}"
    # Dagster's webserver answers 200 also when the code failed to import.
    return definitions_load(port, _PROBE_SECONDS_OF_BACKLINE) if config.itself else None


def answers(config: Config, port: int) -> bool:
    """Whether the health path gets any answer, healthy or not."""
    try:
        return bool(_health_status(config, port))
    except (httpx2.HTTPError, httpx2.InvalidURL):
        return False


def _health_status(config: Config, port: int) -> int:
    seconds = _PROBE_SECONDS_OF_BACKLINE if config.itself else _PROBE_SECONDS
    client = BoundedClient(seconds, status_only=True, trust_env=False)
    return fetch(client, "GET", url=f"http://{LOOPBACK}:{port}{config.health}").status_code


def wait_until_healthy(
    config: Config, instance: StartedRelease[Watched], check_canceled: CancelCheck
) -> ReleaseCheck:
    """Wait until the release is healthy, has exited, or has timed out."""
    deadline = time.monotonic() + config.start_seconds
    while problem := probe(config, instance.port):
        if not (alive := _check_alive(instance)).passed:
            return alive
        if time.monotonic() > deadline:
            message = f"It was not healthy in {config.start_seconds:g} s: {problem}."
            return ReleaseCheck(name="http_health", passed=False, message=message)
        check_canceled()
        time.sleep(POLL_SECONDS)
    return ReleaseCheck(name="http_health", passed=True, message=f"{config.health} answers.")


def run_checks(
    config: Config,
    releases: Releases,
    instance: StartedRelease[Watched],
    canary_environment: Mapping[str, str],
    check_canceled: CancelCheck,
) -> Iterator[tuple[ReleaseCheck, str]]:
    """Yield each check with the output that explains it, and stop at the first failure."""
    yield (health := wait_until_healthy(config, instance, check_canceled)), instance.running.output
    if not health.passed:
        return
    canary = releases.run(instance.release, config.canary, canary_environment)
    failure = canary.wait(config.canary_seconds, check_canceled)
    message = f"The canary {failure or 'passed'}."
    output = f"{canary.output}\n{instance.running.output}".strip()
    yield ReleaseCheck(name="canary_task", passed=not failure, message=message), output
    if not failure:
        yield _check_alive(instance), instance.running.output


def _check_alive(instance: StartedRelease[Watched]) -> ReleaseCheck:
    code = instance.running.exit_code
    message = "It is running." if code is None else f"It exited with {code}."
    if code == 0:
        message += " The `start` command must stay in the foreground."
    return ReleaseCheck(name="process_alive", passed=code is None, message=message)
