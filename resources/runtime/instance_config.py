"""The `dagster.yaml` of the home: what Backline needs, merged with the operator's settings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from resources.errors import MissingExtra, Refused
from resources.home import Home
from resources.runtime.tags import BACKFILL_TAG, SLOTS_TAG
from resources.store.database import postgres_url
from resources.system.files import write_atomic
from resources.system.platform import refuse_on_windows
from resources.text import excerpt

# The URL may hold a password, so `dagster.yaml` names this variable instead.
_URL_VARIABLE = "BACKLINE_DAGSTER_DATABASE_URL"
_HEADER = (
    "# Your own settings here are kept. Backline sets the storages, the instance class, the run\n"
    "# launcher and the run limits of its own tags, and rewrites the file when they change.\n"
)
_BACKFILL_RUNS_AT_ONCE = 2
_DEFAULTS = {
    "python_logs": {"python_log_level": "INFO"},
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Each run has one log file of ours, under retention. Dagster would keep its own for ever.
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
    "retention": {
        "sensor": {"purge_after_days": {"skipped": 1, "success": 30, "failure": 30}},
        "schedule": {"purge_after_days": 90},
    },
}
_QUEUE_DEFAULTS = {
    # Long work is limited by kind, so that a cancel or a report never queues behind it.
    "max_concurrent_runs": -1,
    "dequeue_interval_seconds": 1,
    # A run stays queued for about a minute while the code server is down, and only then fails.
    "max_user_code_failure_retries": 12,
    "user_code_failure_retry_delay": 5,
}


class _QueueConfig(BaseModel, extra="allow"):
    tag_concurrency_limits: list[dict[str, Any]] = []


class _Coordinator(BaseModel):
    config: _QueueConfig = _QueueConfig()


class _Concurrency(BaseModel, extra="allow"):
    runs: dict[str, Any] = {}


class _ConfigFile(BaseModel, extra="allow"):
    """The shape of the part of `dagster.yaml` that is merged. Dagster checks the rest."""

    run_coordinator: _Coordinator = _Coordinator()
    concurrency: _Concurrency | None = None


@dataclass(frozen=True)
class RunLimit:
    """How many runs of a kind may be active, and the Celery queue that they go to."""

    kind: str
    slots: int
    queue: str
    # Celery workers apply such a limit themselves.
    per_machine: bool


def set_variables(home: Home) -> None:
    """Set the variables by which the file is read, and by which child processes find it."""
    os.environ["DAGSTER_HOME"] = str(home.dagster)
    # Or a backfill fails for good whenever the code server is being started again.
    os.environ["DAGSTER_BACKFILL_RETRY_DEFINITION_CHANGED_ERROR"] = "1"
    if home.settings.database_url:
        url = postgres_url(home.settings.database_url.get_secret_value())
        os.environ[_URL_VARIABLE] = url.render_as_string(hide_password=False)


def write_config(home: Home, limits: Sequence[RunLimit]) -> None:
    """Bring the file up to date."""
    set_variables(home)
    path = home.dagster / "dagster.yaml"
    home.dagster.mkdir(exist_ok=True)
    try:
        written = (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}
        config = _merge(_ConfigFile.model_validate(written), _required(home, limits))
    except (yaml.YAMLError, ValidationError) as error:
        raise wrong_config(home, error) from None
    if config != written:
        write_atomic(path, (_HEADER + yaml.safe_dump(config, allow_unicode=True)).encode())


def wrong_config(home: Home, error: Exception) -> Refused:
    path = home.dagster / "dagster.yaml"
    return Refused(f"{path} is wrong. Correct it or delete it. {excerpt(str(error))}")


def _merge(theirs: _ConfigFile, required: dict[str, Any]) -> dict[str, Any]:
    """Return the operator's settings, over the defaults and under those that Backline needs."""
    queue: dict[str, Any] = _QUEUE_DEFAULTS | theirs.run_coordinator.config.model_dump()
    limits, config = queue, theirs.model_dump(exclude_none=True)
    if theirs.concurrency:  # Dagster takes run limits there or in the queue, but not in both.
        moved = {
            name: queue.pop(name) for name in ("max_concurrent_runs", "tag_concurrency_limits")
        }
        limits = config["concurrency"]["runs"] = moved | theirs.concurrency.runs
    ours = required.pop("tag_concurrency_limits")
    own_tags = {limit["key"] for limit in ours}
    others = [each for each in limits["tag_concurrency_limits"] if each.get("key") not in own_tags]
    limits["tag_concurrency_limits"] = ours + others
    coordinator = {"run_coordinator": _class("dagster.QueuedRunCoordinator", **queue)}
    return _DEFAULTS | config | required | coordinator


def _required(home: Home, limits: Sequence[RunLimit]) -> dict[str, Any]:
    settings, launcher = home.settings, _class("resources.runtime.launcher.Launcher")
    slots, backfill_runs = {each.kind: each.slots for each in limits}, _BACKFILL_RUNS_AT_ONCE
    if settings.broker_url:
        refuse_on_windows("Workers (BACKLINE_BROKER_URL)")
        if not (find_spec("dagster_celery") and find_spec("redis")):
            raise MissingExtra("BACKLINE_BROKER_URL", "celery")
        # Each worker limits itself. This only keeps a long backlog out of Redis.
        slots |= {each.kind: settings.fleet_runs for each in limits if each.per_machine}
        backfill_runs = settings.fleet_runs
        queues = {each.kind: each.queue for each in limits}
        launcher = _class("resources.runtime.celery_launcher.CeleryLauncher", queues=queues)
    return {
        **_storage(home),
        "instance_class": {"module": "resources.runtime.instance", "class": "Instance"},
        "run_launcher": launcher,
        "tag_concurrency_limits": [
            *({"key": SLOTS_TAG, "value": kind, "limit": n} for kind, n in slots.items()),
            {"key": BACKFILL_TAG, "limit": backfill_runs},
        ],
    }


def _storage(home: Home) -> dict[str, Any]:
    if home.settings.database_url:
        url = {"env": _URL_VARIABLE}
        runs, events, schedules = (
            _class("dagster_postgres.PostgresRunStorage", postgres_url=url),
            _class("resources.runtime.postgres.PostgresEventLog", postgres_url=url),
            _class("dagster_postgres.PostgresScheduleStorage", postgres_url=url),
        )
    else:
        folder = str(home.dagster / "storage")
        runs, events, schedules = (
            _class("resources.runtime.storage.SqliteRuns", base_dir=folder),
            _class("resources.runtime.storage.SqliteEventLog", base_dir=folder),
            _class("resources.runtime.storage.SqliteTicks", base_dir=folder),
        )
    return {"run_storage": runs, "event_log_storage": events, "schedule_storage": schedules}


def _class(path: str, **config: object) -> dict[str, Any]:
    module, name = path.rsplit(".", 1)
    return {"module": module, "class": name, "config": config}
