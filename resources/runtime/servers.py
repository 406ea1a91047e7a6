"""Changes to Dagster's code server and daemon that spare them repeated work while they idle."""

from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._grpc import impl


def share_with_ticks(instance: dg.DagsterInstance) -> None:
    """Make this code server give sensors an open instance, where it would open one for each tick.

    A tick that the daemon of another instance asks for still opens that one.
    """

    def context(ref: InstanceRef | None, **options: Any) -> dg.SensorEvaluationContext:
        shared = instance if ref == instance.get_ref() else None
        return dg.SensorEvaluationContext(ref, instance=shared, **options)

    vars(impl)["SensorEvaluationContext"] = context


def refresh_only_after_errors() -> None:
    """Keep this daemon from fetching all definitions again each minute, unless that has failed.

    They change only with a new code server, which the daemon notices within a second anyway.
    """
    refresh = WorkspaceProcessContext.refresh_workspace

    def refresh_if_failed(workspace: WorkspaceProcessContext) -> None:
        entries = workspace.get_current_workspace().code_location_entries
        if any(entry.load_error for entry in entries.values()):
            refresh(workspace)

    WorkspaceProcessContext.refresh_workspace = refresh_if_failed  # type: ignore[method-assign,assignment]
