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


State = DeployState
EXIT_CODES = {
    State.FINALIZED: 0,
    State.ROLLED_BACK: 1,
    State.BLOCKED: 3,
    State.CANCELED: 130,
}
UNDER_WAY = frozenset(DeployState) - EXIT_CODES.keys()
CANCELABLE = (State.STAGED, State.STARTING, State.CHECKING, State.CHECKS_PASSED, State.BLOCKED)

DEPLOYMENT = Machine(
    "deployment",
    deployments,
    State.STAGED,
    {
        (State.STAGED, State.STARTING): "it is checked out, and the database is copied",
        (State.STAGED, State.BLOCKED): "either of those fails",
        (State.STARTING, State.CHECKING): "the candidate was started, or failed to install",
        (State.STARTING, State.BLOCKED): "the supervisor cannot set the trial up",
        (State.CHECKING, State.BLOCKED): "the supervisor cannot make the checks",
        (State.CHECKING, State.CHECKS_PASSED): "it is alive, healthy, and passes its canary",
        (State.CHECKING, State.CHECKS_FAILED): "a check fails or times out",
        (State.CHECKS_FAILED, State.ROLLED_BACK): "path A is done",
        (State.CHECKS_FAILED, State.ROLLBACK_FAILED): "the revert fails",
        (State.CHECKS_PASSED, State.CUTOVER): "live stops taking work",
        (State.CUTOVER, State.LIVE): "it serves on the production port and database",
        (State.CUTOVER, State.BLOCKED): "it does not come up there",
        (State.LIVE, State.MONITORING): "the window opens",
        (State.MONITORING, State.ANOMALY): "a signal is out of bounds, or a person cancels",
        (State.MONITORING, State.WINDOW_CLEAN): "the window closes",
        (State.WINDOW_CLEAN, State.FINALIZED): "the previous checkout is removed",
        (State.ANOMALY, State.ROLLING_BACK): "path B begins",
        (State.ROLLING_BACK, State.ROLLED_BACK): "the previous release is back and checked",
        (State.ROLLING_BACK, State.ROLLBACK_FAILED): "it is not, or the revert fails",
        (State.ROLLBACK_FAILED, State.BLOCKED): "a person is needed",
        **{
            (State.BLOCKED, state): "a person resumes"
            for state in (State.STAGED, State.CHECKS_FAILED, State.ROLLING_BACK)
        },
        **{(state, State.CANCELED): "a person cancels" for state in CANCELABLE},
    },
)
