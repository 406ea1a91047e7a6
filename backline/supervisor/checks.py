"""The three checks of a release: process alive, HTTP health, canary task."""

import http.client
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from backline.server.health import definitions_load
from backline.server.ports import LOOPBACK
from backline.supervisor.releases import POLL_SECONDS, Patience, Releases, Running
from pipelines.deploys.config import Config
from pipelines.deploys.records import Check, Release

_PROBE_SECONDS = 3
# Dagster's webserver may take long to answer on a machine that its own workers keep busy.
_PROBE_SECONDS_OF_BACKLINE = 15


@dataclass(frozen=True)
class Instance:
    """A release that was started on a private port."""

    release: Release
    port: int
    running: Running


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def probe(config: Config, port: int) -> str | None:
    """What is wrong with the release on this port, if anything."""
    seconds = _PROBE_SECONDS_OF_BACKLINE if config.itself else _PROBE_SECONDS
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=seconds)) as connection:
            connection.request("GET", config.health)
            status = connection.getresponse().status
    except (OSError, http.client.HTTPException) as error:
        return f"{config.health} gave no answer ({getattr(error, 'strerror', None) or error})"
    if not 200 <= status < 300:
        return f"{config.health} answered HTTP {status}"
    # Dagster's webserver answers 200 also when the code failed to import.
    return definitions_load(port, seconds) if config.itself else None


def come_up(config: Config, instance: Instance, patience: Patience) -> Check:
    """Wait until it is healthy, has exited, or is out of time."""
    deadline = time.monotonic() + config.start_seconds
    while problem := probe(config, instance.port):
        if not (alive := _alive(instance)).passed:
            return alive
        if time.monotonic() > deadline:
            said = f"It was not healthy in {config.start_seconds:g} s: {problem}."
            return Check(name="http_health", passed=False, message=said)
        patience()
        time.sleep(POLL_SECONDS)
    return Check(name="http_health", passed=True, message=f"{config.health} answers.")


def all_three(
    config: Config,
    releases: Releases,
    instance: Instance,
    canary_environment: Mapping[str, str],
    patience: Patience,
) -> Iterator[tuple[Check, str]]:
    """Each check with the output that explains it, up to the first that fails."""
    yield (health := come_up(config, instance, patience)), instance.running.output
    if not health.passed:
        return
    canary = releases.run(instance.release, config.canary, canary_environment)
    failure = canary.failure(config.canary_seconds, patience)
    said = f"The canary {failure or 'passed'}."
    output = f"{canary.output}\n{instance.running.output}".strip()
    yield Check(name="canary_task", passed=not failure, message=said), output
    if not failure:
        yield _alive(instance), instance.running.output


def _alive(instance: Instance) -> Check:
    code = instance.running.exit_code
    said = "It is running." if code is None else f"It exited with {code}."
    if code == 0:
        said += " The `start` command must stay in the foreground."
    return Check(name="process_alive", passed=code is None, message=said)
