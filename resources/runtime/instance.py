"""The home's Dagster instance, which the command line, the daemon and the UI all share."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import dagster as dg
import yaml
from dagster._core.instance.ref import InstanceRef
from filelock import FileLock

from resources.errors import MissingExtra
from resources.home import Home
from resources.store.database import postgres_url
from resources.system.files import write_atomic

# The URL may hold a password, so `dagster.yaml` names this variable instead.
_URL_VARIABLE = "BACKLINE_DAGSTER_DATABASE_URL"
_HEADER = "# Written by Backline at every start. Changes here do not last.\n"
# Not the tag of the kind, which a re-executed cancel would inherit, and then wait for a slot.
SLOTS_TAG = "backline/slots"
# A backfill's runs come from no job of ours, and would otherwise all start at once.
BACKFILL_TAG = "dagster/backfill"
_BACKFILL_RUNS_AT_ONCE = 2
# A run stays queued for about a minute while the code server is down, and only then fails.
_DEQUEUE_RETRIES, _DEQUEUE_RETRY_SECONDS = 12, 5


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
    path, content = (
        home.dagster / "dagster.yaml",
        (_HEADER + yaml.safe_dump(_config(home, limits))).encode(),
    )
    home.dagster.mkdir(exist_ok=True)
    # Dagster's storages create their tables without a lock of their own.
    with FileLock(home.dagster / "create.lock"), home.store.alone("dagster"):
        written = None
        with suppress(FileNotFoundError):
            written = path.read_bytes()
        if written != content:
            write_atomic(path, content)
        return dg.DagsterInstance.from_config(str(home.dagster))


def _config(home: Home, limits: Sequence[RunLimit]) -> dict[str, Any]:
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
        "python_logs": {"python_log_level": "INFO"},
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        # Each run has one log file of ours, under retention. Dagster would keep its own for ever.
        "compute_logs": _class(
            "dagster._core.storage.noop_compute_log_manager.NoOpComputeLogManager"
        ),
        "run_launcher": launcher,
        "run_coordinator": _class(
            "dagster.QueuedRunCoordinator",
            # Long work is limited by kind, so that a cancel or a report never queues behind it.
            max_concurrent_runs=-1,
            tag_concurrency_limits=[
                *({"key": SLOTS_TAG, "value": kind, "limit": n} for kind, n in slots.items()),
                {"key": BACKFILL_TAG, "limit": backfill_runs},
            ],
            dequeue_interval_seconds=1,
            max_user_code_failure_retries=_DEQUEUE_RETRIES,
            user_code_failure_retry_delay=_DEQUEUE_RETRY_SECONDS,
        ),
        "retention": {
            "sensor": {"purge_after_days": {"skipped": 1, "success": 30, "failure": 30}},
            "schedule": {"purge_after_days": 90},
        },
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
