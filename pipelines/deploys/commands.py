"""Staging a deployment, and what a person can do to one."""

import re
from typing import Any

import sqlalchemy as sa

from pipelines.core.kind import Belongings, RetryRequest
from pipelines.deploys.records import Deployment, Service
from pipelines.deploys.signals import Fault
from pipelines.deploys.states import CANCELABLE, DEPLOYMENT, DeployState
from pipelines.deploys.tables import deploy_samples, deployments
from resources import clock
from resources.digest import digest
from resources.errors import Refused
from resources.git import Repository
from resources.home import Home
from resources.limits.holds import Hold
from resources.store.machines import move
from resources.store.tables import Row, deleted_items
from resources.system.platform import refuse_on_windows
from resources.text import printable
from resources.translation import _


def stage(home: Home, ref: str, *, task_id: str | None = None, bug_id: str | None = None) -> str:
    """Return the deployment's id. Asking again for the one under way gives that one."""
    refuse_on_windows("Deploys")
    with home.store.read() as tx:
        service = Service.load(tx)
    if service is None or not service.is_supervised:
        config = service.config_path if service else "CONFIG"
        raise Refused(f"No supervisor runs on this home. Start `backline supervise {config}`.")
    repo = Repository.open(service.policy.repo)
    if (commit := repo.find(ref)) is None:
        raise Refused(
            _(
                "{repo} has no commit, branch or tag named {ref}.",
                repo=repo.root,
                ref=repr(printable(ref)),
            )
        )
    branch = _branch_of(repo, ref, commit)
    with home.store.write() as tx:
        service = Service.load(tx, lock=True) or service
        if other := Deployment.current(tx):
            if other.state is not DeployState.BLOCKED and other.commit_id == commit:
                return other.id
            _make_way(tx, other)
        row = DEPLOYMENT.new_row(
            f"deploy-{digest(commit, clock.now().isoformat())}",
            title=printable(commit[:12] if commit.startswith(ref) else f"{ref} ({commit[:12]})"),
            ref=printable(ref),
            commit_id=commit,
            branch=branch,
            previous=service.live.model_dump(),
            task_id=task_id,
            bug_id=bug_id,
        )
        tx.execute(deployments.insert(), row)
        return str(row["id"])


def _branch_of(repo: Repository, ref: str, commit: str) -> str | None:
    """Where a revert would go: not to a branch that merely began after the commit."""
    holding, current = repo.branches_with(commit), repo.current_branch()
    named = re.split("[~^]", ref.removeprefix("refs/heads/"))[0]
    likeliest = (current if named in ("HEAD", "@") else named, "main", "master", current)
    only = holding[0] if len(holding) == 1 and not holding[0].startswith("backline/") else None
    return next((name for name in likeliest if name in holding), only)


def _make_way(tx: sa.Connection, other: Deployment) -> None:
    """One that is blocked with the old release serving, and nothing to undo, gives way."""
    if other.state is not DeployState.BLOCKED:
        raise Refused(
            _("{id} is {state}, and one deployment runs at a time.", id=other.id, state=other.state)
        )
    if other.reason == "rollback_failed":
        raise Refused(_("The rollback of {id} failed. Resume or cancel it first.", id=other.id))
    why = {"reason": "canceled", "message": "A later deployment took its place."}
    move(tx, DEPLOYMENT, other.id, other.state, DeployState.CANCELED, **why)


def save(tx: sa.Connection, deployment_id: str, **values: Any) -> None:
    tx.execute(deployments.update().filter_by(id=deployment_id), values)


def cancel(tx: sa.Connection, row: Row) -> None:
    """Before the cutover, drop it. After, bring the previous release back. Nothing is reverted."""
    if row.state in CANCELABLE:
        move(tx, DEPLOYMENT, row.id, row.state, DeployState.CANCELED, reason="canceled")
    elif row.state == DeployState.MONITORING:
        fault = Fault(reason="canceled", message="A person canceled it.").model_dump()
        move(tx, DEPLOYMENT, row.id, row.state, DeployState.ANOMALY, fault=fault)
    else:
        raise Refused(
            _(
                "{id} is {state}, which cannot be stopped. Try again in a moment.",
                id=row.id,
                state=row.state,
            )
        )


def retry(tx: sa.Connection, row: Row, _request: RetryRequest) -> bool:
    deployment = Deployment.load(tx, row.id)
    if deployment.state is DeployState.BLOCKED:
        move(tx, DEPLOYMENT, row.id, row.state, deployment.resume_to or DeployState.STAGED)
    return False


def delete(tx: sa.Connection, _home: Home, row: Row) -> Belongings:
    """Delete a deployment's samples, unless the supervisor or self-repair still reads it."""
    deployment, service = Deployment.load(tx, row.id), Service.load(tx)
    current = Deployment.current(tx)
    if current and current.id == row.id:
        raise Refused(_("{id} has not ended. Cancel it first, or wait for its end.", id=row.id))
    if service and service.live.name == row.id:
        raise Refused(_("{id} is live. It can be deleted once another has replaced it.", id=row.id))
    if current and current.previous.name == row.id:
        message = _(
            "A rollback of {other} needs {id}. Wait for it to end.", other=current.id, id=row.id
        )
        raise Refused(message)
    task_is_gone = sa.exists().where(deleted_items.c.id == deployment.task_id)
    if deployment.task_id and not tx.scalar(sa.select(task_is_gone)):
        message = _(
            "Without {id}, the fix of {task} would be deployed again. Delete that task first.",
            id=row.id,
            task=deployment.task_id,
        )
        raise Refused(message)
    tx.execute(deploy_samples.delete().filter_by(deployment_id=row.id))
    return Belongings()


def hold(tx: sa.Connection, deployment_id: str) -> Hold | None:
    columns = deployments.c["state", "reason", "message", "next_action"]
    said = sa.select(*columns).filter_by(id=deployment_id)
    row, service = tx.execute(said).one(), Service.load(tx)
    if row.state == DeployState.BLOCKED:
        return Hold.of(row)
    if service and service.is_silent and (current := Deployment.current(tx)):
        action = f"Start `backline supervise {service.config_path}`."
        down = Hold("supervisor_down", "Its supervisor has stopped.", next_action=action)
        return down if current.id == deployment_id else None
    return None
