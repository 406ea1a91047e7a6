"""Starting runs in this process, and letting the UI terminate those too."""

import sys
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Self

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run_iterator
from dagster._core.remote_origin import (
    ManagedGrpcPythonEnvCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.storage.tags import GRPC_INFO_TAG, PARTITION_NAME_TAG
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._serdes import ConfigurableClassData

from resources.store.database import explained

LOCATION = "backline"
DEFINITIONS_MODULE = "backline.definitions"
DAEMON_MODULE = "dagster._daemon"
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
    code = LoadableTargetOrigin(executable_path=sys.executable, module_name=DEFINITIONS_MODULE)
    location = ManagedGrpcPythonEnvCodeLocationOrigin(code, LOCATION)
    tags = {**job.run_tags, **tags}
    with explained("of Dagster's runs"):
        run = instance.create_run_for_job(
            job,
            run_id=run_id,
            run_config=_SILENT,
            tags={**tags, PARTITION_NAME_TAG: partition} if partition else tags,
            remote_job_origin=RemoteJobOrigin(
                RemoteRepositoryOrigin(location, _REPOSITORY), job.name
            ),
        )
        (last,) = deque(execute_run_iterator(InMemoryJob(job), run, instance), maxlen=1)
    return last.is_job_success


class Launcher(dg.DefaultRunLauncher):
    """The default launcher, but able to terminate a run that a foreground command started."""

    @classmethod
    def from_config_value(
        cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]
    ) -> Self:
        return cls(inst_data=inst_data)

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or run.is_finished or GRPC_INFO_TAG in run.tags:
            return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
        self._instance.report_run_canceling(run)  # The thread executor watches the status.
        return True

    def lost_runs(self, records: Sequence[dg.RunRecord]) -> dict[str, bool]:
        """Return, for each run that was sent to a remote worker, whether it was lost."""
        return {}
