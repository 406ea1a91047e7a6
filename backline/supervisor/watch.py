"""The monitoring window. The supervisor probes and decides, with or without a Dagster daemon."""

import time

from backline.supervisor import checks
from backline.supervisor.context import Context
from pipelines.deploys import commands, sampling
from pipelines.deploys.records import Deployment
from pipelines.deploys.signals import Fault, Signals, anomaly
from pipelines.deploys.states import Deploy

_LONGEST_PROBE_PAUSE = 1.0
# Dagster's daemon takes a while to start, and its sensors tick every 5 s at best.
_SENSOR_GRACE_SECONDS = 90


def watch(context: Context, deployment: Deployment) -> None:
    """Only time in which the supervisor really watched counts towards the window."""
    config, live = context.config, context.live
    patience, watched = context.patience(deployment), deployment.watched_seconds
    began = looked_at = time.monotonic()
    pause, failed_probes = min(config.sample_seconds, _LONGEST_PROBE_PAUSE), 0
    while True:
        context.interrupted.wait(pause)
        patience()
        instance, is_healthy = live.instance, False
        if instance and not live.is_starting:
            is_healthy = checks.probe(config, instance.port) is None
            failed_probes = 0 if is_healthy else failed_probes + 1
        watched += (now := time.monotonic()) - looked_at
        looked_at = now
        with context.home.store.write() as tx:
            commands.save(tx, deployment.id, watched_seconds=watched, failed_probes=failed_probes)
            signals = sampling.read(tx, Deployment.load(tx, deployment.id))
            silence = sampling.seconds_since_last(tx, deployment.id, "sensor")
            fault = anomaly(signals) or _silent_sensor(context, signals, min(silence, now - began))
            is_due = (
                sampling.seconds_since_last(tx, deployment.id, "supervisor")
                >= config.sample_seconds
            )
            if is_due or fault:
                sampling.keep(tx, deployment.id, "supervisor", signals)
        if fault:
            output = instance.running.output if instance else live.last_output
            stored = fault.model_copy(update={"output": output}).model_dump()
            return context.move(deployment, Deploy.ANOMALY, fault=stored, message=fault.message)
        is_over = watched >= config.window_seconds or signals.window.tasks >= config.window_tasks
        is_heard = not config.itself or silence < float("inf")
        if is_over and is_healthy and is_heard:
            return context.move(deployment, Deploy.WINDOW_CLEAN)


def finalize(context: Context, deployment: Deployment) -> None:
    context.releases.keep_only(deployment.release)
    with context.home.store.read() as tx:
        tasks = sampling.read(tx, deployment).window.tasks
    seen = f"No anomaly in {deployment.watched_seconds:,.0f} s"
    said = (
        f"{seen} and {tasks} tasks." if tasks else f"{seen}, but no task ran: the evidence is thin."
    )
    context.move(deployment, Deploy.FINALIZED, message=said)


def _silent_sensor(context: Context, signals: Signals, seconds: float) -> Fault | None:
    """A Backline that answers HTTP while its daemon does nothing is not working."""
    if not context.config.itself or seconds < _SENSOR_GRACE_SECONDS + context.config.sample_seconds:
        return None
    said = f"The deploy_monitor sensor has been silent for {seconds:.0f} s."
    return Fault(reason="sensor_silent", message=said, signals=signals)
