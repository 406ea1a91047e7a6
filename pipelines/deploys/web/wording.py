"""The words that the pages of deployments show for codes, in the reader's language."""

from collections.abc import Mapping

from pipelines.deploys.states import DeployState
from resources.translation import N_, _

_STATES: Mapping[str, str] = {
    DeployState.STAGED: N_("Being checked out"),
    DeployState.STARTING: N_("On trial"),
    DeployState.CHECKING: N_("On trial"),
    DeployState.CHECKS_PASSED: N_("Passed its trial"),
    DeployState.CHECKS_FAILED: N_("Failed its trial"),
    DeployState.CUTOVER: N_("Going live"),
    DeployState.LIVE: N_("Live, and watched"),
    DeployState.MONITORING: N_("Live, and watched"),
    DeployState.WINDOW_CLEAN: N_("Deployed"),
    DeployState.FINALIZED: N_("Deployed"),
    DeployState.ANOMALY: N_("Rolling back"),
    DeployState.ROLLING_BACK: N_("Rolling back"),
    DeployState.ROLLED_BACK: N_("Rolled back"),
    DeployState.ROLLBACK_FAILED: N_("Needs you"),
    DeployState.BLOCKED: N_("Needs you"),
    DeployState.CANCELED: N_("Canceled"),
}
_CHECKS = {
    "install": N_("installation"),
    "process_alive": N_("process alive"),
    "http_health": N_("HTTP health"),
    "canary_task": N_("canary task"),
}
_FAULTS = _CHECKS | {
    "canceled": N_("canceled"),
    "process_exits": N_("Process exits"),
    "health_probes": N_("Failed probes in a row"),
    "engine_errors": N_("Engine errors"),
    "validator_approval_rate": N_("Validator's approvals"),
    "sensor_silent": N_("Sensors stopped"),
}


def state(code: str) -> str:
    return _(_STATES[code])


def fault(code: str) -> str:
    """Name a check of the trial or a signal of the window."""
    return _(_FAULTS[code]) if code in _FAULTS else code
