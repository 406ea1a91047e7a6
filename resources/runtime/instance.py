"""The home's Dagster instance, which the command line, the daemon and the UI all share."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import dagster as dg
import yaml
from dagster._core.instance.ref import InstanceRef
from filelock import FileLock
from pydantic import BaseModel, ValidationError

from resources.errors import MissingExtra, Refused
from resources.home import Home
from resources.runtime.tags import BACKFILL_TAG, REASON_TAG, SLOTS_TAG, STATE_TAG
from resources.store.database import postgres_url
from resources.system.files import write_atomic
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


class _ConfigFile(BaseModel, extra="allow"):
    """The shape of the part of `dagster.yaml` that is merged. Dagster checks the rest."""

    run_coordinator: _Coordinator = _Coordinator()


@dataclass(frozen=True)
class RunLimit:
    """How many runs of a kind may be active, and the Celery queue that they go to."""

    kind: str
    slots: int
    queue: str
    # Celery workers apply such a limit themselves.
    per_machine: bool


class Instance(dg.DagsterInstance):
    """Safe for several runs in one process.

    The stock class resets all of Python's logging at the start of each run, which deadlocks
    with a run that is logging at that moment.
    """

    @classmethod
    def config_schema(cls) -> dict[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, Any]:
        return InstanceRef.config_defaults(base_dir)

    def get_yaml_python_handlers(self) -> list[logging.Handler]:
        return []

    def submit_run(self, run_id: str, workspace: Any) -> dg.DagsterRun:
        """Queue a run. A re-execution has copied its parent's tags, whose state is old."""
        if (run := self.get_run_by_id(run_id)) and run.parent_run_id and STATE_TAG in run.tags:
            self.add_run_tags(run_id, {STATE_TAG: "", REASON_TAG: ""})
        return super().submit_run(run_id, workspace)


@dataclass(frozen=True)
class Cursor:
    """A number that is stored in the Dagster instance, and so is reset with it."""

    instance: dg.DagsterInstance
    name: str

    def get(self) -> int:
        values = self.instance.daemon_cursor_storage.get_cursor_values({self.name})
        return int(values.get(self.name, 0))

    def set(self, value: int) -> None:
        self.instance.daemon_cursor_storage.set_cursor_values({self.name: str(value)})


def open_instance(home: Home, limits: Sequence[RunLimit]) -> dg.DagsterInstance:
    """Write the instance's config and open it. Child processes find it through the environment."""
    os.environ["DAGSTER_HOME"] = str(home.dagster)
    if home.settings.database_url:
        url = postgres_url(home.settings.database_url.get_secret_value())
        os.environ[_URL_VARIABLE] = url.render_as_string(hide_password=False)
    path = home.dagster / "dagster.yaml"
    home.dagster.mkdir(exist_ok=True)
    # Dagster's storages create their tables without a lock of their own.
    with FileLock(home.dagster / "create.lock"), home.store.alone("dagster"):
        try:
            written = (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}
            config = _merge(_ConfigFile.model_validate(written), _required(home, limits))
            if config != written:
                write_atomic(path, (_HEADER + yaml.safe_dump(config, allow_unicode=True)).encode())
            return dg.DagsterInstance.from_config(str(home.dagster))
        except (yaml.YAMLError, ValidationError, dg.DagsterInvalidConfigError) as error:
            raise Refused(
                f"{path} is wrong: {excerpt(str(error))} Correct it or delete it."
            ) from None


def _merge(theirs: _ConfigFile, required: dict[str, Any]) -> dict[str, Any]:
    """Return the operator's settings, over the defaults and under those that Backline needs."""
    queue: dict[str, Any] = _QUEUE_DEFAULTS | theirs.run_coordinator.config.model_dump()
    ours = required.pop("tag_concurrency_limits")
    own_tags = {limit["key"] for limit in ours}
    others = [each for each in queue["tag_concurrency_limits"] if each.get("key") not in own_tags]
    queue["tag_concurrency_limits"] = ours + others
    coordinator = {"run_coordinator": _class("dagster.QueuedRunCoordinator", **queue)}
    return _DEFAULTS | theirs.model_dump() | required | coordinator


def _required(home: Home, limits: Sequence[RunLimit]) -> dict[str, Any]:
    settings, launcher = home.settings, _class("resources.runtime.launcher.Launcher")
    slots, backfill_runs = {each.kind: each.slots for each in limits}, _BACKFILL_RUNS_AT_ONCE
    if settings.broker_url:
        if not (find_spec("dagster_celery") and find_spec("redis")):
            raise MissingExtra("BACKLINE_BROKER_URL", "celery")
        # Each worker limits itself. This only keeps a long backlog out of Redis.
        slots |= {each.kind: settings.fleet_runs for each in limits if each.per_machine}
        backfill_runs = settings.fleet_runs
        queues = {each.kind: each.queue for each in limits}
        launcher = _class("resources.runtime.celery_launcher.CeleryLauncher", queues=queues)
    return {
        **_storage(home),
        "instance_class": {"module": __name__, "class": Instance.__name__},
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
            _class("dagster._core.storage.schedules.SqliteScheduleStorage", base_dir=folder),
        )
    return {"run_storage": runs, "event_log_storage": events, "schedule_storage": schedules}


def _class(path: str, **config: object) -> dict[str, Any]:
    module, name = path.rsplit(".", 1)
    return {"module": module, "class": name, "config": config}
