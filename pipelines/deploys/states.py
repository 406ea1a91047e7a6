"""The machine of a deployment."""

from enum import StrEnum

from pipelines.deploys.tables import deployments
from resources.store.machines import Machine


class DeployState(StrEnum):
    STAGED = "staged"
    STARTING = "candidate_starting"
    CHECKING = "health_check_running"
    CHECKS_PASSED = "health_check_passed"
    CHECKS_FAILED = "health_check_failed"
    CUTOVER = "cutover_in_progress"
    LIVE = "live"
    MONITORING = "monitoring"
    WINDOW_CLEAN = "monitoring_window_clean"
    FINALIZED = "finalized"
    ANOMALY = "anomaly_detected"
    ROLLING_BACK = "rollback_in_progress"
    ROLLED_BACK = "rolled_back"
    ROLLBACK_FAILED = "rollback_failed"
    BLOCKED = "blocked_pending_human"
    CANCELED = "canceled"


EXIT_CODES = {
    DeployState.FINALIZED: 0,
    DeployState.ROLLED_BACK: 1,
    DeployState.BLOCKED: 3,
    DeployState.CANCELED: 130,
}
UNDER_WAY = frozenset(DeployState) - EXIT_CODES.keys()
CANCELABLE = (
    DeployState.STAGED,
    DeployState.STARTING,
    DeployState.CHECKING,
    DeployState.CHECKS_PASSED,
    DeployState.BLOCKED,
)

DEPLOYMENT = Machine(
    "deployment",
    deployments,
    DeployState.STAGED,
    {
        (DeployState.STAGED, DeployState.STARTING): "it is checked out, and the database is copied",
        (DeployState.STAGED, DeployState.BLOCKED): "either of those fails",
        (
            DeployState.STARTING,
            DeployState.CHECKING,
        ): "the candidate was started, or failed to install",
        (DeployState.STARTING, DeployState.BLOCKED): "the supervisor cannot set the trial up",
        (DeployState.CHECKING, DeployState.BLOCKED): "the supervisor cannot make the checks",
        (
            DeployState.CHECKING,
            DeployState.CHECKS_PASSED,
        ): "it is alive, healthy, and passes its canary",
        (DeployState.CHECKING, DeployState.CHECKS_FAILED): "a check fails or times out",
        (DeployState.CHECKS_FAILED, DeployState.ROLLED_BACK): "path A is done",
        (DeployState.CHECKS_FAILED, DeployState.ROLLBACK_FAILED): "the revert fails",
        (DeployState.CHECKS_PASSED, DeployState.CUTOVER): "live stops taking work",
        (DeployState.CUTOVER, DeployState.LIVE): "it serves on the production port and database",
        (DeployState.CUTOVER, DeployState.BLOCKED): "it does not come up there",
        (DeployState.LIVE, DeployState.MONITORING): "the window opens",
        (
            DeployState.MONITORING,
            DeployState.ANOMALY,
        ): "a signal is out of bounds, or a person cancels",
        (DeployState.MONITORING, DeployState.WINDOW_CLEAN): "the window closes",
        (DeployState.WINDOW_CLEAN, DeployState.FINALIZED): "the previous checkout is removed",
        (DeployState.ANOMALY, DeployState.ROLLING_BACK): "path B begins",
        (
            DeployState.ROLLING_BACK,
            DeployState.ROLLED_BACK,
        ): "the previous release is back and checked",
        (DeployState.ROLLING_BACK, DeployState.ROLLBACK_FAILED): "it is not, or the revert fails",
        (DeployState.ROLLBACK_FAILED, DeployState.BLOCKED): "a person is needed",
        **{
            (DeployState.BLOCKED, state): "a person resumes"
            for state in (DeployState.STAGED, DeployState.CHECKS_FAILED, DeployState.ROLLING_BACK)
        },
        **{(state, DeployState.CANCELED): "a person cancels" for state in CANCELABLE},
    },
)
