"""The process of one run: forked by the run server, or started by a worker with the run's id."""

import sys
from importlib import import_module

import dagster as dg
from dagster._cli.api import _execute_run_command_body
from dagster._utils.hosted_user_process import recon_repository_from_origin
from dagster._utils.interrupts import capture_interrupts

from resources.runtime import DEFINITIONS_MODULE, literal_paths
from resources.runtime.dead_runs import tag_worker
from resources.runtime.launcher import code_origin

literal_paths.install()


def load_definitions() -> dg.RepositoryDefinition:
    """Load every job and build its snapshot, which Dagster keeps for the runs forked from here."""
    repository = recon_repository_from_origin(code_origin()).get_definition()
    for job in repository.get_all_jobs():
        job.get_job_snapshot_id()
    return repository


def execute(run_id: str) -> None:
    # First, or Dagster would look for it where the daemon's release is.
    import_module(DEFINITIONS_MODULE)
    with dg.DagsterInstance.get() as instance, capture_interrupts():
        run = instance.get_run_by_id(run_id)
        # Redis can deliver a message again, and a run can be closed while it waits.
        if run and run.status is dg.DagsterRunStatus.STARTING:
            tag_worker(instance, run_id)
            _execute_run_command_body(run_id, instance, lambda _event: None, False)


if __name__ == "__main__":
    execute(sys.argv[1])
