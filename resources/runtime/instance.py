"""The home's Dagster instance, which the command line, the daemon and the UI all share."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from filelock import FileLock

from resources import clock
from resources.home import Home
from resources.runtime import literal_paths
from resources.runtime.history import add_indexes
from resources.runtime.instance_config import RunLimit, set_variables, write_config, wrong_config
from resources.runtime.tags import REASON_TAG, STATE_TAG
from resources.store.damage import DAGSTER_LOCK, dagster_damage
from resources.store.database import Damaged
from resources.store.leases import kill_frozen_workers

literal_paths.install()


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


@dataclass(frozen=True)
class Reminder:
    """Says when a tick is to do work that reads a whole table, and so is done only now and then."""

    instance: dg.DagsterInstance
    name: str
    every: timedelta

    def is_due(self) -> bool:
        since = clock.now().timestamp() - Cursor(self.instance, self.name).get()
        return not 0 <= since < self.every.total_seconds()

    def done(self) -> None:
        Cursor(self.instance, self.name).set(int(clock.now().timestamp()))


def is_turned_off(instance: dg.DagsterInstance, name: str) -> bool:
    """Whether a person has stopped this sensor or schedule."""
    states = instance.all_instigator_state()
    return any(each.instigator_name == name and not each.is_running for each in states)


def schedule_start(instance: dg.DagsterInstance, name: str) -> datetime | None:
    """Return when a schedule was turned on, or first seen. It catches up on no earlier tick."""
    for each in instance.all_instigator_state():
        start = getattr(each.instigator_data, "start_timestamp", None)
        if each.instigator_name == name and start:
            return datetime.fromtimestamp(start, UTC)
    return None


def open_instance(home: Home, limits: Sequence[RunLimit]) -> dg.DagsterInstance:
    write_config(home, limits)
    return _open(home)


def open_if_created(home: Home) -> dg.DagsterInstance | None:
    """Open the instance as it was last configured. A home that has never run anything has none."""
    if not (home.dagster / "dagster.yaml").exists():
        return None
    set_variables(home)
    return _open(home)


@contextmanager
def using_storage(home: Home) -> Iterator[None]:
    """Free Dagster's files from a frozen worker, and explain any error by one that is damaged."""
    try:
        kill_frozen_workers(home.store, home.path)
        yield
    except Exception as error:
        if not home.settings.database_url and (found := dagster_damage(home.path)):
            raise Damaged(*found) from error
        raise


def _open(home: Home) -> dg.DagsterInstance:
    # Dagster's storages create their tables without a lock of their own.
    with using_storage(home), FileLock(home.path / DAGSTER_LOCK), home.store.alone("dagster"):
        try:
            instance = dg.DagsterInstance.from_config(str(home.dagster))
        except dg.DagsterInvalidConfigError as error:
            raise wrong_config(home, error) from None
        add_indexes(instance)
        return instance
