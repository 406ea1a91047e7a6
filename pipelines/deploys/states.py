"""The machine of a deployment."""

from enum import StrEnum

from pipelines.deploys.tables import deployments
from resources.store.machines import Machine


class Deploy(StrEnum):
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


EXIT_CODES = {Deploy.FINALIZED: 0, Deploy.ROLLED_BACK: 1, Deploy.BLOCKED: 3, Deploy.CANCELED: 130}
UNDER_WAY = frozenset(Deploy) - EXIT_CODES.keys()
CANCELABLE = (Deploy.STAGED, Deploy.STARTING, Deploy.CHECKING, Deploy.CHECKS_PASSED, Deploy.BLOCKED)

DEPLOYMENT = Machine(
    "deployment",
    deployments,
    Deploy.STAGED,
    {
        (Deploy.STAGED, Deploy.STARTING): "it is checked out, and the database is copied",
        (Deploy.STAGED, Deploy.BLOCKED): "either of those fails",
        (Deploy.STARTING, Deploy.CHECKING): "the candidate was started, or failed to install",
        (Deploy.STARTING, Deploy.BLOCKED): "the supervisor cannot set the trial up",
        (Deploy.CHECKING, Deploy.BLOCKED): "the supervisor cannot make the checks",
        (Deploy.CHECKING, Deploy.CHECKS_PASSED): "it is alive, healthy, and passes its canary",
        (Deploy.CHECKING, Deploy.CHECKS_FAILED): "a check fails or times out",
        (Deploy.CHECKS_FAILED, Deploy.ROLLED_BACK): "path A is done",
        (Deploy.CHECKS_FAILED, Deploy.ROLLBACK_FAILED): "the revert fails",
        (Deploy.CHECKS_PASSED, Deploy.CUTOVER): "live stops taking work",
        (Deploy.CUTOVER, Deploy.LIVE): "it serves on the production port and database",
        (Deploy.CUTOVER, Deploy.BLOCKED): "it does not come up there",
        (Deploy.LIVE, Deploy.MONITORING): "the window opens",
        (Deploy.MONITORING, Deploy.ANOMALY): "a signal is out of bounds, or a person cancels",
        (Deploy.MONITORING, Deploy.WINDOW_CLEAN): "the window closes",
        (Deploy.WINDOW_CLEAN, Deploy.FINALIZED): "the previous checkout is removed",
        (Deploy.ANOMALY, Deploy.ROLLING_BACK): "path B begins",
        (Deploy.ROLLING_BACK, Deploy.ROLLED_BACK): "the previous release is back and checked",
        (Deploy.ROLLING_BACK, Deploy.ROLLBACK_FAILED): "it is not, or the revert fails",
        (Deploy.ROLLBACK_FAILED, Deploy.BLOCKED): "a person is needed",
        **{
            (Deploy.BLOCKED, state): "a person resumes"
            for state in (Deploy.STAGED, Deploy.CHECKS_FAILED, Deploy.ROLLING_BACK)
        },
        **{(state, Deploy.CANCELED): "a person cancels" for state in CANCELABLE},
    },
)
