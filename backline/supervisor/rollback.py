"""The two ways back. Service is restored first; the revert and the bug follow."""

from typing import Any

from backline.supervisor import checks
from backline.supervisor.context import Context, note_live
from pipelines.agent_org.root_cause.bugs import record_engine_bug
from pipelines.deploys import commands
from pipelines.deploys.records import Check, Deployment, Release
from pipelines.deploys.reverting import Reverted, revert
from pipelines.deploys.signals import Fault
from pipelines.deploys.states import DEPLOYMENT, DeployState
from pipelines.deploys.tables import deployments
from resources.errors import BacklineError
from resources.store.database import StoreError
from resources.store.machines import move

# After these the release is not answering, and waiting for its work would only prolong that.
_IS_DOWN = ("process_exits", "health_probes")
_REVERT = "revert"


def path_a(context: Context, deployment: Deployment) -> None:
    _undo(context, deployment, "The live release was never touched.")


def path_b(context: Context, deployment: Deployment) -> None:
    live, previous = context.live, deployment.previous
    _note(context, previous)
    if (check := _bring_back(context, deployment)).passed:
        return _undo(context, deployment, "The previous release is serving again.")
    if live.serves(previous):
        service = f"{previous.commit[:12]} is serving"
    elif live.switch_to(deployment.release, context.unless_interrupted).passed:
        _note(context, deployment.release)  # A doubtful release is better than none.
        service = f"{deployment.commit_id[:12]} is serving"
    else:
        live.keep_up(previous)
        service = f"The service is down, and {previous.commit[:12]} is tried again and again"
    log = context.releases.log_of(previous)
    said = f"the previous release did not come back. {check.message} {service}. See {log}, then"
    return _fail(context, deployment, said, "release")


def give_up(context: Context, deployment: Deployment, why: str) -> None:
    _fail(context, deployment, f"{why} Mend that, then", "mechanism")


def _note(context: Context, live: Release) -> None:
    with context.home.store.write() as tx:
        note_live(tx, live)


def _bring_back(context: Context, deployment: Deployment) -> Check:
    live, previous, patience = context.live, deployment.previous, context.unless_interrupted
    if not live.serves(previous):
        try:
            context.releases.make_ready(previous, patience)
        except BacklineError as error:
            return Check(name="install", passed=False, message=str(error))
        is_down = _fault(deployment).reason in _IS_DOWN
        with context.drained(5 if is_down else context.config.drain_seconds):
            if not (check := live.switch_to(previous, patience, must_abort=is_down)).passed:
                return check
    if (instance := live.instance) is None:
        return Check(name="process_alive", passed=False, message="It exited.")
    # Backline's canary would leave a song in the real home, and pay for it.
    releases, is_itself = context.releases, context.config.itself
    env = (releases.trial_environment if is_itself else releases.live_environment)(instance.port)
    return list(checks.all_three(context.config, releases, instance, env, patience))[-1][0]


def _undo(context: Context, deployment: Deployment, service: str) -> None:
    def intend(commit: str) -> None:
        with context.home.store.write() as tx:
            commands.save(tx, deployment.id, revert_commit=commit)

    fault, reverted = _fault(deployment), Reverted(None, "Nothing was reverted.")
    with context.home.store.read() as tx:
        tries = Deployment.find(tx, deployments.c.commit_id == deployment.commit_id)
    intended = [each.revert_commit for each in tries if each.revert_commit]
    try:
        if fault.reason != "canceled":
            reverted = revert(context.releases.repo, deployment, intended, intend)
    except StoreError:
        raise
    except BacklineError as error:
        if deployment.resumed_from != _REVERT:
            said = (
                f"{str(error).rstrip('.')}. The service is up. {service} Revert it yourself, then"
            )
            return _fail(context, deployment, said, _REVERT)
        reverted = Reverted(None, "The revert was left to the person who resumed.")
    said = f"{fault.message} {service} {reverted.message}"
    ended = {"reason": fault.reason, "message": said, "revert_branch": reverted.branch}
    return _end(context, deployment, [DeployState.ROLLED_BACK], ended)


def _fail(context: Context, deployment: Deployment, what: str, part: str) -> None:
    said = (
        f"The rollback mechanism itself failed, and no review of the code is asked of you: {what} "
        f"`backline resume {deployment.id}`. No deploys run until then."
    )
    values = {"reason": "rollback_failed", "message": said, "resume_to": deployment.state}
    path = [DeployState.ROLLBACK_FAILED, DeployState.BLOCKED]
    _end(context, deployment, path, {**values, "resumed_from": part})


def _end(
    context: Context, deployment: Deployment, path: list[DeployState], values: dict[str, Any]
) -> None:
    fault = _fault(deployment)
    with context.home.store.write() as tx:
        if fault.reason != "canceled":
            signals = fault.model_dump(exclude={"output"})
            bug_id = record_engine_bug(tx, "rollback", _bug_text(deployment), signals=signals)
            commands.save(tx, deployment.id, rollback_bug_id=bug_id)
        for old, new in zip([deployment.state, *path], path, strict=False):
            move(tx, DEPLOYMENT, deployment.id, old, new, **values)
    context.say(f"{deployment.id}: {path[-1]}. {values['message']}")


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
