"""Sending long runs to Celery workers, and noticing those that no worker has."""

import json
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import dagster as dg
import redis
from dagster._core.launcher import LaunchRunContext
from dagster._core.storage.tags import PARTITION_NAME_TAG
from dagster._serdes import ConfigurableClassData
from dagster_celery.launcher import CeleryRunLauncher
from dagster_celery.tags import DAGSTER_CELERY_QUEUE_TAG, DAGSTER_CELERY_TASK_ID_TAG
from kombu.exceptions import OperationalError

from resources.home import open_home
from resources.runtime.dead_runs import has_worker
from resources.runtime.launcher import Launcher
from resources.runtime.tags import SLOTS_TAG
from resources.settings import Settings, load_settings
from resources.store import leases

QUEUES = MEDIA, MODEL = ("media", "model")
_TIMEOUTS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 5}
# With one step of priority, a queue is one Redis list of the same name.
CELERY_CONFIG = {"broker_transport_options": {"priority_steps": [0], "max_retries": 1, **_TIMEOUTS}}
# Five ticks of the rescue sensor, which renews the heartbeat of queued runs.
_SHORTEST_SILENCE = 25

# dagster-celery declares its task anew for every run.
warnings.filterwarnings("ignore", "Task name 'execute_job' is already registered")


class Broker:
    """What Redis knows of a run: that it waits in a queue, or was seen lately."""

    def __init__(self, settings: Settings) -> None:
        assert settings.broker_url
        self.url = settings.broker_url.get_secret_value()
        self.silence_seconds = int(max(settings.lease_seconds, _SHORTEST_SILENCE))
        self._redis = redis.Redis.from_url(self.url, **_TIMEOUTS)

    def heartbeat(self, run_id: str) -> None:
        with suppress(redis.RedisError):
            self._redis.set(_seen(run_id), 1, ex=self.silence_seconds)

    def put_first_if_few(self, queue: str, of_its_kind: int) -> None:
        """Move the newest run to the front if most of those that wait are of other kinds."""
        with suppress(redis.RedisError):
            if 2 * of_its_kind < self._redis.llen(queue):
                self._redis.lmove(queue, queue, "LEFT", "RIGHT")

    def missing(self, runs: Sequence[dg.DagsterRun]) -> list[dg.DagsterRun]:
        """Return the runs that are neither queued nor alive. While Redis is down, none are."""
        with suppress(redis.RedisError):
            queues: list[Any] = [self._redis.lrange(queue, 0, -1) for queue in QUEUES]
            waiting = {json.loads(each)["headers"]["id"] for queue in queues for each in queue}
            for run in runs:
                if run.tags.get(DAGSTER_CELERY_TASK_ID_TAG) in waiting:
                    self.heartbeat(run.run_id)
            return [run for run in runs if not self._redis.exists(_seen(run.run_id))]
        return []


class CeleryLauncher(Launcher):
    """Sends runs to Celery. The broker's URL comes from the settings, never `dagster.yaml`."""

    def __init__(self, inst_data: ConfigurableClassData, queues: Mapping[str, str]) -> None:
        super().__init__(inst_data=inst_data)
        self._queues = queues

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {"queues": {str: str}}

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]
    ) -> Self:
        return cls(inst_data, config_value["queues"])

    def queue_of(self, run: dg.DagsterRun) -> str | None:
        """Return None for commands and upkeep, which run beside the daemon."""
        # A backfill or Materialize has no slots tag, but its partition starts with the kind.
        partition = run.tags.get(PARTITION_NAME_TAG, "") if run.asset_selection else ""
        return self._queues.get(run.tags.get(SLOTS_TAG) or partition.partition("-")[0])

    def launch_run(self, context: LaunchRunContext) -> None:
        run, instance = context.dagster_run, self._instance
        if (queue := self.queue_of(run)) is None:
            return super().launch_run(context)
        tags = {DAGSTER_CELERY_QUEUE_TAG: queue}
        instance.add_run_tags(run.run_id, tags)
        try:
            self._celery.launch_run(
                context._replace(dagster_run=run.with_tags({**run.tags, **tags}))
            )
        except (OperationalError, redis.RedisError) as error:
            # It is closed as lost once Redis is back, and its item is launched again.
            note = f"Redis cannot be reached: {error} Another run follows when it is back."
            instance.report_engine_event(note, run)
        else:
            if kind := run.tags.get(SLOTS_TAG):
                sent = dg.RunsFilter(
                    statuses=[dg.DagsterRunStatus.STARTING], tags={SLOTS_TAG: kind}
                )
                self._broker.put_first_if_few(queue, instance.get_runs_count(sent))

    def terminate(self, run_id: str) -> bool:
        """Mark a run as canceling. Celery's revoke needs the broker, and cancels no item."""
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished or self.queue_of(run) is None:
            return super().terminate(run_id)
        self._instance.report_run_canceling(run)
        if not has_worker(run):
            self._instance.report_run_canceled(run, "It was terminated before a worker took it.")
        return True

    def lost_runs(self, records: Sequence[dg.RunRecord]) -> dict[str, bool]:
        runs = [each for each in records if DAGSTER_CELERY_QUEUE_TAG in each.dagster_run.tags]
        missing = {run.run_id for run in self._broker.missing([each.dagster_run for each in runs])}
        lately = time.time() - self._broker.silence_seconds
        return {
            (run_id := each.dagster_run.run_id): run_id in missing
            and each.update_timestamp.timestamp() < lately
            and not _holds_a_lease(run_id)
            for each in runs
        }

    @cached_property
    def _broker(self) -> Broker:
        return Broker(load_settings())

    @cached_property
    def _celery(self) -> CeleryRunLauncher:
        launcher = CeleryRunLauncher(MODEL, self._broker.url, config_source=CELERY_CONFIG)
        launcher.register_instance(self._instance)
        return launcher


def _seen(run_id: str) -> str:
    return f"backline:seen:{run_id}"


def _holds_a_lease(run_id: str) -> bool:
    """Return True if the run holds a lease. Such a run continues through a loss of Redis."""
    with open_home().store.read() as tx:
        lease = leases.find(tx, run_id)
    return lease is not None and lease.ended_at is None
