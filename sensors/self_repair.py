"""The `mend` sensor: a `core_engine` bug gets a task, and its merged fix gets a deployment."""

from collections.abc import Iterator

import dagster as dg
import sqlalchemy as sa

from pipelines.agent_org import commands as tasks
from pipelines.agent_org.records import CORE_ENGINE, GIVEN_UP, Bug, Task
from pipelines.agent_org.request import TaskRequest
from pipelines.agent_org.root_cause import bugs as bug_records
from pipelines.agent_org.states import TaskState
from pipelines.agent_org.tables import bugs, org_tasks
from pipelines.core.errors import skipping_errors
from pipelines.deploys import commands as deploys
from pipelines.deploys.config import Policy
from pipelines.deploys.records import Deployment, Service
from pipelines.deploys.tables import deployments
from resources.errors import Refused
from resources.home import Home
from sensors.work_in_runs import sensor_with_job

TRIES_PER_BUG = 3
_IS_ENGINE_BUG = bugs.c.category == CORE_ENGINE


def _find(home: Home, _instance: dg.DagsterInstance) -> list[str]:
    with home.store.read() as tx:
        if (service := _repairing_service(tx)) is None:
            return []
        fix = _fix_to_deploy(tx, service.policy)
        return [*([fix.id] if fix else []), *(bug.id for bug in _bugs_to_fix(tx, service))]


def _repair(home: Home, _instance: dg.DagsterInstance) -> list[str]:
    with home.store.read() as tx:
        service = _repairing_service(tx)
    notes: list[str] = []
    for work in (
        (_deploy_a_fix(home, service.policy), _open_tasks(home, service)) if service else ()
    ):
        try:
            notes += work
        except Refused as refusal:
            notes.append(f"Waiting. {refusal}")
    return notes


self_repair = sensor_with_job(
    "mend",
    "repair_engine",
    "Opens a task for each core_engine bug, and deploys its fix. Off without `[mend]`.",
    find=_find,
    do=_repair,
)


def _repairing_service(tx: sa.Connection) -> Service | None:
    service = Service.load(tx)
    return service if service and service.policy.mend and service.mending_since else None


def _fix_to_deploy(tx: sa.Connection, policy: Policy) -> Task | None:
    undeployed = (
        sa.select(org_tasks.c.id)
        .join(bugs, bugs.c.id == org_tasks.c.bug_id)
        .where(org_tasks.c.state == TaskState.DONE, org_tasks.c.merged, _IS_ENGINE_BUG)
        .where(~sa.exists().where(deployments.c.task_id == org_tasks.c.id))
        .order_by(org_tasks.c.updated_at)
    )
    fixes = [Task.load(tx, task_id) for task_id in tx.scalars(undeployed).all()]
    fix = next((task for task in fixes if task.request.repo == policy.repo), None)
    return None if fix is None or Deployment.current(tx) else fix


def _bugs_to_fix(tx: sa.Connection, service: Service) -> list[Bug]:
    # A crash of the engine is a bug in Backline, whatever service is deployed.
    sources = ["rollback", "human", *(["engine"] if service.policy.itself else [])]
    return Bug.find(
        tx,
        _IS_ENGINE_BUG,
        bugs.c.source.in_(sources),
        bugs.c.created_at >= service.mending_since,
        bugs.c.reason.is_(None),
        ~sa.exists().where(org_tasks.c.bug_id == bugs.c.id),
    )


def _deploy_a_fix(home: Home, policy: Policy) -> Iterator[str]:
    with home.store.read() as tx:
        if (fix := _fix_to_deploy(tx, policy)) is None:
            return
        first_bug = _first_bug(tx, fix.bug_id or "")
    # The branch, not the fix's commit: that may be older than what is live by now.
    ref = fix.request.base_branch or fix.head
    yield f"Staged {deploys.stage(home, ref, task_id=fix.id, bug_id=first_bug)}."


def _open_tasks(home: Home, service: Service) -> Iterator[str]:
    repo, how = service.policy.repo, service.policy.mend
    assert how
    with home.store.read() as tx:
        found = [(bug, _reason_to_give_up(tx, bug)) for bug in _bugs_to_fix(tx, service)]
    for bug, reason in found:
        if reason:
            with home.store.write() as tx:
                bug_records.save(tx, bug.id, reason=GIVEN_UP, message=reason)
            yield f"Gave up on {bug.id}. {reason}"
            continue
        goal = f"Mend {bug.id}: {bug.text}"[:40_000]
        with skipping_errors(bug.id):
            try:
                request = TaskRequest(goal=goal, repo=repo, merge=True, **how.model_dump())
                yield f"Opened {tasks.submit(home, request, bug_id=bug.id).id}."
            except Refused as refusal:
                yield f"Waiting. {refusal}"


def _reason_to_give_up(tx: sa.Connection, bug: Bug) -> str | None:
    first = _first_bug(tx, bug.id)
    if len(Deployment.find(tx, deployments.c.bug_id == first)) >= TRIES_PER_BUG:
        return f"{TRIES_PER_BUG} fixes of {first} were rolled back, so no more are tried."
    if bug.source == "engine" and bug.task_id and Task.load(tx, bug.task_id).bug_id:
        return "It came up while another bug was being fixed, and fixing it could repeat for ever."
    return None


def _first_bug(tx: sa.Connection, bug_id: str) -> str:
    """Return the original bug. A rollback's bug counts as a failure to fix that one."""
    its_cause = sa.select(deployments.c.bug_id).filter_by(rollback_bug_id=bug_id)
    return tx.scalar(its_cause) or bug_id
