"""The asset on which Dagster's UI plots a deployment's samples."""

import dagster as dg

from pipelines.deploys.records import Deployment
from pipelines.deploys.signals import Signals, anomaly

deployment_signals = dg.AssetSpec(
    "deployment_signals",
    group_name="deploys",
    description="The four signals of the release under watch, as deploy_monitor samples them.",
)


def sample_event(deployment: Deployment, signals: Signals) -> dg.AssetMaterialization:
    window, fault = signals.window, anomaly(signals)
    rates = {
        "engine_error_rate": (window.errors, window.work),
        "validator_approval_rate": (window.approved, window.verdicts),
        "baseline_approval_rate": (signals.baseline.approved, signals.baseline.verdicts),
    }
    return dg.AssetMaterialization(
        deployment_signals.key,
        description=fault.message if fault else "No anomaly.",
        metadata={
            "deployment": deployment.id,
            "commit": deployment.commit_id,
            "process_exits": signals.exits,
            "failed_health_probes": signals.failed_probes,
            "tasks": window.tasks,
            **{name: part / whole for name, (part, whole) in rates.items() if whole},
        },
    )


defs = dg.Definitions(assets=[deployment_signals])
