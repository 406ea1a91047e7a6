"""Dagster's webserver as an ASGI application, which its own command would serve unguarded."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster_webserver import cli
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.types import ASGIApp

_POLL_MILLISECONDS = 2000


@contextmanager
def dagster_app(instance: dg.DagsterInstance, workspace_file: str) -> Iterator[ASGIApp]:
    instance.optimize_for_webserver(
        cli.DEFAULT_DB_STATEMENT_TIMEOUT, cli.DEFAULT_POOL_RECYCLE, cli.DEFAULT_POOL_MAX_OVERFLOW
    )
    target = WorkspaceFileTarget(paths=[workspace_file])
    with WorkspaceProcessContext(instance, target, version=dg.__version__) as workspace:
        yield create_app_from_workspace_process_context(workspace, "", _POLL_MILLISECONDS)
