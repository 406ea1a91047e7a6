"""Starting runs: in this process, through the queue, or on the run server."""

import sys
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import dagster as dg
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run_iterator
from dagster._core.launcher import LaunchRunContext
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin
from dagster._core.remote_origin import (
    ManagedGrpcPythonEnvCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.storage.tags import GRPC_INFO_TAG, PARTITION_NAME_TAG
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._serdes import ConfigurableClassData

from resources.runtime import DEFINITIONS_MODULE, LOCATION, RELEASE_FOLDER
from resources.runtime.run_server import request_run
from resources.store.database import explained

_REPOSITORY = "__repository__"
_SILENT = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_here(
    instance: dg.DagsterInstance,
    job: dg.JobDefinition,
    run_id: str,
    partition: str | None,
    tags: Mapping[str, str],
) -> bool:
    """Execute a real run on this thread, and say whether it succeeded. The UI can show it later."""
    with explained("of Dagster's runs"):
        run = _create_run(instance, job, partition, tags, run_id=run_id, run_config=_SILENT)
        (last,) = deque(execute_run_iterator(InMemoryJob(job), run, instance), maxlen=1)
    return last.is_job_success


def queue_run(
    instance: dg.DagsterInstance, job: dg.JobDefinition, partition: str, tags: Mapping[str, str]
) -> None:
    """Create a run and put it in the daemon's queue."""
    origin = JobPythonOrigin(job.name, code_origin())
    run = _create_run(instance, job, partition, tags, job_code_origin=origin)
    instance.submit_run(run.run_id, cast(Any, None))  # The queue needs no workspace.


def code_origin() -> RepositoryPythonOrigin:
    """Return where a run's process finds the definitions, as the code server of `up` names it."""
    pointer = ModuleCodePointer(DEFINITIONS_MODULE, "defs", RELEASE_FOLDER)
    return RepositoryPythonOrigin(sys.executable, pointer, entry_point=["dagster"])


def _create_run(
    instance: dg.DagsterInstance,
    job: dg.JobDefinition,
    partition: str | None,
    tags: Mapping[str, str],
    **options: Any,
) -> dg.DagsterRun:
    code = LoadableTargetOrigin(executable_path=sys.executable, module_name=DEFINITIONS_MODULE)
    location = ManagedGrpcPythonEnvCodeLocationOrigin(code, LOCATION)
    tags = {**job.run_tags, **tags}
    return instance.create_run_for_job(
        job,
        tags={**tags, PARTITION_NAME_TAG: partition} if partition else tags,
        remote_job_origin=RemoteJobOrigin(RemoteRepositoryOrigin(location, _REPOSITORY), job.name),
        **options,
    )


class Launcher(dg.DefaultRunLauncher):
    """Starts runs on the run server, or without one as the default launcher does.

    It can also terminate a run that a foreground command started.
    """

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]
    ) -> Self:
        return cls(inst_data=inst_data)

    def launch_run(self, context: LaunchRunContext) -> None:
        if not request_run(Path(self._instance.root_directory), context.dagster_run.run_id):
            super().launch_run(context)

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished or GRPC_INFO_TAG in run.tags:
            return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
        self._instance.report_run_canceling(run)  # The thread executor watches the status.
        return True

    def lost_runs(self, records: Sequence[dg.RunRecord]) -> dict[str, bool]:
        """Return, for each run that was sent to a remote worker, whether it was lost."""
        return {}
