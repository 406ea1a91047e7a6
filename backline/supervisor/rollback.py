"""Rolls a deployment back. Service is restored first; the revert and the bug record follow."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from backline.supervisor import checks
from backline.supervisor.context import SupervisorContext, record_live
from pipelines.agent_org.root_cause.bugs import record_engine_bug
from pipelines.deploys import commands
from pipelines.deploys.records import Deployment, Release, ReleaseCheck
from pipelines.deploys.signals import Fault
from pipelines.deploys.states import DEPLOYMENT, DeployState
from pipelines.deploys.tables import deployments
from resources.errors import BacklineError, WorkError
from resources.fault_points import Point, around
from resources.git import BranchMoved, Repository, WouldTouchWork
from resources.store.database import StoreError
from resources.store.machines import move

# After these faults the release is unresponsive, so a full drain would only extend the outage.
_UNRESPONSIVE_REASONS = ("process_exits", "health_probes")
_REVERT = "revert"
_REVERT_TRIES = 5


def roll_back_candidate(context: SupervisorContext, deployment: Deployment) -> None:
    """Roll back a candidate that failed its checks (path A)."""
    _revert_and_end(context, deployment, "The live release was never touched.")


def roll_back_live(context: SupervisorContext, deployment: Deployment) -> None:
    """Roll back a live release after an anomaly (path B)."""
    live, previous = context.live, deployment.previous
    _save_live(context, previous)
    if (check := _restore_previous(context, deployment)).passed:
        return _revert_and_end(context, deployment, "The previous release is serving again.")
    if live.serves(previous):
        service = f"{previous.commit[:12]} is serving"
    elif live.switch_to(deployment.release, context.check_interrupted).passed:
        _save_live(context, deployment.release)  # A suspect release is better than none.
        service = f"{deployment.commit_id[:12]} is serving"
    else:
        live.start_in_background(previous)
        service = f"The service is down, and {previous.commit[:12]} keeps being restarted"
    log = context.releases.log_path(previous)
    message = f"the previous release did not come back. {check.message} {service}. See {log}."
    return _fail(context, deployment, message, "release")


def block(context: SupervisorContext, deployment: Deployment, why: str) -> None:
    _fail(context, deployment, f"{why} Fix that.", "mechanism")


def _save_live(context: SupervisorContext, live: Release) -> None:
    with context.home.store.write() as tx:
        record_live(tx, live)


def _restore_previous(context: SupervisorContext, deployment: Deployment) -> ReleaseCheck:
    live, previous, check_stop = context.live, deployment.previous, context.check_interrupted
    if not live.serves(previous):
        try:
            context.releases.ensure_installed(previous, check_stop)
        except BacklineError as error:
            return ReleaseCheck(name="install", passed=False, message=str(error))
        is_down = _fault(deployment).reason in _UNRESPONSIVE_REASONS
        with context.drained(5 if is_down else context.config.drain_seconds):
            if not (check := live.switch_to(previous, check_stop, must_abort=is_down)).passed:
                return check
    if (instance := live.instance(live.status())) is None:
        return ReleaseCheck(name="process_alive", passed=False, message="It exited.")
    # Backline's canary gets a trial home: in the real one it would leave a song and pay for it.
    releases, is_itself = context.releases, context.config.itself
    env = (releases.trial_environment if is_itself else releases.live_environment)(instance.port)
    return list(checks.run_checks(context.config, releases, instance, env, check_stop))[-1][0]


def _revert_and_end(context: SupervisorContext, deployment: Deployment, service: str) -> None:
    def save_intent(commit: str) -> None:
        with context.home.store.write() as tx:
            commands.save(tx, deployment.id, revert_commit=commit)

    fault, branch, outcome = _fault(deployment), None, "Nothing was reverted."
    with context.home.store.read() as tx:
        attempts = Deployment.find(tx, deployments.c.commit_id == deployment.commit_id)
    intended = [each.revert_commit for each in attempts if each.revert_commit]
    try:
        if fault.reason != "canceled":
            branch, outcome = revert(context.releases.repo, deployment, intended, save_intent)
    except StoreError:
        raise
    except BacklineError as error:
        if deployment.resumed_from != _REVERT:
            message = f"{str(error).rstrip('.')}. The service is up. {service} Revert it yourself."
            return _fail(context, deployment, message, _REVERT)
        outcome = "The revert was left to the person who resumed."
    message = f"{fault.message} {service} {outcome}"
    ended = {"reason": fault.reason, "message": message, "revert_branch": branch}
    return _end(context, deployment, DeployState.ROLLED_BACK, **ended)


def _fail(context: SupervisorContext, deployment: Deployment, what: str, part: str) -> None:
    values = {
        "reason": "rollback_failed",
        "message": f"The rollback mechanism itself failed, so there is no code to review: {what} "
        "No deploys run until this one is resumed.",
        "next_action": "Then run `backline resume {id}`.",
        "resume_to": deployment.state,
        "resumed_from": part,
    }
    _end(context, deployment, DeployState.ROLLBACK_FAILED, DeployState.BLOCKED, **values)


def _end(
    context: SupervisorContext, deployment: Deployment, *path: DeployState, **values: Any
) -> None:
    fault = _fault(deployment)
    with context.home.store.write() as tx:
        if fault.reason != "canceled":
            signals = fault.model_dump(exclude={"output"})
            bug_id = record_engine_bug(tx, "rollback", _bug_text(deployment), signals=signals)
            commands.save(tx, deployment.id, rollback_bug_id=bug_id)
        for old, new in pairwise([deployment.state, *path]):
            move(tx, DEPLOYMENT, deployment.id, old, new, **values)
    context.log_move(deployment, path[-1], values)


def _bug_text(deployment: Deployment) -> str:
    fault, bad = _fault(deployment), deployment.commit_id[:12]
    return (
        f"{bad} was rolled back. {fault.message}\n\n"
        f"`git diff {deployment.previous.commit[:12]} {bad}` shows the change of {deployment.id}. "
        "It has to be made again without this fault.\n\n"
        f"Its last output:\n{fault.output or '(none)'}"
    )


def _fault(deployment: Deployment) -> Fault:
    assert deployment.fault is not None, f"{deployment.id} has nothing to be rolled back for"
    return deployment.fault


def revert(
    repo: Repository,
    deployment: Deployment,
    intended: Sequence[str],
    save_intent: Callable[[str], None],
) -> tuple[str | None, str]:
    """Undo all that the deployment added to the previous release, and nothing that came later.

    Returns the revert's branch, None if there was nothing to revert, and a message.
    `save_intent` stores the revert's commit before a branch is moved, so it is never made twice.
    `intended` holds those stored so far for this commit, by earlier deployments of it too.
    """
    bad, own_branch = deployment.commit_id, f"backline/revert-{deployment.id}"
    good = repo.merge_base(deployment.previous.commit, bad)
    if good is None or good == bad:
        return None, "It added no commit to the previous release, so none was reverted."
    body = [f"This reverts commit {bad}, rolled back in {deployment.id}:", *repo.log(good, bad)]
    message = "\n".join([f"Revert {bad[:12]}\n", *body[:50]])
    made = [commit for commit in intended if repo.find(commit)]
    for _ in range(_REVERT_TRIES):
        tip = deployment.branch and repo.find(f"refs/heads/{deployment.branch}")
        if tip and any(repo.is_ancestor(commit, tip) for commit in made):
            return deployment.branch, f"The change was reverted on {deployment.branch}."
        branch = deployment.branch if tip and repo.is_ancestor(bad, tip) else None
        onto = tip if tip and branch else bad
        undone = repo.revert(good, bad, onto, message)
        if undone.conflicts:
            files = ", ".join(undone.conflicts[:10])
            what = f"the revert of {bad[:12]} on {branch}"
            raise WorkError("revert_conflict", f"{what} conflicts with later commits, in {files}")
        if undone.commit == onto:
            return None, "The change was already gone from its branch."
        save_intent(undone.commit)
        why = "The commit is not from a local branch"
        try:
            if branch:
                with around(Point.REVERT):
                    repo.advance(branch, onto, undone.commit)
                return branch, f"The change was reverted on {branch}."
        except BranchMoved:
            continue
        except WouldTouchWork:
            why = f"Uncommitted work is in the way on {branch}"
        repo.set_branch(own_branch, undone.commit)
        return own_branch, f"{why}, so the revert waits on {own_branch}."
    raise WorkError("revert_conflict", f"{deployment.branch} kept moving during the revert")
