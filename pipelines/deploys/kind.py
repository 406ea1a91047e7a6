"""The deploy kind. No Dagster run works on it: the supervisor moves its items."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Kind, Lifecycle, Progress
from pipelines.deploys import commands
from pipelines.deploys.records import Deployment, Service
from pipelines.deploys.states import DEPLOYMENT, EXIT_CODES, UNDER_WAY, DeployState
from pipelines.deploys.tables import deploy_samples, deployments

_SAMPLES_SHOWN = 100


def _details(tx: sa.Connection, deployment_id: str) -> Mapping[str, Any]:
    deployment, service = Deployment.load(tx, deployment_id), Service.load(tx)
    its = deploy_samples.select().filter_by(deployment_id=deployment_id)
    samples = tx.execute(its.order_by(deploy_samples.c.id.desc()).limit(_SAMPLES_SHOWN)).all()
    told = {"ref", "branch", "cutover_at", "watched_seconds", "revert_commit", "revert_branch"}
    links = {"task_id", "bug_id", "rollback_bug_id"}
    return {
        **deployment.model_dump(mode="json", include=told | links),
        "commit": deployment.commit_id,
        "previous_commit": deployment.previous.commit,
        "is_live": service is not None and service.live == deployment.release,
        "checks": [check.model_dump() for check in deployment.checks or ()],
        "rollback_reason": deployment.fault.model_dump() if deployment.fault else None,
        "samples": [
            {"at": row.at.isoformat(), "source": row.source, **row.signals}
            for row in reversed(samples)
        ],
    }


def _progress(tx: sa.Connection, _ids: Collection[str]) -> Progress | None:
    deployment, service = Deployment.current(tx), Service.load(tx)
    if not (deployment and service and deployment.state is DeployState.MONITORING):
        return None
    share = min(deployment.watched_seconds / service.policy.window_seconds, 1)
    return Progress(share, f"{share:.0%} of the window. Ctrl-C only stops following it")


def _cutover_times(since: datetime) -> sa.Select[str, datetime, datetime]:
    rows = deployments.c
    times = rows.created_at.label("started_at"), rows.cutover_at.label("ended_at")
    return sa.select(sa.literal("to cutover").label("step"), *times).where(rows.cutover_at >= since)


DEPLOYS: Kind = Kind(
    name="deploy",
    machine=DEPLOYMENT,
    active=frozenset((*UNDER_WAY, DeployState.BLOCKED)),
    exit_codes={str(state): code for state, code in EXIT_CODES.items()},
    lifecycle=Lifecycle(
        ready=lambda: sa.literal(False),
        retry=commands.retry,
        cancel=commands.cancel,
        fail=lambda tx, row, failure: None,
        details=_details,
        hold=commands.hold,
        may_hold=lambda: deployments.c.state.in_(DEPLOYS.active),
        delete=commands.delete,
        progress=_progress,
        step_times=_cutover_times,
    ),
    runs=None,
    needs_linux="Deploys",
    texts=lambda row: [row.branch, row.commit_id],
)
KINDS = [DEPLOYS]
