"""A Celery worker that gives each run a process of its own."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from celery import Celery, signals
from celery.exceptions import Reject
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import unpack_value
from dagster_celery.config import TASK_EXECUTE_JOB_NAME

from resources.home import Home
from resources.runtime.celery_launcher import CELERY_CONFIG, Broker
from resources.system.managed_process import ManagedProcess

_BEAT_SECONDS = 1
# Long enough for a run to save the replies that are nearly here and free its item.
_STOP_SECONDS = 10


class Worker:
    """A Celery worker. `on_run_death` is called when a run's process is killed or crashes."""

    def __init__(
        self, home: Home, say: Callable[[str], None], on_run_death: Callable[[], object]
    ) -> None:
        self._home = home
        self._say = say
        self._on_run_death = on_run_death
        self._broker = Broker(home.settings)
        self._stopping = threading.Event()

    def serve(self, queues: Sequence[str], concurrency: int) -> int:
        """Take runs until Ctrl-C or SIGTERM, and return the exit code."""
        app = Celery(broker=self._broker.url)
        app.conf.update(
            CELERY_CONFIG,
            # Together: take no run before there is room for it, since another worker may have.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            broker_connection_max_retries=None,
            worker_enable_remote_control=False,
        )

        def execute_job(execute_job_args_packed: Any) -> None:
            self._execute(unpack_value(execute_job_args_packed, ExecuteRunArgs).run_id)

        # In place of dagster-celery's task, which would execute the run in this very process.
        app.task(execute_job, name=TASK_EXECUTE_JOB_NAME, shared=False)
        ready = f"The worker is ready for {' and '.join(queues)} runs, {concurrency} at once."
        signals.worker_ready.connect(lambda **_: self._say(ready), weak=False)
        signals.worker_shutting_down.connect(lambda **_: self._stopping.set(), weak=False)
        worker = app.Worker(
            hostname=f"{os.getpid()}@{socket.gethostname()}",
            queues=queues,
            pool_cls="threads",
            concurrency=concurrency,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
        return 0 if self._stopping.is_set() else int(worker.exitcode or 0)

    def _execute(self, run_id: str) -> None:
        if self._stopping.is_set():
            raise Reject(requeue=True)
        self._say(f"Run {run_id} starts.")
        with ManagedProcess(
            (sys.executable, "-P", "-m", "resources.runtime.execute_run", run_id),
            env=self._home.own_environment(),
            cwd=self._home.dagster,
            stderr=sys.stderr.fileno(),
            grace_seconds=_STOP_SECONDS,
        ) as child:
            while child.process.poll() is None and not self._stopping.is_set():
                self._broker.heartbeat(run_id)
                child.wait(_BEAT_SECONDS)
        if code := child.process.returncode:
            self._say(f"Run {run_id} died with code {code}.")
            self._on_run_death()
        else:
            self._say(f"Run {run_id} has ended.")
