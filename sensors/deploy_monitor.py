"""The deploy monitor: samples of the four signals, for the UI and as a sign of Dagster's life."""

import dagster as dg

from pipelines.deploys import sampling
from pipelines.deploys.definitions import check_event, sample_event
from pipelines.deploys.records import Deployment, Service
from pipelines.deploys.signals import anomaly
from pipelines.deploys.states import DeployState
from resources.home import Home
from sensors.ticks import every_tick


@every_tick("deploy_monitor")
def deploy_monitor(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
    """Samples the signals of a deployment in its window. The supervisor decides."""
    with home.store.read() as tx:
        deployment, service = Deployment.latest(tx), Service.load(tx)
        # The supervisor may have seen the anomaly between two samples of this sensor.
        if deployment and deployment.fault and context.cursor != deployment.id:
            failed = check_event(deployment, deployment.fault)
            return dg.SensorResult(asset_events=[failed], cursor=deployment.id)
        if not (service and deployment and deployment.state is DeployState.MONITORING):
            return dg.SensorResult(skip_reason="No deployment is in its window.")
        if sampling.seconds_since_last(tx, deployment.id, "sensor") < service.policy.sample_seconds:
            return dg.SensorResult(skip_reason="The next sample is not due yet.")
        signals = sampling.read_signals(tx, deployment)
    with home.store.write() as tx:
        sampling.save_sample(tx, deployment.id, "sensor", signals)
    sample, check = sample_event(deployment, signals), check_event(deployment, anomaly(signals))
    return dg.SensorResult(asset_events=[sample, check])
