"""Deployments in Dagster: a partition for each, their signals, and the job that stages one."""

import dagster as dg

from pipelines.core.dagster.jobs import command_job
from pipelines.core.dagster.ops import partitions_of
from pipelines.core.dagster.resources import HomeResource
from pipelines.core.kind import Item
from pipelines.core.request import Request, field
from pipelines.deploys import commands, sampling
from pipelines.deploys.kind import DEPLOYS
from pipelines.deploys.records import Deployment
from pipelines.deploys.signals import Fault, Signals, anomaly
from pipelines.deploys.states import DeployState
from resources.home import Home

_CHECK = "no_anomaly"
deployments = dg.AssetSpec(
    "deployment",
    group_name="deploys",
    partitions_def=partitions_of(DEPLOYS),
    description="A release that the supervisor deploys. It is materialized once it is finalized.",
)
deployment_signals = dg.AssetSpec(
    "deployment_signals",
    group_name="deploys",
    description="The four signals of the release under watch, as deploy_monitor samples them.",
)


class DeployRequest(Request):
    ref: str = field("The commit, branch or tag.")


@dg.asset_check(asset=deployment_signals.key, name=_CHECK)
def no_anomaly(home: HomeResource) -> dg.AssetCheckResult:
    """The latest deployment was not rolled back for a signal, and shows no anomaly now."""
    with home.get().store.read() as tx:
        latest = Deployment.latest(tx)
        is_watched = latest and latest.state is DeployState.MONITORING
        fault = anomaly(sampling.read_signals(tx, latest)) if latest and is_watched else None
    fault = fault or (latest.fault if latest else None)
    return dg.AssetCheckResult(passed=not fault, description=fault.message if fault else None)


def check_event(deployment: Deployment, fault: Fault | None) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(
        deployment_signals.key,
        _CHECK,
        passed=fault is None,
        metadata={"deployment": dg.MetadataValue.text(deployment.id)},
        description=fault.message if fault else None,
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


def _stage(home: Home, request: DeployRequest) -> Item:
    return Item(DEPLOYS, commands.stage(home, request.ref))


deploy = command_job("deploy", "Has the supervisor deploy a release.", DeployRequest, _stage)
defs = dg.Definitions([deployments, deployment_signals], jobs=[deploy], asset_checks=[no_anomaly])
